package kernel

// After a ReLU about half of a layer's inputs and gradients are zero. A product
// whose A is that sparse leaves those terms out, which changes no bit of a sum
// as long as B is finite.
//
// Rows of A differ in their zeros, so each row runs alone, across a band of
// several panels. Every multiplication then loads from B, and so the terms go
// maskTerms at a time: that much of a band stays in the first-level cache.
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
		fewestRows, fewestCols = 8, 128 // to repay marking A and packing B
		samples, fewestZeros   = 128, 36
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

// mark notes which elements of a row-major A are not zero. For each maskTerms
// columns, w.masks gets a word for each row.
func (w *Scratch) mark(a Matrix) {
	for lo := 0; lo < a.Cols; lo += maskTerms {
		masks, part := w.masks[lo/maskTerms][:a.Rows], a.Slice(0, a.Rows, lo, min(lo+maskTerms, a.Cols))
		clear(masks)
		for k := vecNonzeros(masks, part); k < part.Cols; k++ {
			for i := range masks {
				if part.Row(i)[k] != 0 {
					masks[i] |= 1 << k
				}
			}
		}
	}
}

// A band is up to maskTerms terms of a few panels' columns, for all rows.
type band struct {
	a, c     Matrix
	b, bias  []float32
	masks    []uint64  // for each row, the terms to add
	partials []float32 // the sums of the terms before, and then of these too
	// first and last say where the terms lie in their run. The last finish C.
	first, last      bool
	accumulate, relu bool
	stream           bool // C is in whole cache lines, and is written past the caches
}

// sparseBlock is block for an A that has been marked.
func (w *Scratch) sparseBlock(s Set, p *Product) {
	_, width := s.tileShape()
	rows, depth, panels := p.C.Rows, p.A.Cols, p.C.Cols/width
	if rest := p.Slice(0, rows, panels*width, p.C.Cols); rest.C.Cols > 0 {
		w.block(s, &rest)
	}
	bPanel := SumBlock*width + skew
	packed := w.pack(s, p.B.Slice(0, depth, 0, panels*width), bPanel)
	for panel := 0; panel < panels; {
		n := evenStep(panels-panel, s.bandPanels(), 1)
		part := p.Slice(0, rows, panel*width, (panel+n)*width)
		w.bands(s, &part, packed[panel*bPanel:], bPanel)
		panel += n
	}
}

// bands computes a product as wide as one band, from the packed panels of its B.
func (w *Scratch) bands(s Set, p *Product, packed []float32, bPanel int) {
	_, width := s.tileShape()
	rows, depth, panels := p.C.Rows, p.A.Cols, p.C.Cols/width
	t := band{c: p.C, bias: p.Bias, accumulate: p.Accumulate, relu: p.ReLU}
	t.stream = p.Stream && p.C.RowStride%cacheLine == 0 && toLine(p.C.Data) == 0
	t.partials = aligned(&w.partials, rows*s.bandPanels()*width)
	for lo := 0; lo < depth; lo += maskTerms {
		hi := min(lo+maskTerms, depth)
		t.a, t.b, t.first, t.last = p.A.Slice(0, rows, lo, hi), packed[lo*width:], lo == 0, hi == depth
		t.masks = w.masks[lo/maskTerms][:rows]
		for i := range panels {
			if !s.Finite(t.b[i*bPanel:][:(hi-lo)*width]) { // zero times that is a NaN
				t.masks = w.everyTerm(rows, hi-lo)
			}
		}
		vecBand(s, &t, panels)
	}
}

func (w *Scratch) everyTerm(rows, terms int) []uint64 {
	for i := range rows {
		w.full[i] = 1<<terms - 1
	}
	return w.full[:rows]
}
