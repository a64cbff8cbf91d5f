package worker

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

func TestMatchesPyTorch(t *testing.T) {
	for _, name := range []string{"mlp-sgd", "mlp-adamw", "gpt2-sgd", "gpt2-adamw"} {
		for _, layout := range [][2]int{{1, 1}, {3, 2}} {
			t.Run(fmt.Sprintf("%s/replicas=%d/accumulation=%d", name, layout[0], layout[1]), func(t *testing.T) {
				r := mustRun(t, Request{
					Config: reference(name + ".yaml"), Replicas: layout[0],
					Sets: []string{fmt.Sprint("gradient_accumulation=", layout[1])},
				})
				want, got := readTensors(t, reference(name+".safetensors")), readTensors(t, r.path(record.WeightsFile))
				near(t, "the losses", r.losses(), floats(want["losses"]), 1e-5)
				near(t, "the test loss", []float32{float32(*r.summary().TestLoss)}, floats(want["test_loss"]), 1e-5)
				if len(got) != len(want)-2 {
					t.Errorf("%d weights, want %d", len(got), len(want)-2)
				}
				for name, tensor := range got {
					if !slices.Equal(tensor.Shape, want[name].Shape) {
						t.Fatalf("%s has shape %v, want %v", name, tensor.Shape, want[name].Shape)
					}
					near(t, name, floats(tensor), floats(want[name]), 1e-5)
				}
			})
		}
	}
}

func TestTheRecordedConfigRepeatsTheRun(t *testing.T) {
	first := mustRun(t, Request{Config: reference("mlp-adamw.yaml"), Replicas: 3, Sets: []string{
		"epochs=2", "data.shuffle=true", "random_seed=5", "optimizer.schedule={type: cosine, warmup_steps: 3}", "model.dropout=0.2",
	}})
	t.Chdir(t.TempDir())
	second := mustRun(t, Request{Config: first.path(record.ConfigFile)})
	for _, name := range []string{record.WeightsFile, record.MetricsFile, record.ConfigFile} {
		if first.read(name) != second.read(name) {
			t.Errorf("%s differs", name)
		}
	}
	s := second.summary()
	if s.Steps != 16 || s.Replicas != 3 || s.WeightsSHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(first.read(record.WeightsFile)))) {
		t.Errorf("the summary is %+v", s)
	}
	if other := mustRun(t, Request{Config: first.path(record.ConfigFile), Sets: []string{"random_seed=6"}}); other.hash() == first.hash() {
		t.Error("the seed has no effect")
	}
}

func TestEvaluationCountsEachSampleOnce(t *testing.T) {
	// With a rate of 0 the weights stay, so the test loss is that of the same 31 samples on every layout.
	var want record.Scores
	for i, sets := range [][]string{{"micro_batch=1"}, {"micro_batch=40"}, {"micro_batch=2", "replication_factor=7", "batches_per_step=3"}} {
		r := mustRun(t, Request{Config: reference("mlp-sgd.yaml"), Sets: append(sets, "optimizer.lr=0", "steps=5", "evaluation.every_steps=2")})
		if i == 0 {
			want = r.summary().Scores
		}
		var steps []int
		for e, err := range record.Evaluations(strings.NewReader(r.read(record.EvaluationsFile))) {
			must.Do(t, err)
			if steps = append(steps, e.Step); *e.TestLoss != *want.TestLoss || *e.TestAccuracy != *want.TestAccuracy {
				t.Errorf("%v: scores %v and %v, want %v and %v", sets, *e.TestLoss, *e.TestAccuracy, *want.TestLoss, *want.TestAccuracy)
			}
		}
		if !slices.Equal(steps, []int{2, 4, 5}) {
			t.Errorf("%v: evaluated after steps %v", sets, steps)
		}
	}
}

