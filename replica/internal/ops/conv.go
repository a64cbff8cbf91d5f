package ops

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Conv convolves an image of [spatial axes..., batch, channels] with a weight in PyTorch's shape,
// [outputs, channels/Groups, window...]. Each position is one batch product over the taps that fall
// inside the image, so nothing is unfolded, and padding costs no work.
const (
	Conv           ir.Kind = "conv"             // x, weight, and perhaps a bias
	convInputGrad  ir.Kind = "conv_input_grad"  // dy, weight
	convWeightGrad ir.Kind = "conv_weight_grad" // x, dy
)

func init() {
	define(Conv, Def{
		Shape: convShape, Gradient: convGradient,
		Kernel: func(x *Exec) Kernel { return newConv(x, x.in(0), x.in(1), x.out(0)).convolve(false) },
		Cost:   func(o Op) Cost { return convCost(o, o.in(1), o.out(0)) },
		Traits: Mixed | Heavy,
	})
	define(convInputGrad, Def{
		Kernel: func(x *Exec) Kernel { return newConv(x, x.out(0), x.in(1), x.in(0)).convolve(true) },
		Cost:   func(o Op) Cost { return convCost(o, o.in(1), o.in(0)) },
		Traits: Heavy,
	})
	define(convWeightGrad, Def{
		Kernel: func(x *Exec) Kernel { return newConv(x, x.in(0), x.out(0), x.in(1)).weightGradient() },
		Cost:   func(o Op) Cost { return convCost(o, o.out(0), o.in(1)) },
		Traits: Heavy,
	})
}

func convShape(s *Signature) error {
	x, w := s.in(0).Shape, s.in(1).Shape
	if len(w) < 3 || len(x) != len(w) || s.Groups < 1 || w[0]%s.Groups != 0 || x.Last() != w[1]*s.Groups || !slices.Equal(w[2:], s.Sliding.Size) {
		return fmt.Errorf("conv: a weight of %v in %d groups does not fit an image of %v, whose last axes are the batch and the channels", w, s.Groups, x)
	}
	if len(s.In) > 2 && !slices.Equal(s.in(2).Shape, w[:1]) {
		return fmt.Errorf("conv: the bias is %v, and must be %v", s.in(2).Shape, w[:1])
	}
	out, err := SlidingShape(s.Sliding, x)
	if err != nil {
		return fmt.Errorf("conv: %w", err)
	}
	return s.returns(s.promoted(append(out, x[len(out)], w[0])...))
}

func convGradient(b *Backward, dy ir.ID) {
	if len(b.In) > 2 {
		b.giveSum(b.In[2], dy)
	}
	b.giveProduct(b.In[1], convWeightGrad, b.Attrs, b.In[0], dy)
	b.giveOp(convInputGrad, dy, b.In[1])
}

func convCost(o Op, weight, result ir.Type) Cost {
	return Cost{Syncs: 1, Exchange: o.Bytes(), FLOPs: 2 * int64(result.Shape.Len()) * int64(weight.Shape[1:].Len())}
}

type conv struct {
	*Exec
	geometry
	batch           int
	inputs, outputs int // the channels of one group
}

func newConv(x *Exec, image, weight, result ir.Type) *conv {
	return &conv{x, newGeometry(x.Sliding, image.Shape, result.Shape), image.Shape[len(image.Shape)-2], weight.Shape[1], weight.Shape[0] / x.Groups}
}

// A panel is some of the channels of one group that an op writes. Its weights stay in the second-level cache.
type panel struct{ group, left, cols int }

// padded is the panel's width in whole vectors.
func (p panel) padded() int { return ceilDiv(p.cols, kernel.BatchCols) * kernel.BatchCols }

// panels cuts each group's channels, of which each has so many weights.
func (c *conv) panels(channels, weights int) (all []panel) {
	const cached = 160 << 10 // floats
	widest := 64
	if widest*weights > cached {
		widest = 32
	}
	width := panel{cols: ceilDiv(channels, ceilDiv(channels, widest))}.padded()
	for group := range c.Groups {
		for left := 0; left < channels; left += width {
			all = append(all, panel{group, left, min(width, channels-left)})
		}
	}
	return all
}

// stretchRows is about the most rows in one batch product.
const stretchRows = 192

// convolve computes the result, or going backward, the image's gradient from the result's.
func (c *conv) convolve(backward bool) Kernel {
	if c.depthwise() {
		return c.convolveDepthwise(backward)
	}
	reads, writes, pack := c.inputs, c.outputs, c.packForward
	if backward {
		reads, writes, pack = writes, reads, c.packBackward
	}
	panels, places := c.panels(writes, reads*c.taps), stretches(c.sources(backward), max(stretchRows/c.batch, 1))
	return c.split(len(panels)*len(places), c.batch*reads*c.taps, func(t *thread, lo, hi int) {
		for ; lo < hi; lo += len(places) - lo%len(places) {
			p, mine := panels[lo/len(places)], places[lo%len(places):]
			width := p.padded()
			packed := reads * c.taps * width
			scratch := t.Aligned(packed + width + max(stretchRows, c.batch)*width)
			if p.cols < width {
				clear(scratch[:packed+width])
			}
			pack(t, kernel.Dense(scratch, reads*c.taps, width).Slice(0, reads*c.taps, 0, p.cols), p)
			product := kernel.BatchProduct{
				A: kernel.Matrix{Data: c.Src[0][p.group*reads:], Cols: reads, RowStride: c.Groups * reads, ColStride: 1}, AUnit: c.batch * c.Groups * reads,
				B: kernel.Matrix{Data: scratch[:packed], Rows: reads, Cols: width, RowStride: c.taps * width, ColStride: 1}, BUnit: width,
			}
			first := p.group*writes + p.left
			if len(c.Src) > 2 {
				product.Bias = scratch[packed:][:width]
				copy(product.Bias, c.Src[2][first:][:p.cols])
			}
			all := matrix(c.Dst[0], 0, len(c.Dst[0])/(c.Groups*writes), c.Groups*writes, false)
			for _, s := range mine[:min(len(mine), hi-lo)] {
				dst := all.Slice(s.first*c.batch, (s.first+s.length)*c.batch, first, first+p.cols)
				product.C, product.A.Rows, product.Pairs = dst, dst.Rows, s.pairs
				if p.cols < width {
					product.C = kernel.Dense(scratch[packed+width:], dst.Rows, width)
				}
				if t.BatchMatMul(&product); p.cols < width {
					t.Copy(dst, product.C.Slice(0, dst.Rows, 0, p.cols))
				}
			}
		}
	})
}

