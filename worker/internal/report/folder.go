package report

import (
	"context"
	"io"
)

// Folder is the run's folder, which may lie on another host. Names use slashes,
// writing makes the folders on the way, and every call has a deadline of its own.
type Folder interface {
	// Open fails with fs.ErrNotExist if there is no such file.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Append creates the file if need be.
	Append(ctx context.Context, name string, data []byte) error
	// Write replaces a file atomically with what fill writes.
	Write(ctx context.Context, name string, fill func(io.Writer) error) error
}
