package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// BatchNorm normalises each channel of the last axis over all other axes, with the epsilon Factor, and may end in a ReLU.
// Its statistics are three rows: the mean, the inverse of the deviation, and the unbiased variance.
const (
	BatchNorm     ir.Kind = "batch_norm"      // x, gain, bias, running mean, running variance → y, statistics
	batchNormSums ir.Kind = "batch_norm_sums" // x, gain, bias, statistics, dy → the gradients of gain and bias
	batchNormGrad ir.Kind = "batch_norm_grad" // those operands, and those results
	// TrackStatistics moves two frozen variables towards a batch norm's statistics, by the share Factor.
	// It is an op of its own so that recomputation does not repeat it. The machine averages them over the replicas.
	TrackStatistics ir.Kind = "track_statistics" // statistics, running mean, running variance
)

func init() {
	define(BatchNorm, Def{
		Shape: func(s *Signature) error {
			channels := s.in(0).Shape.Last()
			for i := 1; i < len(s.In); i++ {
				if !slices.Equal(s.in(i).Shape, ir.Shape{channels}) {
					return fmt.Errorf("batch norm: %s has shape %v, and there are %d channels", s.Graph.Values[s.In[i]].Name, s.in(i).Shape, channels)
				}
			}
			if !(s.Factor >= 0 && s.Factor <= math.MaxFloat32) {
				return fmt.Errorf("batch norm: epsilon is %v", s.Factor)
			}
			return s.returns(s.in(0), float32s(3, channels))
		},
		Kernel: batchNorm,
		Gradient: func(b *Backward, dy ir.ID) {
			in, sum := []ir.ID{b.In[0], b.In[1], b.In[2], b.Out[1], dy}, float32s(b.in(1).Shape...)
			sums := b.emitAll(batchNormSums, b.Attrs, []ir.Type{sum, sum}, in...)
			b.give(b.In[1], sums[0])
			b.give(b.In[2], sums[1])
			b.giveOp(batchNormGrad, slices.Concat(in, sums)...)
		},
		Inference: func(op *ir.Op) { op.Running = true },
		InPlace:   []int{0}, Traits: Statistics,
	})
	define(batchNormSums, Def{Kernel: batchNormSumsKernel})
	define(batchNormGrad, Def{Kernel: batchNormGradKernel, InPlace: []int{4}})
	define(TrackStatistics, Def{
		Shape: func(s *Signature) error {
			for _, v := range s.In[1:] {
				if !slices.ContainsFunc(s.Graph.Variables, func(w ir.Variable) bool { return w.Value == v && w.Role == ir.Frozen }) {
					return fmt.Errorf("batch norm: the running statistic %s must be a frozen weight", s.Graph.Values[v].Name)
				}
			}
			return s.returns()
		},
		Kernel: func(x *Exec) Kernel {
			return x.serial(func(t *thread) {
				for i, running := range x.Src[1:] {
					t.Scale(running, running, 1-x.Factor)
					t.AddScaled(running, running, row(x.Src[0], 2*i, len(running)), x.Factor)
				}
			})
		},
		Inference: func(op *ir.Op) { op.Code, op.In = ir.Code{Kind: Init}, nil }, // which nothing needs
		Traits:    Effects,
	})
}

// normalizer is what the three kernels of a batch norm share.
type normalizer struct {
	spans
	kernel.Affine
	rows, count int // of the tensor, and of its spans
}

func newNormalizer(x *Exec) *normalizer {
	rows, channels := x.in(0).Shape.Matrix()
	s := newSpans(channels)
	n := &normalizer{spans: s, rows: rows, count: ceilDiv(rows*channels, s.width)}
	n.Mean, n.Scale, n.Bias = make([]float32, s.width), make([]float32, s.width), make([]float32, s.width)
	if !x.ReLU {
		n.Floor = float32(math.Inf(-1))
	}
	return n
}

func (n *normalizer) set(t *thread, gain, bias, statistics []float32) {
	copy(n.Mean, statistics[:n.channels])
	t.Mul(n.Scale[:n.channels], gain, statistics[n.channels:])
	copy(n.Bias, bias)
	n.repeat(n.Mean)
	n.repeat(n.Scale)
	n.repeat(n.Bias)
}

