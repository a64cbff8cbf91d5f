package replica_test

import (
	"reflect"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
)

func TestOptionsSurviveYAML(t *testing.T) {
	for _, settings := range []string{
		"",
		"pipeline: {stages: 4}, partials: half, available_memory_proportion: 1, fp_exceptions: true",
		"pipeline: {stages: [h1, 3]}, partials: [half, float, half], available_memory_proportion: [0.1, 0.2, 0.3]",
		"fp_exceptions: inv, min_remote_tensor_size: 128, op_timeout: 1m30s, dump: {path: d, steps: 3, ops: [a]}",
	} {
		want := options(t, settings)
		text, err := yaml.Dump(want)
		must.Do(t, err)
		var got replica.Options
		must.Do(t, yaml.Load(text, &got, yaml.WithKnownFields()))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("{%s} came back as\n%+v from\n%s", settings, got, text)
		}
	}
	o := options(t, "fp_exceptions: true, max_cross_replica_sum_buffer_size: 1.5MiB, op_timeout: 2s")
	same(t, "fp_exceptions", o.FPExceptions, "inv", "div0", "oflo", "nanoo")
	if o.MaxCrossReplicaSumBufferSize != 3<<19 || o.OpTimeout != 2*time.Second {
		t.Errorf("got %+v", o)
	}
	for _, bad := range []string{"min_remote_tensor_size: 1,5G", "min_remote_tensor_size: -1", "pipeline: {stages: h1}"} {
		if yaml.Load([]byte(bad), &o) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestBadOptionsNameTheirKey(t *testing.T) {
	const deep = ", gradient_accumulation: 16"
	for settings, want := range map[string]string{
		"target: ipu3":                                      `target: "ipu3" is not one of ipu1, ipu2, bow`,
		"precision: flaot16":                                "did you mean float16",
		"target: ipu1, tiles_per_ipu: 1472":                 "tiles_per_ipu: 1472 must be from 0 to 1216",
		"batches_per_step: 0":                               "batches_per_step: 0",
		"gradient_accumulation: -1":                         "gradient_accumulation: -1",
		"fp_exceptions: [nan]":                              "fp_exceptions:",
		"op_timeout: 0s":                                    "op_timeout:",
		"available_memory_proportion: 1.5":                  "available_memory_proportion: 1.5",
		"available_memory_proportion: .nan":                 "available_memory_proportion: NaN",
		"available_memory_proportion: [0.1, 0.2]":           "2 values for 1 IPUs",
		"partials: [half, half]":                            "2 values for 1 stages",
		"output_mode: every_n, output_every: 2":             "divides batches_per_step (1)",
		"output_every: 1":                                   "needs output_mode every_n",
		"outputs: [logit]":                                  "did you mean logits",
		"op_precision: [layernorm]":                         "did you mean layer_norm",
		"recomputation: pipeline":                           "needs pipeline.stages",
		"dump: {steps: 1}":                                  "dump: needs a path",
		"dump: {path: d, steps: 5-3}":                       `dump.steps: "5-3"`,
		"dump: {path: d, ops: [h9/gelu]}":                   "dump.ops:",
		"ipus_per_replica: 3":                               "ipus_per_replica: gives a replica 3 IPUs",
		"pipeline: {stages: 2, device_mapping: [0, 2]}":     "pipeline.device_mapping: gives a replica 3 IPUs",
		"pipeline: {stages: 5}":                             "pipeline.stages: gives a replica 5 IPUs",
		"output_mode: every_n":                              "output_mode: every_n needs output_every",
		"pipeline: {stages: 3}":                             "set auto_round_ipus: true to take 4",
		"pipeline: {stages: 100}":                           "pipeline.stages: a replica has at most 64 IPUs",
		"pipeline: {stages: -1}":                            "pipeline.stages: -1",
		"pipeline: {stages: 4}, ipus_per_replica: 2":        "uses 4 IPUs, and a replica has 2",
		"pipeline: {stages: 2, device_mapping: [0]}":        "1 values for 2 stages",
		"pipeline: {stages: 2}, gradient_accumulation: 2":   "at least 3 micro batches, not 2",
		"pipeline: {stages: 8}" + deep:                      "the model has 5",
		"pipeline: {stages: [h7]}" + deep:                   "embed, h0, h1, h2, head",
		"pipeline: {stages: [embed]}" + deep:                "leaves a stage empty",
		"pipeline: {stages: [h1, h0, head]}" + deep:         "before h0",
		"pipeline: {stages: 2, device_mapping: [0, -1]}":    "pipeline.device_mapping: -1",
		"executable_cache_dir: options_test.go/not-a-place": "executable_cache_dir:",
	} {
		_, err := replica.Compile(smallTransformer().training(adamw()), options(t, settings))
		if failsWith(t, err, want); fault.KindOf(err) != fault.Input {
			t.Errorf("{%s} gives an error of kind %v", settings, fault.KindOf(err))
		}
	}
}

func FuzzDumpSteps(f *testing.F) {
	for _, seed := range []string{"0|3-5|10", " 1 - 2 ", "", "|", "-1", "5-3", "1-2-3", "99999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, steps string) {
		o := replica.DefaultOptions()
		o.Dump = replica.Dump{Path: "dump", Steps: steps}
		if err := o.Validate(); err != nil {
			failsWith(t, err, "dump.steps: ")
		}
	})
}

