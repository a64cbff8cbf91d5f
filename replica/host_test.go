package replica_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica"
)

func callbackGraph() *replica.Graph {
	g := replica.NewGraph()
	x := g.Input("x", replica.Float32).Scale(2)
	g.Output("y", g.HostCallback("host", tensors{x}, replica.Spec{DType: replica.Float32})[0].Scale(10))
	return g
}

func TestAHostCallbackRunsInMidGraph(t *testing.T) {
	exe := attached(t, callbackGraph(), "batches_per_step: 2, replication_factor: 2")
	inputs := replica.Arrays{"x": floats(1, 2, 3, 4)}
	_, err := exe.Run(t.Context(), inputs)
	failsWith(t, err, `"host" is not registered`)

	var buffers [2][]*float32
	exe.RegisterCallback("host", func(_ context.Context, c *replica.Call) error {
		buffers[c.Replica] = append(buffers[c.Replica], &c.Inputs[0].Float32[0])
		c.Outputs[0].Float32[0] += c.Inputs[0].Float32[0] + float32(100*c.Step)
		return nil
	})
	same(t, "y", run(t, exe, inputs).Outputs["y"].Float32, 20, 40, 1060, 1080)
	if buffers[0][0] != buffers[0][1] || buffers[0][0] == buffers[1][0] {
		t.Error("each replica must have one persistent buffer")
	}
}

func TestAFailingCallbackChoosesTheClass(t *testing.T) {
	plain := errors.New("no such row")
	for cause, kind := range map[error]fault.Kind{
		plain: fault.Plain,
		&replica.Error{Message: "no such row", Class: replica.Unrecoverable}: fault.HostBroken,
	} {
		exe := attached(t, callbackGraph())
		exe.RegisterCallback("host", func(context.Context, *replica.Call) error { return cause })
		_, err := exe.Run(t.Context(), replica.Arrays{"x": floats(1)})
		if failsWith(t, err, "host_test.go:", "no such row"); !errors.Is(err, cause) || fault.KindOf(err) != kind {
			t.Errorf("%v is of kind %v, want %v", err, fault.KindOf(err), kind)
		}
	}
}

func TestOpTimeoutEndsAnOpThatHangs(t *testing.T) {
	g, release := replica.NewGraph(), make(chan struct{})
	defer close(release)
	g.Output("y", g.HostCallback("hang", nil, replica.Spec{DType: replica.Float32})[0])
	exe := attached(t, g, "op_timeout: 10ms")
	exe.RegisterCallback("hang", func(context.Context, *replica.Call) error {
		<-release
		return nil
	})
	_, err := exe.Run(t.Context(), nil)
	e := failsWith(t, err, "op host_callback", "op_timeout of 10ms")
	if e.Class != replica.Recoverable || e.Action != replica.IPUReset {
		t.Errorf("got %+v", e)
	}

	m := smallTransformer()
	_, err = attached(t, m.training(adamw()), "op_timeout: 1ns").Run(t.Context(), m.batches(0, 1))
	failsWith(t, err, "op_timeout of 1ns")
}

// Stage 1 cannot finish micro batch 0 until stage 0 has begun micro batch 1.
func TestPipelineStagesRunConcurrently(t *testing.T) {
	g := replica.NewGraph()
	x := g.Input("x", replica.Float32)
	for _, stage := range []string{"first", "second"} {
		g.Layer(stage)
		x = g.HostCallback(stage, tensors{x}, replica.Spec{DType: replica.Float32})[0]
	}
	g.Output("y", x)
	exe := attached(t, g, "pipeline: {stages: 2}, batches_per_step: 2, op_timeout: 1m")
	meeting := make(chan struct{})
	exe.RegisterCallback("first", func(_ context.Context, c *replica.Call) error {
		if c.Step == 1 {
			meeting <- struct{}{}
		}
		return nil
	})
	exe.RegisterCallback("second", func(_ context.Context, c *replica.Call) error {
		if c.Step == 0 {
			<-meeting
		}
		return nil
	})
	run(t, exe, replica.Arrays{"x": floats(1, 2)})
}

func TestGoCodeWithoutAGradientIsRefusedOnTheWayToTheLoss(t *testing.T) {
	scalar := replica.Spec{DType: replica.Float32}
	g := replica.NewGraph()
	g.Minimize(g.HostCallback("host", tensors{g.Weight("w", replica.Fill(1))}, scalar)[0], sgd(1))
	_, err := replica.Compile(g, replica.DefaultOptions())
	failsWith(t, err, "host_test.go:", "has no gradient")

	g = replica.NewGraph()
	op := productOp()
	op.Gradient = nil
	g.Minimize(g.Custom(op, tensors{g.Weight("w", replica.Fill(1)), g.Scalar(1)}, scalar)[0], sgd(1))
	_, err = replica.Compile(g, replica.DefaultOptions())
	failsWith(t, err, "host_test.go:", "has no Gradient")
}