// filters views a panel's part of a weight, or of its gradient, as [outputs, inputs×taps].
func (c *conv) filters(weight []float32, p panel) kernel.Matrix {
	return kernel.Dense(weight[(p.group*c.outputs+p.left)*c.inputs*c.taps:], p.cols, c.inputs*c.taps)
}

// packForward lays out a panel's weights as [inputs×taps, outputs].
func (c *conv) packForward(t *thread, dst kernel.Matrix, p panel) {
	t.Copy(dst, c.filters(c.Src[1], p).T())
}

// packBackward lays them out as [outputs×taps, inputs].
func (c *conv) packBackward(t *thread, dst kernel.Matrix, p panel) {
	for o := range c.outputs {
		filter := c.Src[1][((p.group*c.outputs+o)*c.inputs+p.left)*c.taps:]
		t.Copy(rows(dst, o*c.taps, (o+1)*c.taps), kernel.Dense(filter, p.cols, c.taps).T())
	}
}

// blockRows is about the number of rows of the result's gradient that stay in the first-level cache while each tap takes its turn.
const blockRows = 128

// weightGradient sums each panel's gradient over blocks of positions, as [inputs×taps, outputs], and then transposes it.
// The threads share the panels if there are enough, and else the blocks.
func (c *conv) weightGradient() Kernel {
	if c.depthwise() {
		return c.depthwiseWeightGradient()
	}
	positions := max(blockRows/c.batch, 1)
	blocks := ceilDiv(c.outs, positions)
	pairs := c.group(blocks*c.taps, func(l link) (int, kernel.Pair) {
		return int(l.out)/positions*c.taps + int(l.tap), kernel.Pair{A: l.in, B: l.out % int32(positions)}
	})
	panels, weights := c.panels(c.outputs, c.inputs*c.taps), c.inputs*c.taps
	add := func(t *thread, sums, scratch []float32, p panel, lo, hi int) {
		width, first := p.padded(), p.group*c.outputs+p.left
		product := kernel.BatchProduct{
			A:     kernel.Matrix{Data: c.Src[0][p.group*c.inputs:], Rows: c.inputs, Cols: c.batch, RowStride: 1, ColStride: c.Groups * c.inputs},
			AUnit: c.batch * c.Groups * c.inputs, BUnit: c.batch * width, Accumulate: true,
		}
		if p.cols < width {
			clear(scratch[:positions*c.batch*width])
		}
		for block := lo; block < hi; block++ {
			dy := matrix(c.Src[1], 0, c.outs*c.batch, c.Groups*c.outputs, false).
				Slice(block*positions*c.batch, min((block+1)*positions, c.outs)*c.batch, first, first+p.cols)
			if dy.RowStride != width || p.cols < width {
				t.Copy(kernel.Dense(scratch, dy.Rows, width).Slice(0, dy.Rows, 0, p.cols), dy)
				dy.Data = scratch
			}
			product.B = kernel.Matrix{Data: dy.Data, Rows: c.batch, Cols: width, RowStride: width, ColStride: 1}
			for tap := range c.taps {
				product.C = kernel.Dense(sums, c.inputs, c.taps*width).Slice(0, c.inputs, tap*width, (tap+1)*width)
				if product.Pairs = pairs[block*c.taps+tap]; product.Pairs != nil {
					t.BatchMatMul(&product)
				}
			}
		}
	}
	adds := c.accumulates()
	finish := func(t *thread, sums, scratch []float32, p panel) {
		dst, transposed := c.filters(c.Dst[0], p), kernel.Dense(sums, weights, p.padded()).Slice(0, weights, 0, p.cols).T()
		if !adds() {
			t.Copy(dst, transposed)
			return
		}
		t.Copy(kernel.Dense(scratch, dst.Rows, dst.Cols), transposed)
		t.Add(dst.Data, dst.Data, scratch)
	}

	size := weights * panels[0].padded()
	scratchSize := max(size, positions*c.batch*panels[0].padded())
	if len(panels) >= 4 || blocks == 1 {
		return c.each(len(panels), elementGrain, func(t *thread, i int) {
			scratch := t.Aligned(size + scratchSize)
			clear(scratch[:size])
			add(t, scratch, scratch[size:], panels[i], 0, blocks)
			finish(t, scratch, scratch[size:], panels[i])
		})
	}
	sums := make([]float32, len(panels)*size)
	return InOrder(
		c.sumParts(sums, blocks, positions*c.batch*c.Groups*c.outputs, func(t *thread, part []float32, lo, hi int) {
			for i, p := range panels {
				add(t, part[i*size:], t.Aligned(scratchSize), p, lo, hi)
			}
		}),
		c.each(len(panels), size, func(t *thread, i int) { finish(t, sums[i*size:], t.Aligned(scratchSize), panels[i]) }))
}
