package ops

// spans serves ops with a coefficient or a sum for each channel of the last axis. Channels are often too few
// to fill vectors, so such an op takes a span of several rows at a time, and repeats the channels along it.
type spans struct{ channels, width int }

func newSpans(channels int) spans {
	width := channels
	for width < 512 || width%16 != 0 && width < 4096 {
		width *= 2
	}
	return spans{channels, width}
}

// repeat fills a span from its first row.
func (s spans) repeat(span []float32) {
	for n := s.channels; n < s.width; n *= 2 {
		copy(span[n:], span[:n])
	}
}

// fold adds a span's rows into its first, and returns that.
func (s spans) fold(t *thread, span []float32) []float32 {
	for n := s.width / 2; n >= s.channels; n /= 2 {
		t.Add(span[:n], span, span[n:])
	}
	return span[:s.channels]
}

// maxParts is the number of parts into which a long sum is cut for the threads to share.
// It is fixed, so that their number does not decide the order of the sum.
const maxParts = 16

// sumParts makes a kernel that sets sums to the total over n items of so many elements each.
// add adds a range of the items to a part that is laid out as sums is.
func (x *Exec) sumParts(sums []float32, n, elements int, add func(t *thread, part []float32, lo, hi int)) Kernel {
	count := min(maxParts, n, ceilDiv(n*elements, 2*elementGrain))
	parts := make([]float32, count*len(sums))
	return InOrder(
		x.each(count, elementGrain, func(t *thread, i int) {
			clear(row(parts, i, len(sums)))
			add(t, row(parts, i, len(sums)), i*n/count, (i+1)*n/count)
		}),
		x.serial(func(t *thread) {
			copy(sums, parts)
			for i := 1; i < count; i++ {
				t.Add(sums, sums, row(parts, i, len(sums)))
			}
		}),
	)
}

// of returns the i'th span of x. The last may be short.
func (s spans) of(x []float32, i int) []float32 { return x[i*s.width : min((i+1)*s.width, len(x))] }
