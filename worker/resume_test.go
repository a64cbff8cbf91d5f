package worker

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
)

func (r run) resume(replicas int, sets ...string) (run, error) {
	r.t.Helper()
	return try(r.t, Request{Out: r.dir, Resume: true, Replicas: replicas, Sets: sets})
}

// stored returns every tensor of a checkpoint, joined from its pieces.
func (r run) stored(step int) map[string][]float32 {
	r.t.Helper()
	dir := r.path(checkpoint.Dir(step))
	m, err := checkpoint.Inspect(dir)
	must.Do(r.t, err)
	whole := map[string][]float32{}
	for _, part := range m.Parts {
		tensors := readTensors(r.t, filepath.Join(dir, part.File))
		for _, p := range part.Pieces {
			whole[p.Name] = append(whole[p.Name], make([]float32, max(0, p.To-len(whole[p.Name])))...)
			copy(whole[p.Name][p.From:], floats(tensors[p.String()]))
		}
	}
	return whole
}

func TestResumeEndsWhereAnUnbrokenRunDoes(t *testing.T) {
	for name, sets := range map[string][]string{
		"float32":  nil,
		"rounding": {"precision=float16", "stochastic_rounding=true", "optimizer.loss_scaling=auto", "optimizer.first_moment_type=float16"},
		"mixed":    {"precision=mixed", "optimizer={type: lamb}", "optimizer_location=off_chip", "prefetch=true", "batches_per_step=2"},
		"momentum": {"optimizer={type: sgd, momentum: 0.9, dampening: 0.1, combined_accumulator: true}", "shard_optimizer=false"},
	} {
		t.Run(name, func(t *testing.T) {
			want, broken := mustRun(t, smallGPT(append(sets, "steps=12")...)), mustRun(t, smallGPT(sets...))
			for _, more := range [][]string{{"steps=9", "shard_optimizer=false"}, {"steps=12"}, {"steps=12"}} {
				_, err := broken.resume(0, more...)
				must.Do(t, err)
			}
			if broken.hash() != want.hash() || broken.read(record.MetricsFile) != want.read(record.MetricsFile) {
				t.Error("the runs differ")
			}
			if s := broken.summary(); *s.FinalLoss != *want.summary().FinalLoss || s.SamplesPerSecond <= 0 {
				t.Errorf("a resume with nothing to do wrote %+v", s)
			}
		})
	}
}

func TestResumeOnThreeReplicasInsteadOfFour(t *testing.T) {
	request := Request{Config: reference("gpt2-adamw.yaml"), Replicas: 4, Sets: []string{"model.dropout=0.1", "data.shuffle=true"}}
	want := mustRun(t, request)
	request.Sets = append(request.Sets, "steps=5")
	r := mustRun(t, request)

	_, err := r.resume(3, "steps=10")
	must.Do(t, err)
	near(t, "the losses", r.losses(), want.losses(), 1e-5)
	for name, values := range want.stored(10) {
		near(t, name, r.stored(10)[name], values, 1e-5)
	}
}

func TestResumeSaysWhatDiffers(t *testing.T) {
	r := mustRun(t, Request{Config: reference("mlp-adamw.yaml")})
	before := r.read(record.ConfigFile)
	for set, words := range map[string][]string{
		"model.hidden=[40, 32]":               {"model.hidden was [40, 24] and is now [40, 32]", "step-00000020"},
		"optimizer={type: sgd}":               {"optimizer.type was adamw and is now sgd"},
		"global_batch=6":                      {"global_batch was 12 and is now 6"},
		"data.train=" + reference("test.csv"): {"training data differs", "100 samples", "31 samples"},
		"steps=19":                            {"past the end", "19 steps"},
	} {
		_, err := r.resume(0, set)
		refused(t, err, fault.Input, words...)
	}
	plain := mustRun(t, Request{Config: reference("mlp-sgd.yaml"), Sets: []string{"optimizer.momentum=0"}})
	_, err := plain.resume(0, "optimizer.momentum=0.9")
	refused(t, err, fault.Input, "momentum_buffer", "did not keep")
	if r.read(record.ConfigFile) != before || r.summary().Steps != 20 {
		t.Error("a refused resume changed the run")
	}
}

func TestResumeSkipsDamageAndNeverStartsOver(t *testing.T) {
	r := mustRun(t, Request{Config: reference("mlp-adamw.yaml"), Sets: []string{"checkpoint={every_steps: 5, keep: 3}"}})
	want := r.hash()
	damage := func(step int, file string) {
		name := filepath.Join(checkpoint.Dir(step), file)
		content := []byte(r.read(name))
		content[len(content)/2] ^= 1
		must.Do(t, os.WriteFile(r.path(name), content, 0o644))
	}
	damage(20, "part-0000.safetensors")
	damage(15, checkpoint.ManifestFile)
	_, err := r.resume(0)
	must.Do(t, err)
	kept, _ := filepath.Glob(r.path("checkpoints/step-*[0-9]"))
	if r.hash() != want || len(r.losses()) != 20 || len(kept) != 3 {
		t.Errorf("hash %s, want %s; checkpoints %v", r.hash(), want, kept)
	}

	for _, step := range []int{10, 15, 20} {
		damage(step, "part-0000.safetensors")
	}
	_, err = r.resume(0)
	refused(t, err, fault.Input, "no checkpoint can be loaded", "step-00000010", "step-00000020")
}

