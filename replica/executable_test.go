package replica_test

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
)

func TestDetachingKeepsWeightsAndState(t *testing.T) {
	const settings = "replication_factor: 3"
	m := smallTransformer()
	exe := compiled(t, m.training(adamw()), settings)
	_, err := exe.Run(t.Context(), m.batches(0, 3))
	failsWith(t, err, "only compiled")
	for range 3 {
		attach(t, exe)
		failsWith(t, exe.Attach(t.Context(), replica.Device{}), "already attached")
		m.train(t, exe, options(t, settings), 1)
		must.Do(t, exe.Detach())
		if exe.IsAttached() {
			t.Fatal("still attached")
		}
	}
	if digest(attach(t, exe)) != m.trained(t, settings) {
		t.Error("detaching between steps changed the weights")
	}
}

func TestWeightsOutliveTheDevice(t *testing.T) {
	g := replica.NewGraph()
	g.Minimize(g.Weight("w", replica.Fill(5)), sgd(1))
	exe := attached(t, g)
	first := exe.Weights()
	run(t, exe, nil)
	must.Do(t, exe.Detach())
	detached := exe.Weights()
	exe.Close()
	same(t, "w before the step", first[0].Float32, 5)
	same(t, "w while detached", detached[0].Float32, 4)
	same(t, "w after Close", exe.Weights()[0].Float32)
	same(t, "w in a new attachment", weight(t, attach(t, exe), "w"), 5)
	if exe.Step() != 0 {
		t.Errorf("new weights start at step %d", exe.Step())
	}
}

func TestExecutablesRunOneReplicaEach(t *testing.T) {
	m := smallTransformer()
	const settings = "replication_factor: 2"
	want, each := m.trained(t, settings), []*replica.Executable{compiled(t, m.training(adamw()), settings), compiled(t, m.training(adamw()), settings)}
	world, err := collective.Local(2)
	must.Do(t, err)
	defer world.Close()
	must.Do(t, world.Each(func(g *collective.Group) error {
		own := each[g.Rank()]
		defer own.Close()
		err := own.Attach(t.Context(), replica.Device{Groups: []*collective.Group{g}})
		for step := 0; step < 3 && err == nil; step++ {
			_, err = own.Run(t.Context(), m.batches(2*step+g.Rank(), 1))
		}
		if digest(own) != want {
			t.Errorf("replica %d has other weights", g.Rank())
		}
		return err
	}))
}

func TestWeightsAndStateMoveToAnotherLayout(t *testing.T) {
	const sharded, whole = "replication_factor: 2", "replication_factor: 2, shard_optimizer: false"
	m := smallTransformer()
	from, to := attached(t, m.training(adamw()), sharded), attached(t, m.training(adamw()), whole)
	m.train(t, from, options(t, sharded), 2)
	state, err := from.OptimizerState()
	must.Do(t, err)
	weights := replica.Arrays{}
	for _, w := range from.Weights() {
		weights[w.Name] = w.Array
	}
	must.Do(t, to.SetWeights(weights))
	missing, err := to.SetOptimizerState(state)
	must.Do(t, err)
	same(t, "the missing state", missing)
	to.SetStep(from.Step())
	if m.train(t, to, options(t, whole), 1); digest(to) != m.trained(t, sharded) {
		t.Error("the copy trains to other weights")
	}
	if a, b := from.Stats().OptimizerStateBytes, to.Stats().OptimizerStateBytes; a >= b {
		t.Errorf("a shard has %d bytes of state, and the whole %d", a, b)
	}
	failsWith(t, to.SetWeights(replica.Arrays{"wtf": floats(1)}), "did you mean wte")
	failsWith(t, to.SetWeights(replica.Arrays{"wte": floats(1)}), "wte is float32[37,24]")
	transposed := replica.Array{Shape: dims(24, 37), Float32: weights["wte"].Float32}
	failsWith(t, to.SetWeights(replica.Arrays{"wte": transposed}), "has shape [24,37]")
}

func TestMissingStateIsAWarningAndTheLogLevelHolds(t *testing.T) {
	var log bytes.Buffer
	m := smallTransformer()
	exe := compiled(t, m.training(adamw()))
	must.Do(t, exe.Attach(t.Context(), replica.Device{Logger: zerolog.New(&log).Level(zerolog.InfoLevel)}))
	defer exe.Close()
	state, err := exe.OptimizerState()
	must.Do(t, err)
	state.Pieces = slices.DeleteFunc(state.Pieces, func(p replica.StatePiece) bool { return p.Name == "wpe.exp_avg" })
	state.Pieces[0].Values = state.Pieces[0].Values[1:]
	missing, err := exe.SetOptimizerState(state)
	must.Do(t, err)
	same(t, "the missing state", missing, "wte.exp_avg", "wpe.exp_avg")
	run(t, exe, m.batches(0, 1))
	exe.SetLogLevel(zerolog.DebugLevel)
	run(t, exe, m.batches(0, 1))
	if text := log.String(); !strings.Contains(text, "wpe.exp_avg") || strings.Count(text, "device call") != 1 {
		t.Errorf("the log is %s", text)
	}
}

