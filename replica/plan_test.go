package replica_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/race"
	"github.com/polaunch/polaunch/replica"
)

func deepTransformer() transformer {
	return transformer{batch: 4, context: 64, width: 64, layers: 8, vocabulary: 256, dropout: 0.1}
}

func TestOptionsShowInThePlan(t *testing.T) {
	if race.Enabled {
		t.Skip("compiles on one goroutine")
	}
	type exe = *replica.Executable
	first := func(part func(replica.Memory) int64) func(exe) int64 {
		return func(e exe) int64 { return part(e.Memory()[0]) }
	}
	count := func(word string) func(exe) int64 {
		return func(e exe) int64 { return int64(strings.Count(e.IR(), word)) }
	}
	var (
		activations = first(func(m replica.Memory) int64 { return m.Activations })
		temporaries = first(func(m replica.Memory) int64 { return m.Temporaries })
		weights     = first(func(m replica.Memory) int64 { return m.Weights })
		state       = first(func(m replica.Memory) int64 { return m.State })
		remote      = first(func(m replica.Memory) int64 { return m.Remote })
		code        = first(func(m replica.Memory) int64 { return m.Code })
		cycles      = exe.EstimatedCycles
		ipus        = func(e exe) int64 { return int64(len(e.Memory())) }
		fileSize    = func(e exe) int64 {
			path := filepath.Join(t.TempDir(), "exe")
			must.Do(t, e.Save(path, nil))
			info, err := os.Stat(path)
			must.Do(t, err)
			return info.Size()
		}
	)
	const (
		piped   = "pipeline: {stages: 4}"
		offChip = "optimizer_location: off_chip"
	)
	// Each line says that the measure is lower with the first settings than with the second, by the given factor or more.
	for _, c := range []struct {
		measure     func(exe) int64
		lower, than string
		factor      float64
	}{
		{activations, "recomputation: standard", "", 2},
		{activations, "recomputation: all", "recomputation: standard", 1},
		{activations, piped + ", recomputation: pipeline", piped, 2},
		{cycles, "", "recomputation: standard", 1},
		{activations, "pipeline: {stages: 4, schedule: interleaved}", piped, 1.5},
		{activations, "pipeline: {stages: 4, schedule: sequential}", "pipeline: {stages: 4, schedule: interleaved}", 2},
		{cycles, piped, "pipeline: {stages: 4, schedule: sequential}", 1.5},
		{weights, piped, "", 2},
		{weights, piped, "pipeline: {stages: 4, device_mapping: [0, 1, 1, 0]}", 1.5},
		{cycles, piped, "pipeline: {stages: 4, update_schedule: serial}", 1},
		{cycles, "pipeline: {update_schedule: overlap_cycles}, " + offChip, offChip, 1},
		{temporaries, "", "pipeline: {update_schedule: overlap_cycles}", 1},
		{temporaries, "available_memory_proportion: 0.00005", "", 2},
		{cycles, "", "available_memory_proportion: 0.00005", 1},
		{temporaries, piped + ", available_memory_proportion: [0, 1, 1, 1]", piped + ", available_memory_proportion: [1, 0, 0, 0]", 1},
		{weights, "precision: float16", "precision: mixed", 1.9},
		{cycles, "precision: float16", "", 1},
		{count("HalfPartials"), piped + ", precision: mixed, partials: [half, float, float, float]", piped + ", precision: mixed, partials: half", 2},
		{state, offChip, "", 100},
		{remote, offChip + ", min_remote_tensor_size: 32KiB", offChip, 1},
		{state, "replication_factor: 4", "replication_factor: 4, shard_optimizer: false", 3.5},
		{count("= infeed"), "merge_infeed_copies: true", "", 2},
		{cycles, "merge_infeed_copies: true", "", 1},
		{code, "", "outlining: false", 2},
		{fileSize, "", "outlining: false", 1},
		{code, "outline_threshold: 0", "outline_threshold: 200", 1},
		{count("\n"), "", "patterns: none", 1},
		{count("in-place"), "patterns: none", "", 100},
		{count("in-place"), "", "patterns: all", 1},
		{cycles, "", "target: ipu1", 1},
		{cycles, "", "tiles_per_ipu: 64", 1},
		{ipus, "", "ipus_per_replica: 3, auto_round_ipus: true", 4},
	} {
		measure := func(settings string) int64 {
			return c.measure(compiled(t, deepTransformer().training(adamw()), "gradient_accumulation: 8", settings))
		}
		if low, high := measure(c.lower), measure(c.than); low >= high || float64(low)*c.factor > float64(high) {
			t.Errorf("{%s} gives %d, and {%s} gives %d; want a factor of %v", c.lower, low, c.than, high, c.factor)
		}
	}
}

