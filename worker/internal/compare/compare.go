// Package compare finds where two runs, or two tensor dumps, first differ.
//
// Equal means the same bits. Tensors are streamed, so their size does not matter.
// For runs it looks at each step's loss, at any dumps inside the folders, and at the
// final weights, but not at checkpoints, speeds or the layout of the job.
package compare

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// Paths compares two runs, two dumps or two safetensors files, and says on w what it
// found. An error means that they could not be compared, and is of kind [fault.Input].
func Paths(w io.Writer, a, b string) (equal bool, err error) {
	equal, err = paths(w, a, b)
	if err == nil && equal {
		fmt.Fprintln(w, "equal")
	} else if err == nil {
		fmt.Fprintln(w, "different")
	}
	return equal, fault.Mark(fault.Input, err)
}

func paths(w io.Writer, a, b string) (bool, error) {
	left, errA := listTree(a)
	right, errB := listTree(b)
	if err := cmp.Or(errA, errB); err != nil {
		return false, err
	}
	if left.kind != right.kind {
		return false, fmt.Errorf("%s is %s and %s is %s; give two of a kind", a, left.kind, b, right.kind)
	}
	switch left.kind {
	case aFile:
		return section(w, "tensors", func() (result, error) { return weights(a, b) })
	case aDump:
		return section(w, "dump", func() (result, error) { return dumps(left, right) })
	}
	return runs(w, left, right)
}

func runs(w io.Writer, a, b tree) (bool, error) {
	equal, err := section(w, "losses", func() (result, error) {
		return losses(filepath.Join(a.root, record.MetricsFile), filepath.Join(b.root, record.MetricsFile))
	})
	// A dump is an observation: a run without one does not differ from a run with one.
	if err == nil && len(a.dumps) > 0 && len(b.dumps) > 0 {
		var same bool
		same, err = section(w, "dump", func() (result, error) { return dumps(a, b) })
		equal = equal && same
	}
	if err != nil {
		return false, err
	}
	same, err := section(w, "weights", func() (result, error) {
		for _, root := range []string{a.root, b.root} {
			if record.Unfinished(root) {
				return differs("%s has no %s, so that run has not ended", root, record.SummaryFile), nil
			}
		}
		return weights(filepath.Join(a.root, record.WeightsFile), filepath.Join(b.root, record.WeightsFile))
	})
	return equal && same, err
}

// result is the outcome of comparing one thing.
type result struct {
	equal bool
	text  string
}

func agrees(format string, args ...any) result  { return result{true, fmt.Sprintf(format, args...)} }
func differs(format string, args ...any) result { return result{false, fmt.Sprintf(format, args...)} }

func section(w io.Writer, title string, compare func() (result, error)) (bool, error) {
	r, err := compare()
	if err == nil {
		fmt.Fprintf(w, "%s: %s\n", title, r.text)
	}
	return r.equal, err
}
