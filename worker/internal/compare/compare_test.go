package compare

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
)

type files map[string]string

func folder(t *testing.T, content files) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range content {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func encode(t *testing.T, tensors ...safetensors.Tensor) string {
	t.Helper()
	var file bytes.Buffer
	if err := safetensors.Write(&file, tensors, nil); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

// pass is a file with one tensor computed early and one late, whose names sort the other way.
func pass(t *testing.T, early, late float32) string {
	return encode(t, safetensors.Float32("z_early", []int{2, 2}, []float32{0, 0, early, 0}), safetensors.Float32("a_late", nil, []float32{late}))
}

func TestPaths(t *testing.T) {
	const one, two, other = `{"step":1,"loss":2.5}` + "\n", `{"step":2,"loss":2}` + "\n", `{"step":2,"loss":1.5}` + "\n"
	same, nan := pass(t, 1, 1), float32(math.NaN())
	run := files{"metrics.jsonl": one + two, "summary.json": "", "model.safetensors": same}
	long := make([]float32, chunkSize/4+3)
	longA := encode(t, safetensors.Float32("w", []int{len(long)}, long))
	long[len(long)-1] = 7
	for name, c := range map[string]struct {
		a, b files
		want []string
	}{
		"checkpoints and a one-sided dump do not count": {
			run, files{"metrics.jsonl": one + two, "summary.json": "", "model.safetensors": same, "checkpoints/1/p.safetensors": "", "dump/step-0.safetensors": same},
			[]string{"losses: 2 steps, the same\nweights: 2 tensors, the same\nequal\n"},
		},
		"loss and weights": {
			run, files{"metrics.jsonl": one + other, "summary.json": "", "model.safetensors": pass(t, 1.25, 1)},
			[]string{"first differ at step 2: 2 and 1.5", `1 of 2 tensors differ, first tensor "z_early"`, "1 of 4 elements, by at most 0.25; the first at [1 0], 1 and 1.25"},
		},
		"an unfinished run": {run, files{"metrics.jsonl": one}, []string{"goes on with step 2", "has not ended"}},
		"an extension that was stopped": {
			run, files{"metrics.jsonl": one + two, "model.safetensors": same}, []string{"has no summary.json, so that run has not ended"},
		},
		"steps by number": {
			files{"step-2/r.safetensors": same, "step-10/r.safetensors": same},
			files{"step-2/r.safetensors": pass(t, 1, 2), "step-10/r.safetensors": pass(t, 2, 2)},
			[]string{`at step 2 (counted from 0), in step-2/r.safetensors: tensor "a_late"`},
		},
		"the earliest tensor of any replica": {
			files{"replica-0/step-1.safetensors": same, "replica-1/step-1.safetensors": same},
			files{"replica-0/step-1.safetensors": pass(t, 1, 2), "replica-1/step-1.safetensors": pass(t, 2, 2)},
			[]string{`in replica-1/step-1.safetensors: tensor "z_early"`},
		},
		"a missing file":    {files{"step-1.safetensors": same}, files{"step-1.safetensors": same, "step-2.safetensors": same}, []string{"at step 2", "does not exist"}},
		"a missing tensor":  {files{"x.safetensors": encode(t)}, files{"x.safetensors": same}, []string{`"z_early" is only in`}},
		"another shape":     {files{"x.safetensors": longA}, files{"x.safetensors": encode(t, safetensors.Float32("w", []int{0}, nil))}, []string{"F32 [262147] and F32 [0]"}},
		"past a chunk":      {files{"x.safetensors": longA}, files{"x.safetensors": encode(t, safetensors.Float32("w", []int{len(long)}, long))}, []string{"at [262146], 0 and 7"}},
		"NaN equals itself": {files{"x.safetensors": pass(t, nan, 0)}, files{"x.safetensors": pass(t, nan, 0)}, []string{"\nequal\n"}},
	} {
		var out strings.Builder
		equal, err := Paths(&out, folder(t, c.a), folder(t, c.b))
		if err != nil || equal != strings.HasSuffix(c.want[0], "equal\n") {
			t.Errorf("%s: got %v, %v", name, equal, err)
		}
		for _, want := range c.want {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s: no %q in\n%s", name, want, &out)
			}
		}
	}
}

func TestWhatCannotBeCompared(t *testing.T) {
	dump := folder(t, files{"x.safetensors": pass(t, 1, 1)})
	for want, other := range map[string]string{
		"no such file":             filepath.Join(dump, "missing"),
		"neither a run nor a dump": t.TempDir(),
		"two of a kind":            folder(t, files{"metrics.jsonl": ""}),
		"not a safetensors file":   folder(t, files{"x.safetensors": "junk"}),
	} {
		if _, err := Paths(&bytes.Buffer{}, dump, other); fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
