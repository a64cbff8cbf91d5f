package ops

import (
	"math"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

func softmax64(x []float64) []float64 {
	y, top := make([]float64, len(x)), slices.Max(x)
	var sum float64
	for i, v := range x {
		y[i] = math.Exp(v - top)
		sum += y[i]
	}
	for i := range y {
		y[i] /= sum
	}
	return y
}

func byRows(cols int, f func(row []float64) []float64) func([]float64) []float64 {
	return func(x []float64) (y []float64) {
		for row := range slices.Chunk(x, cols) {
			y = append(y, f(row)...)
		}
		return y
	}
}

func TestSoftmax(t *testing.T) {
	const rows, cols = 3, 37
	x, dy, want := numbers(1, rows*cols), numbers(2, rows*cols), byRows(cols, softmax64)
	x[5], x[6] = 1000, 999
	eachSet(t, func(t *testing.T, d device) {
		y, dx := slices.Clone(x), slices.Clone(dy)
		d.run(t, Softmax, of(y, rows, cols), of(y, rows, cols))
		d.run(t, softmaxGrad, of(dx, rows, cols), of(dx, rows, cols), of(y, rows, cols))
		mustBeClose(t, "y", y, want(wide(x)))
		mustBeClose(t, "dx", dx, gradient(want, x, dy))
	})
}

func TestCrossEntropy(t *testing.T) {
	const classes = 21
	labels := []int32{0, 20, 7}
	x := numbers(1, len(labels)*classes)
	x[3] = 200 // the label's probability underflows in float32
	want := func(x []float64) (losses []float64) {
		for i, label := range labels {
			losses = append(losses, -math.Log(softmax64(x[i*classes:][:classes])[label]))
		}
		return losses
	}
	eachSet(t, func(t *testing.T, d device) {
		losses, dx := garbage(len(labels)), slices.Clone(x)
		d.run(t, CrossEntropy, of(losses), of(x, 3, classes), ints(labels...))
		d.run(t, crossEntropyGrad, of(dx, 3, classes), of([]float32{0.5, 0.5, 0.5}), of(dx, 3, classes), ints(labels...))
		mustBeClose(t, "losses", losses, want(wide(x)))
		mustBeClose(t, "dx", dx, gradient(want, x, []float32{0.5, 0.5, 0.5}))

		for _, bad := range []float64{math.NaN(), math.Inf(1)} {
			dx[9] = float32(bad)
			if d.run(t, CrossEntropy, of(losses), of(dx, 3, classes), ints(labels...)); d.Pool.Finite(losses) {
				t.Errorf("a logit of %g gives a loss of %g", bad, losses[0])
			}
		}
	})
}

func TestBinaryCrossEntropy(t *testing.T) {
	x, targets := []float32{-300, -2, 0, 0.5, 300}, []float32{1, 0, 1, 0.25, 1}
	want := func(x []float64) (losses []float64) {
		for i, target := range wide(targets) {
			p := softmax64([]float64{x[i], 0})
			losses = append(losses, -target*math.Log(p[0])-(1-target)*math.Log(p[1]))
		}
		return losses
	}
	d, losses, dx := newDevice(t, kernel.Best(), 1), garbage(5), garbage(5)
	d.run(t, LogisticLoss, of(losses), of(x), of(targets))
	d.run(t, logisticLossGrad, of(dx), of([]float32{1, 1, 1, 1, 1}), of(x), of(targets))
	mustBeClose(t, "losses", losses, want(wide(x)))
	mustBeClose(t, "dx", dx, gradient(want, x, []float32{1, 1, 1, 1, 1}))
}

func layerNorm64(x, gain, bias []float64) []float64 {
	return byRows(len(gain), func(row []float64) (y []float64) {
		var mean, variance float64
		for _, v := range row {
			mean += v / float64(len(row))
		}
		for _, v := range row {
			variance += (v - mean) * (v - mean) / float64(len(row))
		}
		for j, v := range row {
			y = append(y, (v-mean)/math.Sqrt(variance+1e-3)*gain[j]+bias[j])
		}
		return y
	})(x)
}

func TestLayerNorm(t *testing.T) {
	const rows, cols = 4, 37
	x, dy, gain, bias := numbers(1, rows*cols), numbers(2, rows*cols), numbers(3, cols), numbers(4, cols)
	eachSet(t, func(t *testing.T, d device) {
		y, stats, dx := slices.Clone(x), garbage(2*rows), slices.Clone(dy)
		dgain, dbias := garbage(cols), garbage(cols)
		d.runWith(t, LayerNorm, ir.Attrs{Factor: 1e-3}, tensors{of(y, rows, cols), of(stats)}, of(y, rows, cols), of(gain), of(bias))
		d.run(t, layerNormGrad, of(dx, rows, cols), of(dx, rows, cols), of(x), of(stats), of(gain))
		d.run(t, layerNormGainGrad, of(dgain), of(dy), of(x), of(stats))
		d.run(t, Sum, of(dbias), of(dy, rows, cols))
		mustBeClose(t, "y", y, layerNorm64(wide(x), wide(gain), wide(bias)))
		mustBeClose(t, "dx", dx, gradient(func(v []float64) []float64 { return layerNorm64(v, wide(gain), wide(bias)) }, x, dy))
		mustBeClose(t, "dgain", dgain, gradient(func(v []float64) []float64 { return layerNorm64(wide(x), v, wide(bias)) }, gain, dy))
		mustBeClose(t, "dbias", dbias, gradient(func(v []float64) []float64 { return layerNorm64(wide(x), wide(gain), v) }, bias, dy))
	})
}

// both runs the op and its gradient.
func (a attentionSizes) both(t *testing.T, d device, y, dqkv, dy, qkv []float32) {
	width, attrs := a.heads*a.dim, ir.Attrs{Heads: a.heads}
	d.runWith(t, CausalAttention, attrs, tensors{of(y, a.batch, a.time, width)}, of(qkv, a.batch, a.time, 3*width))
	d.runWith(t, causalAttentionGrad, attrs, tensors{of(dqkv)}, of(dy), of(qkv, a.batch, a.time, 3*width))
}

func (a attentionSizes) reference(qkv []float64) []float64 {
	width := a.heads * a.dim
	y := make([]float64, a.batch*a.time*width)
	for token := range a.batch * a.time {
		first := token - token%a.time
		for head := 0; head < width; head += a.dim {
			scores := make([]float64, token-first+1)
			for j := range scores {
				for d := head; d < head+a.dim; d++ {
					scores[j] += qkv[3*token*width+d] * qkv[(3*(first+j)+1)*width+d] / math.Sqrt(float64(a.dim))
				}
			}
			for j, weight := range softmax64(scores) {
				for d := head; d < head+a.dim; d++ {
					y[token*width+d] += weight * qkv[(3*(first+j)+2)*width+d]
				}
			}
		}
	}
	return y
}

func TestAttention(t *testing.T) {
	for _, size := range [][4]int{{1, 1, 1, 1}, {2, 5, 3, 2}, {1, 9, 1, 16}, {1, queryBlock + 3, 1, 2}} {
		a := attentionSizes{batch: size[0], time: size[1], heads: size[2], dim: size[3]}
		n := a.batch * a.time * a.heads * a.dim
		qkv, dy := numbers(1, 3*n), numbers(2, n)
		wantY, wantGradient := a.reference(wide(qkv)), gradient(a.reference, qkv, dy)
		eachSet(t, func(t *testing.T, d device) {
			y, dqkv := garbage(n), garbage(3*n)
			a.both(t, d, y, dqkv, dy, qkv)
			mustBeClose(t, "y", y, wantY)
			mustBeClose(t, "dqkv", dqkv, wantGradient)
		})
	}
}

func TestLongAttention(t *testing.T) {
	a := attentionSizes{batch: 1, time: 3*queryBlock + 5, heads: 2, dim: 24}
	n := a.time * a.heads * a.dim
	qkv, dy, direction := numbers(1, 3*n), numbers(2, n), wide(numbers(3, 3*n))
	// Differences for every element would be slow, so check the slope in one direction.
	slope := gradient(func(step []float64) []float64 {
		moved := wide(qkv)
		for i := range moved {
			moved[i] += step[0] * direction[i]
		}
		return a.reference(moved)
	}, []float32{0}, dy)[0]
	eachSet(t, func(t *testing.T, d device) {
		y, dqkv := garbage(n), garbage(3*n)
		a.both(t, d, y, dqkv, dy, qkv)
		mustBeClose(t, "y", y, a.reference(wide(qkv)))
		var got float64
		for i, v := range wide(dqkv) {
			got += v * direction[i]
		}
		if !(math.Abs(got-slope) < 1e-4) {
			t.Errorf("slope %g, want %g", got, slope)
		}
	})
}

func TestColumnSumsOfManyRows(t *testing.T) {
	const rows = 2*rowRun + 1
	sums := garbage(3)
	newDevice(t, kernel.Best(), 1).run(t, Sum, of(sums), of(slices.Repeat([]float32{1, 2, -3}, rows), rows, 3))
	mustBeClose(t, "sums", sums, []float64{rows, 2 * rows, -3 * rows})
}

func TestGather(t *testing.T) {
	d, y, table := newDevice(t, kernel.Best(), 1), garbage(6), []float32{1, 2, 3, 4, 5, 6}
	d.run(t, Gather, of(y, 3, 2), of(table, 3, 2), ints(2, 0, 2))
	mustBeClose(t, "y", y, []float64{5, 6, 1, 2, 5, 6})
	d.run(t, gatherGrad, of(table, 3, 2), of(y, 3, 2), ints(2, 0, 2))
	mustBeClose(t, "table", table, []float64{1, 2, 0, 0, 10, 12})
}

func TestBroadcastOperandsOfAnyRunLength(t *testing.T) {
	d := newDevice(t, kernel.Best(), 3)
	for _, n := range []int{2, 31, 33, broadcastBlock + 5} {
		const m = 700
		column, line, y := numbers(1, m), numbers(2, n), garbage(m*n)
		d.run(t, Sub, of(y, m, n), of(column, m, 1), of(line))
		for i, v := range y {
			if v != column[i/n]-line[i%n] {
				t.Fatalf("rows of %d: element %d is %g", n, i, v)
			}
		}
	}
}

func TestHalfPartialsLoseSmallTerms(t *testing.T) {
	// Each later block adds 1/2 to 2048, where float16 counts in twos.
	const depth = 5 * partialsBlock
	a := slices.Repeat([]float32{0.5 / partialsBlock}, depth)
	a[0] += 2047.5
	c := tensor{ir.Type{DType: ir.Float16, Shape: ir.Shape{1, 1}}, garbage(1)}
	in := tensors{of(a, 1, depth), of(slices.Repeat([]float32{1}, depth), depth, 1), of([]float32{0.25})}
	eachSet(t, func(t *testing.T, d device) {
		d.run(t, MatMul, c, in...)
		mustBeClose(t, "float partials", c.data, []float64{2050.25})
		d.runWith(t, MatMul, ir.Attrs{HalfPartials: true}, tensors{c}, in...)
		mustBeClose(t, "half partials", c.data, []float64{2048.25})
	})
}

type attentionSizes struct{ batch, time, heads, dim int }
