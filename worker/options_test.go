package worker

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// smallGPT has dropout and clipping on, and enough micro batches for four stages.
func smallGPT(sets ...string) Request {
	return Request{Config: reference("gpt2-adamw.yaml"), Replicas: 2, Sets: append([]string{
		"steps=5", "micro_batch=1", "gradient_accumulation=7", "model.dropout=0.1", "data.shuffle=true", "optimizer.max_grad_norm=0.5",
	}, sets...)}
}

func TestOptionsThatKeepTheBits(t *testing.T) {
	choices := [][]string{
		{"pipeline={stages: 2}", "pipeline={stages: 4, schedule: interleaved, update_schedule: serial}",
			"pipeline={stages: 3, device_mapping: [0, 1, 0], schedule: sequential, update_schedule: overlap_cycles}"},
		{"recomputation=standard", "recomputation=all"},
		{"patterns=none", "patterns=all"},
		{"outlining=false", "outline_threshold=0"},
		{"available_memory_proportion=0"},
		{"optimizer_location=off_chip"},
		{"shard_optimizer=false"},
		{"max_cross_replica_sum_buffer_size=1KiB"},
		{"overlap_collectives=true"},
		{"batches_per_step=3"},
		{"prefetch=true"},
		{"merge_infeed_copies=true"},
		{"target=bow", "tiles_per_ipu=32"},
		{"checkpoint.every_steps=2", "evaluation.every_steps=2"},
		{"executable_cache_dir=" + t.TempDir()},
		{"output_mode=all", "fp_exceptions=inv"},
	}
	combinations := 12
	if testing.Short() {
		combinations = 2
	}
	for _, base := range [][]string{{"precision=float32"}, {"precision=float16", "stochastic_rounding=true"}} {
		want := mustRun(t, smallGPT(base...))
		var cases [][]string
		if len(base) == 1 && !testing.Short() {
			cases = slices.Collect(slices.Chunk(slices.Concat(choices...), 1))
		}
		random := rand.New(rand.NewPCG(1, uint64(len(base))))
		for range combinations {
			var sets []string
			for _, values := range choices {
				if i := random.IntN(len(values) + 1); i < len(values) {
					sets = append(sets, values[i])
				}
			}
			cases = append(cases, sets)
		}
		for _, sets := range cases {
			got, err := try(t, smallGPT(slices.Concat(base, sets)...))
			if err != nil || got.hash() != want.hash() || got.read(record.MetricsFile) != want.read(record.MetricsFile) ||
				*got.summary().TestLoss != *want.summary().TestLoss {
				t.Errorf("%v with %v: the run differs (error: %v)", base, sets, err)
			}
		}
	}
}

func TestThreadsKeepTheBits(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	request := Request{Config: reference("gpt2-adamw.yaml"), Sets: []string{"model.init=", "model.width=96", "model.dropout=0.1", "steps=2"}}
	t.Setenv("OMP_NUM_THREADS", "1")
	one := mustRun(t, request).hash()
	t.Setenv("OMP_NUM_THREADS", "3")
	if mustRun(t, request).hash() != one {
		t.Error("three threads give other weights than one")
	}
}

func TestOptionsThatChangeTheBits(t *testing.T) {
	seen := map[string]string{}
	for _, sets := range []string{
		"", "model.dropout=0", "optimizer.max_grad_norm=0", "optimizer.max_grad_norm=0 accumulation_reduction=sum",
		"precision=float16", "precision=bfloat16", "precision=mixed",
		"precision=float16 stochastic_rounding=true", "precision=float16 op_precision=[transformer.h.1]",
		"precision=float16 partials=half", "precision=float16 partials=[float,half] pipeline.stages=2",
		"precision=float16 optimizer.loss_scaling=128", "optimizer.first_moment_type=float16",
	} {
		hash := mustRun(t, smallGPT(strings.Fields(sets)...)).hash()
		if other, ok := seen[hash]; ok {
			t.Errorf("%q gives the same weights as %q", sets, other)
		}
		seen[hash] = sets
	}
	if sets := seen[mustRun(t, smallGPT("precision=mixed", "deterministic=true")).hash()]; sets != "" {
		t.Errorf("deterministic mixed precision is %q, not float32", sets)
	}
}

