package worker

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// reference returns the path of a file from scripts/make_training_reference.py.
func reference(name string) string { return filepath.Join("testdata", "pytorch", name) }

// run is the folder of a job.
type run struct {
	t   *testing.T
	dir string
}

// try runs a request as the command does, but with all replicas in this process.
func try(t *testing.T, r Request) (run, error) {
	t.Helper()
	return trySignalled(t, r, &session.Signals{})
}

func trySignalled(t *testing.T, r Request, signals *session.Signals) (run, error) {
	t.Helper()
	r.Command, r.Out = cmp.Or(r.Command, "train"), cmp.Or(r.Out, t.TempDir())
	job, err := Prepare(r)
	if err != nil {
		return run{t, r.Out}, err
	}
	in, err := instance.Join(t.Context(), instance.DefaultReplicas(job.Replicas))
	must.Do(t, err)
	defer in.Close()
	return run{t, r.Out}, serve(t.Context(), in, job.Payload, signals)
}

func mustRun(t *testing.T, r Request) run {
	t.Helper()
	result, err := try(t, r)
	must.Do(t, err)
	return result
}

// refused expects an error of a kind, with all these words.
func refused(t *testing.T, err error, kind fault.Kind, words ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind {
		t.Fatalf("got %v (%v), want an error of kind %v", err, fault.KindOf(err), kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func (r run) path(name string) string { return filepath.Join(r.dir, name) }

func (r run) read(name string) string {
	r.t.Helper()
	content, err := os.ReadFile(r.path(name))
	must.Do(r.t, err)
	return string(content)
}

func (r run) summary() record.Summary {
	r.t.Helper()
	summary, err := record.ReadSummary(strings.NewReader(r.read(record.SummaryFile)))
	must.Do(r.t, err)
	return summary
}

func (r run) hash() string { return r.summary().WeightsSHA256 }

func (r run) losses() (losses []float32) {
	r.t.Helper()
	for step, err := range record.Steps(strings.NewReader(r.read(record.MetricsFile))) {
		must.Do(r.t, err)
		if losses = append(losses, float32(step.Loss)); step.Step != len(losses) {
			r.t.Fatalf("line %d is step %d", len(losses), step.Step)
		}
	}
	return losses
}

func readTensors(t *testing.T, path string) map[string]safetensors.Tensor {
	t.Helper()
	f, err := safetensors.Open(path)
	must.Do(t, err)
	defer f.Close()
	tensors := map[string]safetensors.Tensor{}
	for _, entry := range f.Tensors {
		tensors[entry.Name], err = f.Read(entry.Name)
		must.Do(t, err)
	}
	return tensors
}

func floats(t safetensors.Tensor) []float32 { return safetensors.View[float32](t.Data) }

// near expects two lists to agree within a tolerance.
func near(t *testing.T, what string, got, want []float32, tolerance float32) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", what, len(got), len(want))
	}
	for i := range got {
		if d := got[i] - want[i]; !(d <= tolerance && -d <= tolerance) {
			t.Errorf("%s[%d] is %v, want %v", what, i, got[i], want[i])
			return
		}
	}
}