func times(factor float32) replica.CustomOp {
	return replica.CustomOp{Name: "times", Forward: func(_ context.Context, c *replica.Call) error {
		c.Outputs[0].Float32[0] = factor * c.Inputs[0].Float32[0]
		return nil
	}}
}

func TestCustomOpsOfOneNameStayApart(t *testing.T) {
	cache, file := "executable_cache_dir: "+t.TempDir(), filepath.Join(t.TempDir(), "times.popexe")
	compile := func(customs ...replica.CustomOp) *replica.Executable {
		g := replica.NewGraph()
		x := g.Scalar(1)
		for _, op := range customs {
			x = g.Custom(op, tensors{x}, replica.Spec{DType: replica.Float32})[0]
		}
		g.Output("y", x)
		return attached(t, g, cache)
	}
	check := func(exe *replica.Executable, want float32) {
		t.Helper()
		same(t, "y", run(t, exe, nil).Outputs["y"].Float32, want)
	}
	twice, thrice, fiveTimes := times(2), times(3), times(5)
	check(compile(twice, twice, twice), 8)
	check(compile(twice, thrice, twice), 12)
	fromCache := compile(fiveTimes, twice, fiveTimes)
	if check(fromCache, 50); !fromCache.Cached() {
		t.Error("the third graph was compiled anew")
	}

	must.Do(t, fromCache.Save(file, nil))
	loaded, err := replica.Load(file)
	must.Do(t, err)
	loaded.RegisterCustomOp(thrice)
	_, err = attach(t, loaded).Run(t.Context(), nil)
	failsWith(t, err, `"times#2" is not registered`)
	loaded.RegisterCustomOp(fiveTimes)
	check(loaded, 45)
}

func dumped(t *testing.T, path string) (names []string, file *safetensors.File) {
	t.Helper()
	file, err := safetensors.Open(path)
	must.Do(t, err)
	t.Cleanup(func() { file.Close() })
	for _, entry := range file.Tensors {
		names = append(names, entry.Name)
	}
	return names, file
}

func TestDumpWritesTheChosenStepsAndOps(t *testing.T) {
	for mode, want := range map[string][]string{
		"input":  {"micro-0/double/input-0"},
		"output": {"micro-0/double/output-0"},
		"all":    {"micro-0/double/input-0", "micro-0/double/output-0"},
	} {
		g, dir := replica.NewGraph(), t.TempDir()
		g.Output("y", g.Input("x", replica.Float32).Scale(2).Named("double").Exp())
		exe := attached(t, g, "batches_per_step: 6, dump: {steps: 0|3-4, ops: [double], mode: "+mode+", path: '"+dir+"'}")
		run(t, exe, replica.Arrays{"x": floats(0, 1, 2, 3, 4, 5)})
		steps, err := filepath.Glob(filepath.Join(dir, "*"))
		must.Do(t, err)
		same(t, "the folders", steps, dir+"/step-0", dir+"/step-3", dir+"/step-4")
		names, file := dumped(t, dir+"/step-3/replica-0.safetensors")
		same(t, mode, names, want...)
		if mode == "output" {
			tensor, err := file.Read(want[0])
			must.Do(t, err)
			same(t, "the tensor", safetensors.View[float32](tensor.Data), 6)
		}
	}
}

func TestADumpReadsTheSameHoweverTheGraphIsCompiled(t *testing.T) {
	m := smallTransformer()
	dump := func(settings string) ([]string, *safetensors.File) {
		dir := t.TempDir()
		run(t, attached(t, m.training(adamw()), "gradient_accumulation: 3, dump: {mode: all, path: '"+dir+"'}", settings), m.batches(0, 3))
		return dumped(t, dir+"/step-0/replica-0.safetensors")
	}
	names, plain := dump("")
	otherNames, other := dump("pipeline: {stages: 2}, recomputation: standard, patterns: all")
	same(t, "the names", otherNames, names...)
	for _, name := range names {
		a, errA := plain.Read(name)
		b, errB := other.Read(name)
		if must.Do(t, errors.Join(errA, errB)); !slices.Equal(a.Data, b.Data) {
			t.Fatalf("%s differs", name)
		}
	}
}

// The test stops its process, so it runs in one of its own.
func TestTimeUnderCtrlZIsNoTimeout(t *testing.T) {
	const inside = "POLAUNCH_TEST_STOPPED"
	if os.Getenv(inside) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inside+"=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	exe := attached(t, callbackGraph(), "op_timeout: 2s")
	exe.RegisterCallback("host", func(ctx context.Context, _ *replica.Call) error {
		return exec.CommandContext(ctx, "sh", "-c", "kill -STOP $PPID; sleep 2.2; kill -CONT $PPID").Run()
	})
	must.Get(exe.Run(t.Context(), replica.Arrays{"x": floats(1)}))
}
