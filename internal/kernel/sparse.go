package kernel

// After a ReLU about half of a layer's inputs and gradients are zero. A product
// whose A is that sparse leaves those terms out, which changes no bit of a sum
// as long as B is finite.
//
// Rows of A differ in their zeros, so each row runs alone, from a list of its other
// elements, across a band of several panels. Every multiplication then loads from B,
// and so B is packed maskTerms rows of a band at a time, which stay in the first-level cache.
const (
	maskTerms  = 64
	sparseRows = 256 // rows of A at a time, whose partial sums stay in the second-level cache
)

// bandPanels returns the most panels in a band.
func (s Set) bandPanels() int {
	if s == AVX512 {
		return 2
	}
	return 6
}

// worthSkipping judges from a sample of A whether leaving out its zeros is faster.
func (s Set) worthSkipping(p *Product) bool {
	const (
		fewestRows, fewestCols = 8, 128 // to repay listing A and packing B
		samples, fewestZeros   = 128, 26
		golden                 = 0x9e3779b9 // spreads the samples over any shape
	)
	a := &p.A
	if s == Go || a.Rows < fewestRows || p.C.Cols < fewestCols {
		return false
	}
	zeros := 0
	for i := 0; i < samples && (zeros > 0 || i < samples/8); i++ {
		row, col := i*a.Rows/samples, int(uint64(uint32(i)*golden)*uint64(a.Cols)>>32)
		if a.Data[row*a.RowStride+col*a.ColStride] == 0 {
			zeros++
		}
	}
	return zeros >= fewestZeros
}

// A band is up to maskTerms terms of a few panels' columns, for all rows.
type band struct {
	c        Matrix
	b, bias  []float32
	masks    []uint64  // for each row, the terms to add
	terms    []float32 // their elements of A, each row's from a multiple of four
	partials []float32 // the sums of the terms before, and then of these too
	// first and last say where the terms lie in their run. The last finish C.
	first, last      bool
	accumulate, relu bool
	stream           bool // C is in whole cache lines, and is written past the caches
}

// sparseBlock is block for an A of many zeros, and for any number of columns.
func (w *Scratch) sparseBlock(s Set, p *Product) {
	_, width := s.tileShape()
	rows, panels := p.C.Rows, p.C.Cols/width
	w.list(s, p.A)
	for panel := 0; panel < panels; {
		n := evenStep(panels-panel, s.bandPanels(), 1)
		if part := p.Slice(0, rows, panel*width, (panel+n)*width); !w.bands(s, &part) {
			w.block(s, &part)
		}
		panel += n
	}
	if rest := p.Slice(0, rows, panels*width, p.C.Cols); rest.C.Cols > 0 {
		w.block(s, &rest)
	}
}

// list notes the nonzeros of a row-major A, maskTerms columns at a time.
func (w *Scratch) list(s Set, a Matrix) {
	terms := Aligned(&w.terms, a.Rows*SumBlock)
	for lo := 0; lo < a.Cols; lo += maskTerms {
		part := a.Slice(0, a.Rows, lo, min(lo+maskTerms, a.Cols))
		if part.Cols%group != 0 {
			part = w.padded(s, part)
		}
		vecCompact(s, terms[lo*a.Rows:], w.masks[lo/maskTerms][:], part)
	}
}

// padded returns a copy of a, with zeros up to a whole group of columns.
func (w *Scratch) padded(s Set, a Matrix) Matrix {
	cols := ceilDiv(a.Cols, group) * group
	wider := Dense(Aligned(&w.partials, a.Rows*cols), a.Rows, cols)
	clear(wider.Data)
	s.Copy(wider.Slice(0, a.Rows, 0, a.Cols), a)
	return wider
}

// bands computes a product as wide as one band, whose A is listed. If it finds that
// B is not finite, it leaves C as it was and returns false: zero times that is a NaN.
func (w *Scratch) bands(s Set, p *Product) bool {
	_, width := s.tileShape()
	rows, depth, panels, bPanel := p.C.Rows, p.A.Cols, p.C.Cols/width, maskTerms*width+skew
	t := band{c: p.C, bias: p.Bias, accumulate: p.Accumulate, relu: p.ReLU}
	t.stream = p.Stream && p.C.RowStride%cacheLine == 0 && toLine(p.C.Data) == 0
	t.partials = Aligned(&w.partials, rows*s.bandPanels()*width)
	terms := Aligned(&w.terms, rows*SumBlock)
	for lo := 0; lo < depth; lo += maskTerms {
		hi := min(lo+maskTerms, depth)
		b := p.B.Slice(lo, hi, 0, p.B.Cols)
		packed, finiteRows := w.pack(s, &b, bPanel)
		for i := 0; finiteRows < b.Rows && i < panels; i++ {
			if !s.Finite(packed[i*bPanel:][finiteRows*width : b.Rows*width]) {
				return false
			}
		}
		t.b, t.masks, t.terms, t.first, t.last = packed, w.masks[lo/maskTerms][:rows], terms[lo*rows:], lo == 0, hi == depth
		vecBand(s, &t, panels)
	}
	return true
}