func TestOutputModes(t *testing.T) {
	outputs := func(sets ...string) map[string][]float32 {
		r := mustRun(t, Request{Config: reference("mlp-sgd.yaml"), Replicas: 3, Sets: append([]string{
			"steps=4", "batches_per_step=4", "gradient_accumulation=2", "outputs=[layers.1/relu]"}, sets...)})
		byShape := map[string][]float32{}
		for name, tensor := range readTensors(t, r.path(record.OutputsFile)) {
			byShape[fmt.Sprint(name, tensor.Shape)] = floats(tensor)
		}
		byShape["metrics"] = r.losses()
		return byShape
	}
	every := outputs("output_mode=all")
	all, sums := every["loss[4 2 3 2]"], make([]float32, 6)
	if len(all) == 0 || every["layers.1/relu[4 2 3 2 24]"] == nil {
		t.Fatalf("the outputs are %v", every)
	}
	for step, loss := range every["metrics"] {
		var sum float32
		for _, each := range all[12*step:][:12] {
			sum += each
		}
		near(t, "a step's mean", []float32{sum / 12}, []float32{loss}, 1e-6)
	}
	for i, loss := range all {
		sums[i%6] += loss
	}
	near(t, "final", outputs()["loss[3 2]"], all[42:], 0)
	near(t, "sum", outputs("output_mode=sum")["loss[3 2]"], sums, 1e-5)
	// A fifth step is a call by itself, and so is a sixth after a checkpoint. Neither holds a second step.
	for _, length := range []string{"steps=4", "steps=5", "steps=6"} {
		got := outputs("output_mode=every_n", "output_every=2", "checkpoint.every_steps=5", length)
		near(t, "every_n with "+length, got["loss[2 2 3 2]"], slices.Concat(all[12:24], all[36:]), 0)
	}
}

func TestEveryNWithNoCallOfNStepsSaysSoAndLeavesNoFile(t *testing.T) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	must.Do(t, err)
	defer stderr.Close()
	defer func(was *os.File) { os.Stderr = was }(os.Stderr)
	os.Stderr = stderr
	request := func(sets ...string) Request {
		return Request{Config: reference("mlp-sgd.yaml"), Sets: append(sets, "batches_per_step=4", "output_mode=every_n", "output_every=4")}
	}
	resumed := request("steps=6")
	resumed.Out, resumed.Resume = mustRun(t, request("steps=4")).dir, true
	for i, r := range []Request{request("steps=3"), request("steps=6", "checkpoint.every_steps=3"), resumed} {
		if _, err := os.Stat(mustRun(t, r).path(record.OutputsFile)); !os.IsNotExist(err) {
			t.Errorf("%v: the outputs are there (%v)", r.Sets, err)
		}
		if said := string(must.Get(os.ReadFile(stderr.Name()))); strings.Count(said, "no outputs.safetensors: output_every is 4") != i+1 {
			t.Errorf("%v: it says:\n%s", r.Sets, said)
		}
	}
	if kept := readTensors(t, filepath.Join(resumed.Out, "finished", "step-00000004", record.OutputsFile)); len(kept["loss"].Data) == 0 {
		t.Error("the finished run has lost its outputs")
	}
}

func TestAModelWithTablesTakesOneStepInACall(t *testing.T) {
	request := Request{Sets: []string{
		"model={type: recommender, tables: {user: {dim: 2, key_range: 9}}}", "data.generate.train=64", "global_batch=8",
		"steps=4", "batches_per_step=4", "output_mode=every_n", "output_every=2",
	}}
	var report strings.Builder
	must.Do(t, Compile(request, &report))
	if text := report.String(); !strings.Contains(text, "steps 1,") || !strings.Contains(text, "batches_per_step has no effect") {
		t.Errorf("compile says:\n%s", text)
	}
	if shape := readTensors(t, mustRun(t, request).path(record.OutputsFile))["loss"].Shape; fmt.Sprint(shape) != "[1 1 1 8 1]" {
		t.Errorf("the loss has the shape %v", shape)
	}
}