func TestVariableOptimizerValuesAndBuffersChangeBetweenCalls(t *testing.T) {
	g := replica.NewGraph()
	g.Minimize(g.Weight("w", replica.Fill(0)).Mul(g.Buffer("slope", replica.Fill(1))), sgd(1))
	exe := attached(t, g)
	run(t, exe, nil)
	must.Do(t, exe.SetOptimizer(sgd(10)))
	must.Do(t, exe.SetBuffer("slope", floats(2)))
	run(t, exe, nil)
	same(t, "w", weight(t, exe, "w"), -21)

	decayed := sgd(10)
	decayed.WeightDecay = new(0.1)
	failsWith(t, exe.SetOptimizer(decayed), "weight_decay", "constant")
	failsWith(t, exe.SetBuffer("w", floats(2)), `no buffer "w"`)
}

func TestInputsAndOutputsNest(t *testing.T) {
	g := replica.NewGraph()
	a, b, c := g.Input("pair.0", replica.Float32), g.Input("pair.1", replica.Float32), g.Input("more.c", replica.Int32)
	g.Output("", map[string]any{"sums": tensors{a.Add(b), a.Sub(b)}, "c": c})
	exe := attached(t, g, "output_mode: final")
	inputs := map[string]any{"pair": []replica.Array{floats(5), floats(2)}, "more": replica.Arrays{"c": ints(9)}}
	want := map[string]any{
		"sums": []any{replica.Array{Shape: dims(1), Float32: []float32{7}}, replica.Array{Shape: dims(1), Float32: []float32{3}}},
		"c":    replica.Array{Shape: dims(1), Int32: []int32{9}},
	}
	if got := run(t, exe, inputs).Outputs.Nested(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	inputs["more"] = inputs
	_, err := exe.Run(t.Context(), inputs)
	failsWith(t, err, "nested more than 64 deep")
}

func TestBadInputsAreRefusedBeforeAnyStep(t *testing.T) {
	g := replica.NewGraph()
	g.Minimize(g.Input("x", replica.Float32, 1, 2).Linear("l", 1).Add(g.Input("y", replica.Float32)), sgd(1))
	exe := attached(t, g, "batches_per_step: 2")
	for want, inputs := range map[string]replica.Arrays{
		"input y is missing":             {"x": floats(1, 2)},
		`no input "z"`:                   {"x": floats(1, 2), "y": floats(1), "z": floats(1)},
		"x has 3 elements; it needs 2":   {"x": floats(1, 2, 3), "y": floats(1)},
		"up to 2 steps":                  {"x": floats(1, 2, 3, 4, 5, 6), "y": floats(1, 2, 3)},
		"y holds 2 steps, and x holds 1": {"x": floats(1, 2), "y": floats(1, 2)},
		"must set only Float32":          {"x": ints(1, 2), "y": floats(1)},
		"of shape [0,2], has no element": {"x": {Shape: dims(0, 2)}, "y": floats(1)},
		"has shape [2,1]":                {"x": {Shape: dims(2, 1), Float32: []float32{1, 2}}, "y": floats(1)},
	} {
		_, err := exe.Run(t.Context(), inputs)
		failsWith(t, err, want)
	}
	if run(t, exe, replica.Arrays{"x": floats(1, 2), "y": floats(1)}); exe.Step() != 1 {
		t.Errorf("the next step is %d", exe.Step())
	}
}

func TestPerReplicaWeightsAreReducedInsideTheirGroups(t *testing.T) {
	g := replica.NewGraph()
	x := g.Input("x", replica.Float32)
	g.Output("pairs", x.CrossReplicaSum(replica.Consecutive(2)))
	g.Output("across", x.CrossReplicaSum(replica.Orthogonal(2)))
	g.PerReplicaWeight("drawn", replica.Consecutive(1), replica.Normal(1))
	sum := g.PerReplicaWeight("near", replica.Consecutive(2), replica.Fill(0)).Add(g.Weight("all", replica.Fill(0)))
	g.Minimize(x.Mul(sum.Add(g.PerReplicaWeight("far", replica.Orthogonal(2), replica.Fill(0)))), sgd(1))
	exe := attached(t, g, "replication_factor: 4")
	must.Do(t, exe.SetWeights(replica.Arrays{"far": floats(100, 200)}))
	outputs := run(t, exe, replica.Arrays{"x": floats(1, 3, 5, 11)}).Outputs
	same(t, "the sums of pairs", outputs["pairs"].Float32, 4, 4, 16, 16)
	same(t, "the sums across", outputs["across"].Float32, 6, 14, 6, 14)

	read := func(f func(context.Context, string) (replica.Array, error), name string) []float32 {
		a, err := f(t.Context(), name)
		must.Do(t, err)
		return a.Float32
	}
	same(t, "all", read(exe.WeightByGroup, "all"), -5)
	same(t, "near", read(exe.WeightByGroup, "near"), -2, -8)
	same(t, "far", read(exe.WeightByGroup, "far"), 97, 193)
	same(t, "far by replica", read(exe.WeightByReplica, "far"), 97, 193, 97, 193)
	if drawn := read(exe.WeightByGroup, "drawn"); len(slices.Compact(drawn)) != 4 {
		t.Errorf("the groups drew %v", drawn)
	}
}

func TestInjectedErrorsCarryTheirClass(t *testing.T) {
	m := smallTransformer()
	exe := attached(t, m.training(adamw()))
	m.train(t, exe, options(t), 1)
	for _, c := range []struct {
		err  replica.Error
		kind fault.Kind
		text string
	}{
		{replica.Error{Class: replica.Plain}, fault.Plain, "injected"},
		{replica.Error{Class: replica.Recoverable, Action: replica.IPUReset}, fault.Recoverable, "IPU_RESET"},
		{replica.Error{Class: replica.Recoverable, Action: replica.LinkReset}, fault.Recoverable, "LINK_RESET"},
		{replica.Error{Class: replica.Recoverable, Action: replica.PartitionReset}, fault.Recoverable, "PARTITION_RESET"},
		{replica.Error{Class: replica.Recoverable, Action: replica.FullReset}, fault.Recoverable, "FULL_RESET"},
		{replica.Error{Class: replica.Unrecoverable}, fault.HostBroken, "out of use"},
	} {
		c.err.Type, c.err.Message = "test", "injected"
		exe.InjectError(1, &c.err)
		_, err := exe.Run(t.Context(), m.batches(1, 1))
		if failsWith(t, err, c.text); fault.KindOf(err) != c.kind {
			t.Errorf("%v is of kind %v, want %v", err, fault.KindOf(err), c.kind)
		}
		_, err = exe.Run(t.Context(), m.batches(1, 1))
		failsWith(t, err, "attached again")
		must.Do(t, exe.Detach())
		attach(t, exe)
	}
	if m.train(t, exe, options(t), 2); digest(exe) != m.trained(t) {
		t.Error("the faults changed the weights")
	}
}

func TestTheExecutableDescribesItselfAndItsLastCall(t *testing.T) {
	m := smallTransformer()
	exe := attached(t, m.training(adamw()), "target: bow, batches_per_step: 4, gradient_accumulation: 3")
	run(t, exe, m.batches(0, 6))
	if got := exe.Stats(); got.Cycles*2 != exe.EstimatedCycles() {
		t.Errorf("half a call gives %+v, and a whole one %d cycles", got, exe.EstimatedCycles())
	}
	stamps := exe.Timestamps()
	for _, s := range stamps {
		if s.InputAsked.IsZero() || s.InputComplete.Before(s.InputAsked) || s.OutputBegun.Before(s.InputComplete) || s.OutputComplete.Before(s.OutputBegun) {
			t.Errorf("out of order: %+v", s)
		}
	}
	if least, mean, most := exe.Latency(); len(stamps) != 6 || least <= 0 || mean < least || most < mean {
		t.Errorf("%d timestamps, with latencies %v, %v and %v", len(stamps), least, mean, most)
	}
	for _, name := range []string{"tokens", "wte", "logits", "logits/grad", "h1/gelu"} {
		if !slices.Contains(exe.TensorNames(), name) {
			t.Errorf("no tensor is named %s", name)
		}
	}
	same(t, "the tokens' shape", exe.Inputs()["tokens"].Shape, m.batch, m.context)
	if exe.HardwareVersion() != "bow" || !strings.Contains(exe.IR(), "# h1/gelu helpers_test.go:") || !strings.Contains(exe.Report(), "1.85 GHz") {
		t.Errorf("%s\n%s\n%s", exe.HardwareVersion(), exe.IR(), exe.Report())
	}
}