func TestAllPatternsComputeARepeatedOpOnce(t *testing.T) {
	g := replica.NewGraph()
	x := g.Input("x", replica.Float32, 2)
	g.Output("y", x.Sqrt().Add(x.Sqrt()))
	exe := attached(t, g, "patterns: all")
	same(t, "y", run(t, exe, replica.Arrays{"x": floats(4, 9)}).Outputs["y"].Float32, 4, 6)
	if strings.Count(exe.IR(), "= sqrt") != 1 {
		t.Error(exe.IR())
	}
}

func TestAResidualAndAGELUsGradientCostNoOpOfTheirOwn(t *testing.T) {
	g := replica.NewGraph()
	x := g.Input("x", replica.Float32, 4, 16)
	g.Minimize(x.Add(x.Dense("up", 32).GELU().Dense("down", 16)).Mean(), sgd(0.1))
	text := compiled(t, g).IR()
	for kind, want := range map[string]int{"matmul_add": 1, "gelu_with_slope": 1, "matmul_mul": 1, "add": 0, "gelu_grad": 0} {
		if got := strings.Count(text, "= "+kind+" "); got != want {
			t.Errorf("%d of %s, want %d, in\n%s", got, kind, want, text)
		}
	}
}

func TestRealMemoryFollowsRecomputation(t *testing.T) {
	measure := func(settings string) (planned, heap int64) {
		var before, after runtime.MemStats
		exe := compiled(t, deepTransformer().training(sgd(1)), settings)
		runtime.ReadMemStats(&before)
		attach(t, exe)
		runtime.ReadMemStats(&after)
		return exe.Memory()[0].Activations, int64(after.TotalAlloc - before.TotalAlloc)
	}
	plannedAll, heapAll := measure("")
	planned, heap := measure("recomputation: standard")
	t.Logf("planned activations fall from %d to %d bytes, and allocated memory from %d to %d", plannedAll, planned, heapAll, heap)
	if saved := heapAll - heap; saved < (plannedAll-planned)*8/10 {
		t.Errorf("the plan saves %d bytes, and the process %d", plannedAll-planned, saved)
	}
}

func TestAModelTooLargeForOneIPUTrainsOnFour(t *testing.T) {
	m := transformer{batch: 1, context: 8, width: 48, layers: 8, vocabulary: 32}
	const small = "tiles_per_ipu: 2, gradient_accumulation: 7, pipeline: {schedule: interleaved}, recomputation: standard, target: ipu2"
	_, err := replica.Compile(m.training(adamw()), options(t, small))
	e := failsWith(t, err, "IPU 0", "it needs", "2 tiles of ipu2 hold 1277952", "h0.fc.weight", "pipeline.stages", "optimizer_location")
	if e.Type != "out_of_memory" {
		t.Errorf("the type is %s", e.Type)
	}
	t.Log(err)
	exe := attached(t, m.training(adamw()), small, "pipeline: {stages: 4}")
	if losses := m.train(t, exe, options(t, small), 8); losses[7] > losses[0]-0.3 {
		t.Errorf("the loss does not fall: %v", losses)
	}
}