func TestDumpsAreOfTrainingSteps(t *testing.T) {
	dir := t.TempDir()
	r := mustRun(t, smallGPT(`dump={steps: "0|3", ops: [transformer.ln_f]}`, "dump.path="+dir))
	if files, _ := filepath.Glob(filepath.Join(dir, "*", "*.safetensors")); len(files) != 4 {
		t.Errorf("two steps on two replicas gave %v", files)
	}
	before := run{t, dir}.read("step-0/replica-0.safetensors")
	mustRun(t, Request{Command: "infer", From: r.dir, Data: reference("test.txt")})
	if (run{t, dir}).read("step-0/replica-0.safetensors") != before {
		t.Error("infer wrote over the dump")
	}
}

func TestADumpThatCannotBeWrittenIsRefusedBeforeItsStep(t *testing.T) {
	_, err := try(t, smallGPT("dump.steps='1000'", "dump.path=options_test.go/dump"))
	refused(t, err, fault.Input, "dump.path", "not a directory")
}

func TestOpTimeoutNamesTheOp(t *testing.T) {
	_, err := try(t, Request{Config: reference("mlp-sgd.yaml"), Sets: []string{"op_timeout=1ns"}})
	refused(t, err, fault.Recoverable, "op ", "replica 0", "op_timeout of 1ns")
}

func TestATrapNamesTheOpAndIsNotRetried(t *testing.T) {
	_, err := try(t, Request{Config: reference("mlp-sgd.yaml"), Sets: []string{"optimizer.lr=1e12", "fp_exceptions=true"}})
	refused(t, err, fault.Permanent, "layers.", "replica 0", "step")
}

func TestAModelTooLargeForOneIPUTrainsOnFour(t *testing.T) {
	sets := []string{"model.init=", "model.layers=8", "model.width=64", "steps=2", "tiles_per_ipu=6"}
	_, err := try(t, smallGPT(sets...))
	refused(t, err, fault.Input, "IPU 0", "pipeline.stages", "recomputation")
	if losses := mustRun(t, smallGPT(append(sets, "pipeline.stages=4")...)).losses(); losses[1] >= losses[0] {
		t.Errorf("the losses are %v", losses)
	}
}

func TestCompileSavesWhatTheDeviceLoads(t *testing.T) {
	request := smallGPT("pipeline.stages=3", "auto_round_ipus=true", "executable_cache_dir="+t.TempDir())
	request.Out = filepath.Join(t.TempDir(), "gpt2.exe")
	for _, want := range []string{"compiled into the executable cache", "found in the executable cache"} {
		var report strings.Builder
		must.Do(t, Compile(request, &report))
		if !strings.Contains(report.String(), want) || !strings.Contains(report.String(), "rounded up") {
			t.Errorf("the report lacks %q or the notice:\n%s", want, &report)
		}
	}
	exe, err := replica.Load(request.Out)
	must.Do(t, err)
	if len(exe.Memory()) != 4 || !strings.Contains(exe.Metadata()["config"], "type: gpt2") {
		t.Errorf("%d IPUs, and metadata %v", len(exe.Memory()), exe.Metadata())
	}
	var shown strings.Builder
	must.Do(t, Inspect(&shown, request.Out))
	if want := "\nmetadata config:\n  " + strings.ReplaceAll(strings.TrimSpace(exe.Metadata()["config"]), "\n", "\n  ") + "\n"; !strings.HasSuffix(shown.String(), want) {
		t.Errorf("inspect does not end with the whole config:\n%s", &shown)
	}
}
