package worker

import (
	"io"

	"github.com/polaunch/polaunch/worker/internal/compare"
	"github.com/polaunch/polaunch/worker/internal/inspect"
)

// Inspect describes on w, for people to read, the run, checkpoint, executable or
// safetensors file at path. It verifies every checksum that it meets.
func Inspect(w io.Writer, path string) error { return inspect.Path(w, path) }

// Compare reports whether two runs, two tensor dumps or two safetensors files hold the
// same bits. If not, it names on w the first step and tensor that differ.
func Compare(w io.Writer, a, b string) (equal bool, err error) { return compare.Paths(w, a, b) }