func TestDivergenceNamesTheStep(t *testing.T) {
	r, err := try(t, Request{Config: reference("mlp-sgd.yaml"), Replicas: 2, Sets: []string{"optimizer.lr=1e12", "checkpoint.every_steps=1"}})
	last := len(r.losses())
	refused(t, err, fault.Permanent, "diverged", fmt.Sprint("step ", last, ";"))
	parts, _ := filepath.Glob(r.path("checkpoints/*/*.safetensors"))
	if last >= 20 || len(parts) == 0 {
		t.Fatalf("%d steps and checkpoints %v", last, parts)
	}
	for _, part := range parts {
		for name, tensor := range readTensors(t, part) {
			if !strings.HasPrefix(name, "optimizer/") && !kernel.Go.Finite(floats(tensor)) {
				t.Errorf("%s was saved with %s not finite", part, name)
			}
		}
	}
}

func TestStartingWeightsMustFit(t *testing.T) {
	for set, words := range map[string][]string{
		"model.hidden=[40, 25]":                     {"mlp-start.safetensors", "layers.1.weight has shape [24 40], and the model needs [25 40]"},
		"model.hidden=[40, 24, 3]":                  {"layers.3.weight is missing"},
		"model.init=testdata":                       {"is a folder; name the model.safetensors"},
		"model.init=absent.safetensors":             {"--set model.init", "no such file"},
		"model.init=" + reference("a/../train.csv"): {"train.csv"},
	} {
		r, err := try(t, Request{Config: reference("mlp-sgd.yaml"), Sets: []string{set}})
		refused(t, err, fault.Input, words...)
		mustRun(t, Request{Config: reference("mlp-sgd.yaml"), Out: r.dir}) // The folder is still free.
	}
}

func TestAUsedFolderIsRefused(t *testing.T) {
	request := Request{Config: reference("mlp-sgd.yaml"), Out: t.TempDir()}
	trained := mustRun(t, request)
	_, err := try(t, request)
	refused(t, err, fault.Input, "already holds a run", "--resume")

	request.Out, request.Resume = mustRun(t, Request{Command: "infer", From: trained.dir, Data: reference("test.csv")}).dir, true
	_, err = try(t, request)
	refused(t, err, fault.Input, "predictions.csv); choose another --out")
}

func TestAUsersFilesAreNeverReplaced(t *testing.T) {
	for _, name := range []string{record.ConfigFile, record.WeightsFile, record.SummaryFile} {
		for _, resume := range []bool{false, true} {
			dir := t.TempDir()
			must.Do(t, os.WriteFile(filepath.Join(dir, name), []byte("steps: 1"), 0o644))
			r, err := try(t, Request{Out: dir, Resume: resume})
			refused(t, err, fault.Input, name+" that no run")
			if r.read(name) != "steps: 1" {
				t.Errorf("%s was overwritten", name)
			}
		}
	}
}

func TestATraceThatCannotBeWrittenIsNotLost(t *testing.T) {
	for _, path := range []string{reference("train.csv/trace.json"), t.TempDir()} {
		r := mustRun(t, Request{Config: reference("mlp-sgd.yaml"), Trace: path})
		if _, err := os.Stat(path + ".partial"); err == nil || !strings.Contains(r.read(record.TraceFile), "traceEvents") {
			t.Errorf("--trace %s left a partial file, or no trace in the run's folder", path)
		}
	}
}

func TestATraceGoesWhereAnotherJobWorks(t *testing.T) {
	other, busy := must.Get(instance.Join(t.Context())), run{t, t.TempDir()}
	defer other.Close()
	must.Get(other.OpenFolder(t.Context(), busy.dir))
	mustRun(t, Request{Config: reference("mlp-sgd.yaml"), Trace: busy.path(record.TraceFile)})
	if !strings.Contains(busy.read(record.TraceFile), "traceEvents") {
		t.Error("the trace is empty")
	}
}

func TestReadyConfigsCompile(t *testing.T) {
	files, _ := filepath.Glob("../configs/gpt2*.yaml")
	if len(files) < 2 {
		t.Fatalf("found %v", files)
	}
	text := writeFile(t, "text", strings.Repeat("0123456789", 7000))
	for _, file := range append(files, "") { // and gpt2 with no config
		var report strings.Builder
		must.Do(t, Compile(Request{Config: file, Sets: []string{"model.type=gpt2", "data.train=" + text}}, &report))
		if !strings.Contains(report.String(), "cycles") {
			t.Errorf("%s: %s", file, &report)
		}
	}
}
