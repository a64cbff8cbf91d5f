package ops

import "github.com/polaunch/polaunch/internal/kernel"

// A depthwise convolution has one channel in each group, and so no matrices to multiply.
// Each tap scales a whole position, channel by channel.

func (c *conv) depthwise() bool { return c.inputs == 1 && c.outputs == 1 }

func (c *conv) convolveDepthwise(backward bool) Kernel {
	s, sources, width := newSpans(c.Groups), c.sources(backward), c.batch*c.Groups
	factors, bias := make([]float32, c.taps*s.width), make([]float32, s.width)
	return InOrder(
		c.serial(func(t *thread) {
			t.Copy(kernel.Dense(factors, c.taps, s.width).Slice(0, c.taps, 0, c.Groups), kernel.Dense(c.Src[1], c.Groups, c.taps).T())
			for tap := range c.taps {
				s.repeat(row(factors, tap, s.width))
			}
			if len(c.Src) > 2 {
				copy(bias, c.Src[2])
				s.repeat(bias)
			}
		}),
		c.each(len(sources), width*c.taps, func(t *thread, i int) {
			for span := range ceilDiv(width, s.width) {
				y := s.of(row(c.Dst[0], i, width), span)
				copy(y, bias)
				for _, p := range sources[i] {
					t.MulAdd(y, s.of(row(c.Src[0], int(p.A), width), span), factors[int(p.B)*s.width:], y)
				}
			}
		}))
}

func (c *conv) depthwiseWeightGradient() Kernel {
	s, sources, width := newSpans(c.Groups), c.sources(false), c.batch*c.Groups
	sums, adds := make([]float32, c.taps*s.width), c.accumulates()
	return InOrder(
		c.sumParts(sums, c.outs, width, func(t *thread, part []float32, lo, hi int) {
			for i := lo; i < hi; i++ {
				for span := range ceilDiv(width, s.width) {
					dy := s.of(row(c.Src[1], i, width), span)
					for _, p := range sources[i] {
						sum := row(part, int(p.B), s.width)[:len(dy)]
						t.MulAdd(sum, s.of(row(c.Src[0], int(p.A), width), span), dy, sum)
					}
				}
			}
		}),
		c.serial(func(t *thread) {
			if !adds() {
				clear(c.Dst[0])
			}
			for tap := range c.taps {
				for channel, sum := range s.fold(t, row(sums, tap, s.width)) {
					c.Dst[0][channel*c.taps+tap] += sum
				}
			}
		}))
}