func TestReservedMemoryCountsAgainstTheTarget(t *testing.T) {
	g := smallTransformer().training(adamw())
	g.Reserve(900 << 20)
	_, err := replica.Compile(g, replica.DefaultOptions())
	failsWith(t, err, "embedding tables 900 MiB", "embedding.cache_mode")
}

func TestInferenceIsPipelinedOverBatches(t *testing.T) {
	m, g := smallTransformer(), replica.NewGraph()
	g.Output("logits", m.logits(g))
	inputs := replica.Arrays{"tokens": m.batches(0, 5)["tokens"]}
	want := run(t, attached(t, g, "batches_per_step: 5"), inputs).Outputs["logits"].Float32
	got := run(t, attached(t, g, "batches_per_step: 5, pipeline: {stages: 4}"), inputs).Outputs["logits"].Float32
	same(t, "the logits", got, want...)
	_, err := replica.Compile(g, options(t, "batches_per_step: 3, pipeline: {stages: 4}"))
	failsWith(t, err, "batches_per_step: inference with 4 pipeline stages")
}

func TestNotices(t *testing.T) {
	g := replica.NewGraph()
	g.Minimize(g.Weight("w", replica.Fill(1)).Exp(), sgd(1))
	exe := compiled(t, g, "ipus_per_replica: 5, auto_round_ipus: true, precision: mixed, deterministic: true, recomputation: all")
	for _, want := range []string{"takes 8 IPUs", "mixed precision into float32", "nothing to recompute"} {
		if !strings.Contains(strings.Join(exe.Notices(), "\n"), want) || !strings.Contains(exe.Report(), want) {
			t.Errorf("the notices %q, or the report, lack %q", exe.Notices(), want)
		}
	}
}

func TestAnOptionWithNothingToActOnGivesANotice(t *testing.T) {
	for option, makesItAct := range map[string]string{
		"partials: half":                         "precision: mixed",
		"stochastic_rounding: true":              "precision: bfloat16",
		"op_precision: [matmul]":                 "precision: float16",
		"min_remote_tensor_size: 8":              "optimizer_location: off_chip",
		"outline_threshold: 5, outlining: false": "outlining: true",
		"pipeline: {schedule: interleaved}":      "pipeline: {stages: 2}, gradient_accumulation: 3",
		"pipeline: {update_schedule: serial}":    "pipeline: {stages: 2}, gradient_accumulation: 3",
		"overlap_collectives: true":              "max_cross_replica_sum_buffer_size: 4KiB",
	} {
		g := smallTransformer().training(adamw())
		key, _, _ := strings.Cut(option, ":")
		if got := compiled(t, g, "replication_factor: 2", option).Notices(); len(got) != 1 || !strings.HasPrefix(got[0], key) {
			t.Errorf("{%s} gives the notices %q", option, got)
		}
		same(t, makesItAct+": the notices", compiled(t, g, "replication_factor: 2", option, makesItAct).Notices())
	}
}

func TestCompileSaysWhereToStart(t *testing.T) {
	g := smallTransformer().training(adamw())
	_, err := replica.Compile(g, replica.Options{})
	failsWith(t, err, "start from replica.DefaultOptions()")
	_, err = replica.Compile(g, options(t, "outputs: [logit]"))
	failsWith(t, err, "did you mean logits?")
	_, err = replica.Compile(g, options(t, "outputs: [probabilities]"))
	failsWith(t, err, "the last ones are", "logits")
}

func TestRoundingTheOptimizersStateAloneIsRandom(t *testing.T) {
	g, opt := replica.NewGraph(), adamw()
	opt.FirstMomentType = "float16"
	g.Minimize(g.Weight("w", replica.Fill(1)).Exp(), opt)
	if exe := compiled(t, g, "stochastic_rounding: true"); !exe.IsRandom() || len(exe.Notices()) > 0 {
		t.Errorf("IsRandom is %v, and the notices are %q", exe.IsRandom(), exe.Notices())
	}
}
