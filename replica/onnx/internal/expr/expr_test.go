package expr

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
)

// randomProgram applies a seed's operations to x. The result starts with x's first axis, whatever has become of its meaning.
func randomProgram(seed uint64, x *Value) *Value {
	rng, b, values := rand.New(rand.NewPCG(seed, 0)), x.b, []*Value{x}
	numbers := func(shape ...int) *Value {
		return b.Constant(Float, shape, func(int) float64 { return rng.NormFloat64() })
	}
	for range 9 {
		v := values[len(values)-1-rng.IntN(min(len(values), 2))]
		axis := rng.IntN(v.Rank())
		extent, other := v.Shape[axis], rng.IntN(v.Rank())
		switch choice := rng.IntN(14); {
		case choice < 3:
			v = v.Transpose(rng.Perm(v.Rank())...)
		case choice == 3 && axis > 0:
			v = v.Reshape(slices.Replace(slices.Clone(v.Shape), axis-1, axis+1, v.Shape[axis-1]*extent)...)
		case choice == 4 && extent%2 == 0:
			v = v.Reshape(slices.Replace(slices.Clone(v.Shape), axis, axis+1, 2, extent/2)...)
		case choice == 5:
			v = v.Slice(axis, extent-1, (extent+1)/2, -1-rng.IntN(2)).Slice(axis, 0, (extent+3)/4, 1)
		case choice == 6:
			v = Concat(axis, numbers(with(v.Shape, axis, 1)...), v, v.Tanh())
		case choice == 7:
			v = v.Gather(axis, b.Constant(Int, []int{2, 2}[:rng.IntN(3)], func(int) float64 { return float64(rng.IntN(extent)) }), NoPadding)
		case choice == 8: // indexes that depend on the input, into a table that does or does not
			table := []*Value{v, numbers(3, 2)}[rng.IntN(2)]
			v = table.Gather(-1, v.Slice(axis, 0, 1, 1).Sum(Count(v.Rank())[1:]...).Less(v.Like(0.123)).Cast(Int).Times(float64(table.Dim(-1)-1)), NoPadding)
		case choice == 9:
			v = v.Sub(v.Mean(axis)).Mul(v.Max(other))
		case choice == 10:
			v = v.Add(numbers(with(v.Shape, axis, 1)[other:]...)).CumSum(other)
		case choice == 11:
			v = v.Unsqueeze(axis).Expand(with(ones(v.Rank()+1), axis, 2))
		case choice == 12:
			v = v.MatMul(numbers(v.Dim(-1), 3))
		case choice == 13 && v.Rank() > 1:
			v = v.MatMul(v.Swap(-1, -2)).Tanh()
		}
		if v.Rank() > 0 && v.Rank() < 7 && v.Len() < 600 {
			values = append(values, v)
		}
	}
	last := values[len(values)-1]
	return last.Reshape(last.Len()).Expand([]int{x.Shape[0], 1})
}

// Folding is the slow twin of emitting: it keeps every tensor in ONNX's order, and sees one of the file's batches at a time.
func TestTheDeviceAgreesWithFoldingInAnyLayout(t *testing.T) {
	const each = 3 * 4 * 2
	for seed := range uint64(600) {
		rng := rand.New(rand.NewPCG(seed, 1))
		batch, samples := 1+rng.IntN(2), 1+rng.IntN(5)
		data := make([]float32, samples*each)
		for i := range data {
			data[i] = float32(rng.NormFloat64())
		}
		g, b := replica.NewGraph(), &Builder{}
		g.Output("y", b.Emit(g, randomProgram(seed, b.Input(g.Input("x", replica.Float32, samples, 3, 4, 2), Float, batch)))[0])
		exe, err := replica.Compile(g, replica.DefaultOptions())
		must.Do(t, err)
		must.Do(t, exe.Attach(t.Context(), replica.Device{Threads: 1}))
		results, err := exe.Run(t.Context(), replica.Arrays{"x": {Float32: data}})
		must.Do(t, err)

		var want []float64
		filled := append(data, data[:each]...)
		for first := 0; first < samples; first += batch {
			x := (&Builder{}).Constant(Float, []int{batch, 3, 4, 2}, func(i int) float64 { return float64(filled[first*each+i]) })
			want = append(want, randomProgram(seed, x).Numbers()...)
		}
		for i, got := range results.Outputs["y"].Float32 {
			if !(math.Abs(float64(got)-want[i]) <= 1e-3*(1+math.Abs(want[i]))) {
				t.Fatalf("seed %d: element %d is %v, want %v\n%s", seed, i, got, want[i], exe.IR())
			}
		}
		exe.Close()
	}
}

func TestAMaskDoesNotGrowWithTheBatch(t *testing.T) {
	b := &Builder{}
	triangle := b.Constant(Bool, []int{512, 512}, func(i int) float64 { return Truth(i%512 <= i/512) })
	mask := triangle.Expand([]int{4096, 1, 512, 512}).Where(b.Number(Float, 0), b.Number(Float, math.Inf(-1)))
	if !isCausal(mask, 512, 512) || b.folded > 10*512*512 {
		t.Errorf("%v took %d elements, and is stored as %v", mask, b.folded, mask.stored)
	}
}
