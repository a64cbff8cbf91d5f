package ops

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// plainConv is the slow twin of the three kernels of a two-dimensional convolution.
func plainConv(a ir.Attrs, x, w, dy tensor) (y, dx, dw []float64) {
	y, dx, dw = make([]float64, len(dy.data)), make([]float64, len(x.data)), make([]float64, len(w.data))
	s, batch, outputs, inputs := a.Sliding, x.Shape[2], w.Shape[0], w.Shape[1]
	for at := range y {
		o, n, position := at%outputs, at/outputs%batch, at/outputs/batch
		for i := range inputs * s.Size[0] * s.Size[1] {
			top := position/dy.Shape[1]*s.Strides[0] - s.Before[0] + i/s.Size[1]%s.Size[0]*s.Dilations[0]
			left := position%dy.Shape[1]*s.Strides[1] - s.Before[1] + i%s.Size[1]*s.Dilations[1]
			if top < 0 || top >= x.Shape[0] || left < 0 || left >= x.Shape[1] {
				continue
			}
			from := ((top*x.Shape[1]+left)*batch+n)*x.Shape[3] + o/(outputs/a.Groups)*inputs + i/(s.Size[0]*s.Size[1])
			weight := o*w.Shape[1:].Len() + i
			y[at] += float64(x.data[from]) * float64(w.data[weight])
			dx[from] += float64(dy.data[at]) * float64(w.data[weight])
			dw[weight] += float64(dy.data[at]) * float64(x.data[from])
		}
	}
	return y, dx, dw
}

func TestConvolutionsMatchThePlainLoops(t *testing.T) {
	eachSet(t, func(t *testing.T, d device) {
		rng := rand.New(rand.NewPCG(1, 2))
		pick := func(choices ...int) int { return choices[rng.IntN(len(choices))] }
		two := func(choices ...int) []int { return []int{pick(choices...), pick(choices...)} }
		for range 120 {
			a := ir.Attrs{Groups: pick(1, 1, 2, 5), Sliding: ir.Sliding{
				Size: two(1, 2, 3, 3), Strides: two(1, 1, 2, 3), Dilations: two(1, 1, 2), Before: two(0, 1, 3), After: two(0, 1),
			}}
			image, batch, inputs, outputs := two(1, 2, 5, 7), pick(1, 3, 19), pick(1, 1, 3, 16, 37), pick(1, 1, 7, 16, 32, 48, 70)
			out, err := SlidingShape(a.Sliding, image)
			if err != nil {
				continue
			}
			random := func(shape ...int) tensor { return of(numbers(7, ir.Shape(shape).Len()+len(shape))[1:], shape...) }
			x, w := random(image[0], image[1], batch, a.Groups*inputs), random(a.Groups*outputs, inputs, a.Sliding.Size[0], a.Sliding.Size[1])
			dy := random(out[0], out[1], batch, a.Groups*outputs)
			check := func(kind ir.Kind, like tensor, want []float64, in ...tensor) {
				got := of(garbage(len(want)), like.Shape...)
				d.runWith(t, kind, a, tensors{got}, in...)
				for i, v := range want {
					if !(math.Abs(float64(got.data[i])-v) <= 2e-4+1e-5*math.Abs(v)) {
						t.Fatalf("%s of %v and %v with %+v: element %d is %g, want %g", kind, x.Shape, w.Shape, a.Sliding, i, got.data[i], v)
					}
				}
			}
			y, dx, dw := plainConv(a, x, w, dy)
			check(Conv, dy, y, x, w)
			check(convInputGrad, x, dx, dy, w)
			check(convWeightGrad, w, dw, x, dy)
		}
	})
}

func TestBatchNormMeasuresAChannelFarFromZero(t *testing.T) {
	const rows, channels = 3001, 3
	x, ones := numbers(1, rows*channels), of([]float32{1, 1, 1})
	mean, variance := make([]float64, channels), make([]float64, channels)
	for i := range x {
		x[i] += 1000
		mean[i%channels] += float64(x[i]) / rows
	}
	for i, v := range x {
		variance[i%channels] += math.Pow(float64(v)-mean[i%channels], 2) / (rows - 1)
	}
	eachSet(t, func(t *testing.T, d device) {
		statistics := garbage(3 * channels)
		d.runWith(t, BatchNorm, ir.Attrs{}, tensors{of(garbage(len(x))), of(statistics)}, of(x, rows, channels), ones, ones, ones, ones)
		mustBeClose(t, "the mean", statistics, mean)
		mustBeClose(t, "the variance", statistics[2*channels:], variance)
	})
}

// BenchmarkConv has layers of two ResNets on 32×32 images, with a micro batch of 32.
func BenchmarkConv(b *testing.B) {
	for _, layer := range [][2]int{{32, 16}, {16, 32}, {8, 64}, {4, 128}, {2, 256}, {1, 512}} {
		side, channels, ones := layer[0], layer[1], []int{1, 1}
		a := ir.Attrs{Groups: 1, Sliding: ir.Sliding{Size: []int{3, 3}, Strides: ones, Dilations: ones, Before: ones, After: ones}}
		x, w := of(numbers(1, side*side*32*channels), side, side, 32, channels), of(numbers(2, 9*channels*channels), channels, channels, 3, 3)
		for _, u := range []use{
			{Conv, a, [][]int{x.Shape}, tensors{x, w}},
			{convInputGrad, a, [][]int{x.Shape}, tensors{x, w}},
			{convWeightGrad, a, [][]int{w.Shape}, tensors{x, x}},
		} {
			b.Run(string(u.kind)+x.Shape.String(), func(b *testing.B) {
				run, _ := u.bind(newDevice(b, kernel.Best(), 1))
				for b.Loop() {
					must.Do(b, run())
				}
				b.ReportMetric(2*32*math.Pow(float64((3*side-2)*channels), 2)*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
			})
		}
	}
}
