package worker

import (
	"context"
	"errors"
	"io"
)

// Prepare loads and checks a request's config, once, in the launcher's process.
func Prepare(Request) (*Job, error) { return nil, errors.ErrUnsupported }

// Serve is the whole life of one instance of a prepared job.
func Serve(context.Context) error { return errors.ErrUnsupported }

// Compile compiles a request's model without running it, and describes the result on w.
func Compile(context.Context, Request, io.Writer) error { return errors.ErrUnsupported }