func TestOutputModes(t *testing.T) {
	// Four steps of two micro batches on two replicas.
	counting := make([]float32, 16)
	for i := range counting {
		counting[i] = float32(i)
	}
	for settings, want := range map[string]replica.Array{
		"":                                      {Shape: dims(2), Float32: []float32{14, 15}},
		"output_mode: final":                    {Shape: dims(2), Float32: []float32{14, 15}},
		"output_mode: all":                      {Shape: dims(4, 2, 2), Float32: counting},
		"output_mode: sum":                      {Shape: dims(2), Float32: []float32{56, 64}},
		"output_mode: every_n, output_every: 2": {Shape: dims(2, 2, 2), Float32: []float32{4, 5, 6, 7, 12, 13, 14, 15}},
	} {
		g := replica.NewGraph()
		x := g.Input("x", replica.Float32)
		g.Output("whole", x.Cast(replica.Int32))
		g.Minimize(x.Mul(g.Weight("w", replica.Fill(1))).Named("y"), sgd(0))
		exe := attached(t, g, "batches_per_step: 4, gradient_accumulation: 2, replication_factor: 2, outputs: [y]", settings)
		run(t, exe, replica.Arrays{"x": floats(counting[:4]...)}) // a shorter call leaves no trace
		results := run(t, exe, replica.Arrays{"x": floats(counting...)})
		same(t, settings+": the shape", results.Outputs["y"].Shape, want.Shape...)
		same(t, settings, results.Outputs["y"].Float32, want.Float32...)
		same(t, settings+": the losses", results.Loss, 1, 2, 5, 6, 9, 10, 13, 14)
		if got := results.Outputs["whole"].Int32; got[1] != int32(want.Float32[1]) {
			t.Errorf("%s: the integers are %v", settings, got)
		}
	}
}

func TestAccumulationReducesByMeanOrSum(t *testing.T) {
	for reduction, want := range map[string]float32{"mean": -2, "sum": -4} {
		g := replica.NewGraph()
		g.Minimize(g.Input("x", replica.Float32).Mul(g.Weight("w", replica.Fill(0))), sgd(1))
		exe := attached(t, g, "gradient_accumulation: 2, accumulation_reduction: "+reduction)
		run(t, exe, replica.Arrays{"x": floats(1, 3)})
		same(t, reduction, weight(t, exe, "w"), want)
	}
}

func TestACombinedAccumulatorFollowsTheSeparateOne(t *testing.T) {
	m, opt := smallTransformer(), sgd(0.1)
	opt.Momentum = new(0.9)
	const settings = "gradient_accumulation: 2, shard_optimizer: false"
	separate := m.train(t, attached(t, m.training(opt), settings), options(t, settings), 5)
	opt.CombinedAccumulator = true
	combined := m.train(t, attached(t, m.training(opt), settings), options(t, settings), 5)
	if !near(float64(combined[4]), float64(separate[4]), 1e-6) {
		t.Errorf("the losses are %v, and %v with a separate accumulator", combined, separate)
	}
}
