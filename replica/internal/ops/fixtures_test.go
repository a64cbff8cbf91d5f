package ops

import (
	"math"
	"testing"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/threadpool"
)

// device runs single ops, outside any program.
type device struct{ *IPU }

// noAccumulators is the machine of ops that need none.
type noAccumulators struct{ Machine }

func (noAccumulators) Accumulator(*ir.Op) (carried, streamed bool) { return false, false }

func newDevice(t testing.TB, set kernel.Set, threads int) device {
	world, err := collective.Local(1)
	must.Do(t, err)
	d := device{&IPU{Machine: noAccumulators{}, Pool: threadpool.New(set, threads), Replicas: world.Group(0)}}
	t.Cleanup(func() {
		d.Pool.Close()
		world.Close()
	})
	return d
}

func eachSet(t *testing.T, test func(t *testing.T, d device)) {
	t.Helper()
	for _, set := range kernel.Available() {
		t.Run(set.String(), func(t *testing.T) { test(t, newDevice(t, set, 2)) })
	}
}

type tensor struct {
	ir.Type
	data []float32
}

// of views the start of data as a tensor, by default as a vector of all of it.
func of(data []float32, shape ...int) tensor {
	if shape == nil {
		shape = []int{len(data)}
	}
	return tensor{float32s(shape...), data[:ir.Shape(shape).Len()]}
}

func ints(data ...int32) tensor {
	return tensor{ir.Type{DType: ir.Int32, Shape: ir.Shape{len(data)}}, Floats(data)}
}

type tensors = []tensor

func (d device) bind(kind ir.Kind, attrs ir.Attrs, out tensors, in ...tensor) Kernel {
	g := &ir.Graph{}
	x := &Exec{Op: Op{&ir.Op{Code: ir.Code{Kind: kind, Attrs: attrs}}, g}, IPU: d.IPU}
	for _, t := range in {
		x.In, x.Src = append(x.In, g.NewValue("", t.Type)), append(x.Src, t.data)
	}
	for _, t := range out {
		x.Out, x.Dst = append(x.Out, g.NewValue("", t.Type)), append(x.Dst, t.data)
	}
	return Of(kind).Kernel(x)
}

func (d device) runWith(t testing.TB, kind ir.Kind, attrs ir.Attrs, out tensors, in ...tensor) {
	t.Helper()
	must.Do(t, d.bind(kind, attrs, out, in...)())
}

func (d device) run(t testing.TB, kind ir.Kind, out tensor, in ...tensor) {
	t.Helper()
	d.runWith(t, kind, ir.Attrs{}, tensors{out}, in...)
}

func numbers(seed random.Stream, n int) []float32 {
	x := make([]float32, n)
	seed.FillUniform(x, 0, -2, 2)
	return x
}

// garbage is an output that a routine must overwrite.
func garbage(n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(math.NaN())
	}
	return x
}

func wide(x []float32) []float64 {
	y := make([]float64, len(x))
	for i, v := range x {
		y[i] = float64(v)
	}
	return y
}

func mustBeClose(t *testing.T, what string, got []float32, want []float64) {
	t.Helper()
	for i, w := range want {
		if !(math.Abs(float64(got[i])-w) <= 3e-6*(1+math.Abs(w))) {
			t.Fatalf("%s[%d] is %.8g, want %.8g", what, i, got[i], w)
		}
	}
}

// gradient differentiates Σ dy*f(x) by central differences in float64.
func gradient(f func(x []float64) []float64, at, dy []float32) []float64 {
	const h = 1e-5
	x, dx := wide(at), make([]float64, len(at))
	for i, v := range x {
		x[i] = v + h
		above := f(x)
		x[i] = v - h
		for j, below := range f(x) {
			dx[i] += float64(dy[j]) * (above[j] - below) / (2 * h)
		}
		x[i] = v
	}
	return dx
}