func TestResumeWithNoCheckpointStartsFromTheBeginning(t *testing.T) {
	r := mustRun(t, Request{Config: reference("mlp-adamw.yaml"), Replicas: 2})
	want := r.hash()
	must.Do(t, os.Remove(r.path(filepath.Join(checkpoint.Dir(20), checkpoint.ManifestFile))))
	_, err := r.resume(0)
	must.Do(t, err)
	if r.hash() != want || len(r.losses()) != 20 || r.summary().Replicas != 2 {
		t.Errorf("the summary is %+v", r.summary())
	}
}

// The folder was written by the first release, on two instances, and must load forever.
func TestReadsFormat1(t *testing.T) {
	r := run{t, t.TempDir()}
	must.Do(t, os.CopyFS(r.dir, os.DirFS("testdata/run-format-1")))
	predicted := mustRun(t, Request{Command: "infer", From: r.dir, Data: reference("test.csv")})
	if s := predicted.summary(); s.Samples != 31 || *s.TestLoss > 1.118 { // the starting weights' loss
		t.Errorf("the summary is %+v", s)
	}
	mustRun(t, Request{Config: reference("mlp-adamw.yaml"), Out: r.dir, Resume: true, Sets: []string{"model.init="}})
	want := readTensors(t, reference("mlp-adamw.safetensors"))
	for name, tensor := range readTensors(t, r.path(record.WeightsFile)) {
		near(t, name, floats(tensor), floats(want[name]), 1e-5)
	}
}

func TestTheSummaryCoversEveryAttempt(t *testing.T) {
	r := mustRun(t, Request{Config: reference("mlp-sgd.yaml"), Replicas: 2})
	first := r.summary()
	_, err := r.resume(0, "steps=21")
	must.Do(t, err)
	m, err := checkpoint.Inspect(r.path(checkpoint.Dir(21)))
	must.Do(t, err)
	s := r.summary()
	if m.Timed.Steps != 11 || m.Timed.Seconds <= 10*12/first.SamplesPerSecond || math.Abs(s.SamplesPerSecond*m.Timed.Seconds-11*12) > 1e-6 {
		t.Errorf("%v samples a second, then %v over %+v", first.SamplesPerSecond, s.SamplesPerSecond, m.Timed)
	}
	if s.BytesSent.SHM < first.BytesSent.SHM*9/10 || s.BytesSent.SHM == 0 {
		t.Errorf("sent %+v, then %+v", first.BytesSent, s.BytesSent)
	}
}

func TestAResumeKeepsTheFinishedRun(t *testing.T) {
	r := mustRun(t, Request{Config: reference("mlp-adamw.yaml"), Sets: []string{"checkpoint={every_steps: 5, keep: 1}"}})
	want, longer := r.hash(), mustRun(t, Request{Config: reference("mlp-adamw.yaml"), Sets: []string{"steps=30"}}).hash()
	must.Get(r.resume(0))
	if record.Has(r.dir, record.FinishedFolder) {
		t.Error("a resume with nothing to do made a copy")
	}
	must.Get(r.resume(0, "steps=60", "optimizer.lr=50"))
	kept := run{t, r.path("finished/step-00000020")}
	if got := mustRun(t, Request{Command: "infer", From: kept.dir, Data: reference("test.csv")}).hash(); got != want || r.hash() == want {
		t.Errorf("the copy has the weights %s, want %s", got, want)
	}
	if must.Get(kept.resume(0, "steps=30")).hash() != longer {
		t.Error("the copy does not resume as the finished run would have")
	}
	// With no checkpoint, a resume starts over.
	want = r.hash()
	must.Do(t, os.RemoveAll(r.path(checkpoint.Root)))
	must.Get(r.resume(0, "optimizer.lr=0.1"))
	if (run{t, r.path("finished/step-00000060")}).hash() != want {
		t.Error("starting over lost the finished run")
	}
}

func TestABadByteCostsOneLineOfMetrics(t *testing.T) {
	want := mustRun(t, Request{Config: reference("mlp-sgd.yaml"), Sets: []string{"steps=30"}}).read(record.MetricsFile)
	for _, damaged := range []string{`{"step":1?,`, `{"step":92,`, `{"step":2 ,`} {
		r := mustRun(t, Request{Config: reference("mlp-sgd.yaml")})
		spoil := strings.NewReplacer(`{"step":12,`, damaged).Replace
		must.Do(t, os.WriteFile(r.path(record.MetricsFile), []byte(spoil(r.read(record.MetricsFile))), 0o644))
		if got := must.Get(r.resume(0, "steps=30")).read(record.MetricsFile); got != spoil(want) {
			t.Errorf("with %s, the file is\n%s", damaged, got)
		}
	}
}

func TestAStopLosesNoEvaluation(t *testing.T) {
	request := Request{Config: reference("mlp-sgd.yaml"), Sets: []string{"evaluation.every_steps=1"}}
	want := mustRun(t, request).read(record.EvaluationsFile)
	signals := &session.Signals{}
	signals.Stop.Store(int32(syscall.SIGTERM))
	r, err := trySignalled(t, request, signals)
	if _, stopped := errors.AsType[*fault.Stopped](err); !stopped {
		t.Fatal(err)
	}
	if got := must.Get(r.resume(0)).read(record.EvaluationsFile); got != want {
		t.Errorf("got\n%s", got)
	}
}
