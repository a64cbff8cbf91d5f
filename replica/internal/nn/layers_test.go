package nn

import (
	"math"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/kernel"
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
	eachSet(t, func(t *testing.T, e *Engine) {
		y, dx := slices.Clone(x), slices.Clone(dy)
		e.Softmax(y, y, cols)
		e.SoftmaxGrad(dx, dx, y, cols)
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
	eachSet(t, func(t *testing.T, e *Engine) {
		losses, dx := garbage(len(labels)), slices.Clone(x)
		e.CrossEntropy(losses, x, labels)
		e.CrossEntropyGrad(dx, dx, labels, 0.5)
		mustBeClose(t, "losses", losses, want(wide(x)))
		mustBeClose(t, "dx", dx, gradient(want, x, []float32{0.5, 0.5, 0.5}))

		for _, bad := range []float64{math.NaN(), math.Inf(1)} {
			dx[9] = float32(bad)
			if e.CrossEntropy(losses, dx, labels); e.Set().Finite(losses) {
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
	e, losses, dx := newEngine(t, kernel.Best(), 1), garbage(5), garbage(5)
	e.BinaryCrossEntropy(losses, x, targets)
	e.BinaryCrossEntropyGrad(dx, x, targets)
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
	eachSet(t, func(t *testing.T, e *Engine) {
		y, stats, dx := slices.Clone(x), garbage(2*rows), slices.Clone(dy)
		dgain, dbias := make([]float32, cols), make([]float32, cols)
		e.LayerNorm(y, stats, y, gain, bias, 1e-3)
		e.LayerNormGrad(dx, dx, x, stats, gain)
		e.AddLayerNormGainGrad(dgain, dy, x, stats)
		e.AddColumnSums(dbias, dy)
		mustBeClose(t, "y", y, layerNorm64(wide(x), wide(gain), wide(bias)))
		mustBeClose(t, "dx", dx, gradient(func(v []float64) []float64 { return layerNorm64(v, wide(gain), wide(bias)) }, x, dy))
		mustBeClose(t, "dgain", dgain, gradient(func(v []float64) []float64 { return layerNorm64(wide(x), v, wide(bias)) }, gain, dy))
		mustBeClose(t, "dbias", dbias, gradient(func(v []float64) []float64 { return layerNorm64(wide(x), wide(gain), v) }, bias, dy))
	})
}

func (a Attention) reference(qkv []float64) []float64 {
	width := a.Heads * a.Dim
	y := make([]float64, a.Batch*a.Time*width)
	for token := range a.Batch * a.Time {
		first := token - token%a.Time
		for head := 0; head < width; head += a.Dim {
			scores := make([]float64, token-first+1)
			for j := range scores {
				for d := head; d < head+a.Dim; d++ {
					scores[j] += qkv[3*token*width+d] * qkv[(3*(first+j)+1)*width+d] / math.Sqrt(float64(a.Dim))
				}
			}
			for j, weight := range softmax64(scores) {
				for d := head; d < head+a.Dim; d++ {
					y[token*width+d] += weight * qkv[(3*(first+j)+2)*width+d]
				}
			}
		}
	}
	return y
}

func TestAttention(t *testing.T) {
	for _, a := range []Attention{{1, 1, 1, 1}, {2, 5, 3, 2}, {1, 9, 1, 16}, {1, queryBlock + 3, 1, 2}} {
		n := a.Batch * a.Time * a.Heads * a.Dim
		qkv, dy := numbers(1, 3*n), numbers(2, n)
		wantY, wantGradient := a.reference(wide(qkv)), gradient(a.reference, qkv, dy)
		eachSet(t, func(t *testing.T, e *Engine) {
			y, dqkv := garbage(n), garbage(3*n)
			e.Attention(y, qkv, a)
			e.AttentionGrad(dqkv, dy, qkv, a)
			mustBeClose(t, "y", y, wantY)
			mustBeClose(t, "dqkv", dqkv, wantGradient)
		})
	}
}

func TestLongAttention(t *testing.T) {
	a := Attention{1, 3*queryBlock + 5, 2, 24}
	n := a.Time * a.Heads * a.Dim
	qkv, dy, direction := numbers(1, 3*n), numbers(2, n), wide(numbers(3, 3*n))
	// Differences for every element would be slow, so check the slope in one direction.
	slope := gradient(func(step []float64) []float64 {
		moved := wide(qkv)
		for i := range moved {
			moved[i] += step[0] * direction[i]
		}
		return a.reference(moved)
	}, []float32{0}, dy)[0]
	eachSet(t, func(t *testing.T, e *Engine) {
		y, dqkv := garbage(n), garbage(3*n)
		e.Attention(y, qkv, a)
		e.AttentionGrad(dqkv, dy, qkv, a)
		mustBeClose(t, "y", y, a.reference(wide(qkv)))
		var got float64
		for i, d := range wide(dqkv) {
			got += d * direction[i]
		}
		if !(math.Abs(got-slope) < 1e-4) {
			t.Errorf("slope %g, want %g", got, slope)
		}
	})
}

func TestColumnSumsOfManyRows(t *testing.T) {
	const rows = 2*rowRun + 1
	sums := []float32{1, 0, 0}
	newEngine(t, kernel.Best(), 1).AddColumnSums(sums, slices.Repeat([]float32{1, 2, -3}, rows))
	mustBeClose(t, "sums", sums, []float64{rows + 1, 2 * rows, -3 * rows})
}

func TestGather(t *testing.T) {
	e, indexes, y := newEngine(t, kernel.Best(), 1), []int32{2, 0, 2}, garbage(6)
	table := []float32{1, 2, 3, 4, 5, 6}
	e.Gather(y, table, indexes)
	mustBeClose(t, "y", y, []float64{5, 6, 1, 2, 5, 6})
	e.AddGatherGrad(table, y, indexes)
	mustBeClose(t, "table", table, []float64{2, 4, 3, 4, 15, 18})
	if got := []int{FirstOutside(indexes, 3), FirstOutside(indexes, 2), FirstOutside([]int32{0, -1}, 2)}; !slices.Equal(got, []int{-1, 0, 1}) {
		t.Errorf("FirstOutside gives %v", got)
	}
}

func TestBinaryRepeatsAShortOperand(t *testing.T) {
	y := []float32{1, 2, 3, 4, 5, 6}
	newEngine(t, kernel.Best(), 1).Binary(kernel.Set.Sub, y, y, []float32{1, 2})
	mustBeClose(t, "y", y, []float64{0, 0, 2, 2, 4, 4})
}

func TestHalfPartialsLoseSmallTerms(t *testing.T) {
	// Each later block adds 1/2 to 2048, where float16 counts in twos.
	const depth = 5 * PartialsBlock
	a := slices.Repeat([]float32{0.5 / PartialsBlock}, depth)
	a[0] += 2047.5
	p := kernel.Product{
		C: kernel.Dense(garbage(1), 1, 1), A: kernel.Dense(a, 1, depth),
		B: kernel.Dense(slices.Repeat([]float32{1}, depth), depth, 1), Bias: []float32{0.25},
	}
	eachSet(t, func(t *testing.T, e *Engine) {
		e.MatMul(p, kernel.Rounding{})
		mustBeClose(t, "float partials", p.C.Data, []float64{2050.25})
		e.MatMul(p, kernel.Rounding{Format: kernel.Float16})
		mustBeClose(t, "half partials", p.C.Data, []float64{2048.25})
	})
}
