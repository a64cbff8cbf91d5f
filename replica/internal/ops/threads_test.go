package ops

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// A use is an op with its operands, and the shapes of its results.
type use struct {
	kind  ir.Kind
	attrs ir.Attrs
	out   [][]int
	in    tensors
}

// bind returns the op's kernel, and the memory of all its results.
func (u use) bind(d device) (Kernel, []float32) {
	var out tensors
	n := 0
	for _, shape := range u.out {
		n += ir.Shape(shape).Len()
	}
	all := garbage(n)
	rest := all
	for _, shape := range u.out {
		out, rest = append(out, of(rest, shape...)), rest[ir.Shape(shape).Len():]
	}
	if u.attrs.HalfPartials {
		out[0].DType = ir.BFloat16
	}
	return d.bind(u.kind, u.attrs, out, u.in...), all
}

// threadedUses has every kind of threaded kernel, on activations of [batch, time, heads×dim].
func threadedUses(batch, time, heads, dim int) []use {
	tokens, width := batch*time, heads*dim
	data := numbers(1, 3*tokens*width+width*width)
	x, dy, gain := of(data, tokens, width), of(numbers(2, tokens*width), tokens, width), of(numbers(3, width))
	stats, weights, qkv := of(numbers(4, 2*tokens)), of(data, width, width), of(data, batch, time, 3*width)
	labels, same, none := ints(make([]int32, tokens)...), [][]int{{tokens, width}}, ir.Attrs{}
	image, heads4 := of(data, time, batch, heads, dim), of(data, batch, time, heads, dim)
	window := ir.Sliding{Size: []int{3, 1}, Strides: []int{1, 1}, Dilations: []int{1, 1}, Before: []int{1, 0}, After: []int{1, 0}}
	dense, depthwise := ir.Attrs{Sliding: window, Groups: 1}, ir.Attrs{Sliding: window, Groups: dim}
	masked := ir.Attrs{Factor: 0.1, Dropout: 0.1}
	return []use{
		{Conv, dense, [][]int{image.Shape}, tensors{image, of(data, dim, dim, 3, 1), of(data, dim)}},
		{convInputGrad, dense, [][]int{image.Shape}, tensors{image, of(data, dim, dim, 3, 1)}},
		{convWeightGrad, dense, [][]int{{dim, dim, 3, 1}}, tensors{image, image}},
		{Conv, depthwise, [][]int{image.Shape}, tensors{image, of(data, dim, 1, 3, 1)}},
		{convWeightGrad, depthwise, [][]int{{dim, 1, 3, 1}}, tensors{image, image}},
		{MaxPool, dense, [][]int{image.Shape}, tensors{image}},
		{maxPoolGrad, dense, [][]int{image.Shape}, tensors{image, image, image}},
		{averagePoolGrad, dense, [][]int{image.Shape}, tensors{image}},
		{BatchNorm, ir.Attrs{ReLU: true}, [][]int{{tokens, width}, {3, width}}, tensors{x, gain, gain, gain, gain}},
		{batchNormSums, none, [][]int{{width}, {width}}, tensors{x, gain, gain, of(data, 3, width), dy}},
		{Attention, masked, same, tensors{heads4, heads4, heads4, of(data, time)}},
		{attentionGrad, masked, [][]int{{tokens, width}, {tokens, width}, {tokens, width}}, tensors{dy, heads4, heads4, heads4}},
		{MatMul, ir.Attrs{TransB: true, ReLU: true}, same, tensors{x, weights, gain}},
		{MatMul, ir.Attrs{TransA: true, TransB: true}, [][]int{{width, tokens}}, tensors{weights, x}},
		{MatMul, ir.Attrs{HalfPartials: true}, same, tensors{x, weights, gain}},
		{MatMulAdd, ir.Attrs{TransB: true}, same, tensors{x, weights, gain, dy}},
		{MatMulMul, none, same, tensors{x, weights, dy}},
		{GELU, none, same, tensors{x}},
		{GELUWithSlope, none, [][]int{{tokens, width}, {tokens, width}}, tensors{x}},
		{Add, none, same, tensors{x, gain}},
		{Dropout, ir.Attrs{Factor: 0.5}, same, tensors{x}},
		{Softmax, none, same, tensors{x}},
		{softmaxGrad, none, same, tensors{dy, x}},
		{CrossEntropy, none, [][]int{{tokens}}, tensors{x, labels}},
		{crossEntropyGrad, none, same, tensors{of(data, tokens), x, labels}},
		{LayerNorm, ir.Attrs{Factor: 1e-5}, [][]int{{tokens, width}, {tokens, 2}}, tensors{x, gain, gain}},
		{layerNormGrad, none, same, tensors{dy, x, stats, gain}},
		{layerNormGainGrad, none, [][]int{{width}}, tensors{dy, x, stats}},
		{Sum, none, [][]int{{width}}, tensors{dy}},
		{Transpose, ir.Attrs{Axes: []int{1, 0}}, [][]int{{width, tokens}}, tensors{x}},
		{Concat, ir.Attrs{Axes: []int{1}}, [][]int{{tokens, 2 * width}}, tensors{x, dy}},
		{CausalAttention, ir.Attrs{Heads: heads}, same, tensors{qkv}},
		{causalAttentionGrad, ir.Attrs{Heads: heads}, [][]int{qkv.Shape}, tensors{dy, qkv}},
	}
}

func TestThreadsDoNotChangeTheBits(t *testing.T) {
	for _, set := range kernel.Available() {
		devices := []device{newDevice(t, set, 1), newDevice(t, set, 2), newDevice(t, set, 7)}
		for _, u := range threadedUses(3, 67, 5, 19) {
			var want []float32
			for _, d := range devices {
				run, got := u.bind(d)
				if must.Do(t, run()); want == nil {
					want = got
				}
				// An element that was not written is a NaN, and equals nothing.
				if !slices.Equal(got, want) {
					t.Errorf("%s differs with %d threads of %s", u.kind, d.Pool.Threads(), set)
				}
			}
		}
	}
}

func TestKernelsDoNotAllocate(t *testing.T) {
	d := newDevice(t, kernel.Best(), 1)
	for _, u := range threadedUses(3, 67, 5, 19) {
		run, _ := u.bind(d)
		if allocs := testing.AllocsPerRun(1, func() { _ = run() }); allocs != 0 {
			t.Errorf("%s allocates %v times", u.kind, allocs)
		}
	}
}

func TestAnOperatorWithoutAGradientRuleIsAnError(t *testing.T) {
	g := &ir.Graph{}
	w := g.NewValue("w", float32s(1))
	g.Variables = []ir.Variable{{Value: w, Role: ir.Weight}}
	site := ir.Site{Name: "same", Source: "model.go:7", In: []ir.ID{w, w}}
	g.Loss = g.Emit(ir.Op{Code: ir.Code{Kind: equalMask}, Site: site}, float32s(1))[0]
	if err := Differentiate(g); err == nil || !strings.Contains(err.Error(), "op same lies between a weight and the loss, and equal has no gradient") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkKernels uses the shapes of one replica of the GPT-2 benchmark.
func BenchmarkKernels(b *testing.B) {
	for _, u := range threadedUses(8, 128, 4, 64) {
		for threads := 1; threads <= 2; threads++ {
			b.Run(fmt.Sprintf("%s/threads=%d", u.kind, threads), func(b *testing.B) {
				run, _ := u.bind(newDevice(b, kernel.Best(), threads))
				for b.Loop() {
					must.Do(b, run())
				}
			})
		}
	}
}