func batchNorm(x *Exec) Kernel {
	n := newNormalizer(x)
	statistics := x.serial(func(*thread) {
		for c, variance := range x.Src[4] {
			n.record(x, c, float64(x.Src[3][c]), float64(variance))
		}
	})
	if !x.Running {
		statistics = n.measure(x)
	}
	return InOrder(statistics,
		x.serial(func(t *thread) { n.set(t, x.Src[1], x.Src[2], x.Dst[1]) }),
		x.each(n.count, n.width, func(t *thread, i int) { t.BatchNorm(n.of(x.Dst[0], i), n.of(x.Src[0], i), &n.Affine) }))
}

// measure takes one pass. It sums deviations from the mean of some rows in the middle, so the variance does not cancel.
func (n *normalizer) measure(x *Exec) Kernel {
	sums := make([]float32, 2*n.width)
	return InOrder(
		x.serial(func(t *thread) {
			sample := n.of(x.Src[0], (n.count-1)/2)
			clear(n.Mean[copy(n.Mean, sample):])
			t.DivScalar(n.fold(t, n.Mean), n.Mean, float32(len(sample)/n.channels))
			n.repeat(n.Mean)
		}),
		x.sumParts(sums, n.count, n.width, func(t *thread, part []float32, lo, hi int) {
			for i := lo; i < hi; i++ {
				t.Moments(n.of(x.Src[0], i), part, part[n.width:], n.Mean)
			}
		}),
		x.serial(func(t *thread) {
			squares := n.fold(t, sums[n.width:])
			for c, sum := range n.fold(t, sums) {
				offset := float64(sum) / float64(n.rows)
				n.record(x, c, float64(n.Mean[c])+offset, max(float64(squares[c])/float64(n.rows)-float64(offset*offset), 0))
			}
		}))
}

func (n *normalizer) record(x *Exec, channel int, mean, variance float64) {
	statistics := x.Dst[1][channel:]
	statistics[0], statistics[n.channels] = float32(mean), float32(1/math.Sqrt(variance+float64(x.Factor)))
	statistics[2*n.channels] = float32(variance * float64(n.rows) / float64(max(n.rows-1, 1)))
}

func batchNormSumsKernel(x *Exec) Kernel {
	n := newNormalizer(x)
	sums := make([]float32, 2*n.width)
	return InOrder(
		x.serial(func(t *thread) { n.set(t, x.Src[1], x.Src[2], x.Src[3]) }),
		x.sumParts(sums, n.count, n.width, func(t *thread, part []float32, lo, hi int) {
			for i := lo; i < hi; i++ {
				t.BatchNormSums(n.of(x.Src[4], i), n.of(x.Src[0], i), part, part[n.width:], &n.Affine)
			}
		}),
		x.serial(func(t *thread) {
			t.Mul(x.Dst[0], n.fold(t, sums[n.width:]), x.Src[3][n.channels:])
			copy(x.Dst[1], n.fold(t, sums))
		}))
}

// batchNormGradKernel takes off the part of the gradient that passes through the statistics. Running ones pass none.
func batchNormGradKernel(x *Exec) Kernel {
	n := newNormalizer(x)
	intercept, slope := make([]float32, n.width), make([]float32, n.width)
	return InOrder(
		x.serial(func(t *thread) {
			if n.set(t, x.Src[1], x.Src[2], x.Src[3]); x.Running {
				return
			}
			t.DivScalar(intercept[:n.channels], x.Src[6], float32(n.rows))
			t.DivScalar(slope[:n.channels], x.Src[5], float32(n.rows))
			t.Mul(slope[:n.channels], slope, x.Src[3][n.channels:])
			n.repeat(intercept)
			n.repeat(slope)
		}),
		x.each(n.count, n.width, func(t *thread, i int) {
			t.BatchNormGrad(n.of(x.Dst[0], i), n.of(x.Src[4], i), n.of(x.Src[0], i), intercept, slope, &n.Affine)
		}))
}
