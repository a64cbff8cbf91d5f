package kernel

import "unsafe"

// A product is cut up to suit the caches. A block of B, SumBlock rows by up to
// blockCols columns, is packed into panels one tile wide, and stays in the
// second-level cache. A strip of up to tileRows rows of A stays in the first
// while the panels stream past it. A is read where it lies, unless it is
// transposed: then blockRows rows at a time are copied to row-major order first.
const (
	tileRows  = 6
	blockCols = 256
	blockRows = 11 * lineRows
	lineRows  = 48 // whole strips, and whole cache lines of a transposed A

	mostStrips = 8 // in one call of assembly, which cannot be preempted

	cacheLine = 16 // floats

	// skew keeps packed rows and panels from falling on the same cache sets.
	skew = 16
)

// tileShape returns the columns in one of a set's vectors, and in a full tile.
func (s Set) tileShape() (lanes, width int) {
	switch s {
	case AVX512:
		return 16, 64
	case AVX2:
		return 8, 16
	default:
		return plainCols, plainCols
	}
}

// Scratch is the working memory of matrix products, for one goroutine. The zero
// value is ready. It grows with use, to under 3 MiB.
type Scratch struct {
	a, b, c []float32 // transposed or packed copies

	pairs [3][]float32 // of A, of its transpose and of B, for bfloat16 products

	// For sparse products.
	partials, terms []float32
	masks           [SumBlock / maskTerms][sparseRows]uint64

	// The last columns of some strips, when they do not fill a vector.
	edge [mostStrips * tileRows * 64]float32
	bias [64]float32
}

func (w *Scratch) multiply(s Set, p *Product) {
	rows, cols, depth := p.C.Rows, p.C.Cols, p.A.Cols
	rowStep, colStep := rows, evenStep(cols, blockCols, 64)
	sparse := s.worthSkipping(p)
	switch {
	case sparse:
		rowStep, colStep = evenStep(rows, sparseRows, 1), cols
	case p.A.ColStride != 1:
		rowStep = evenStep(rows, blockRows, lineRows)
	}
	for top := 0; top < rows; top += rowStep {
		bottom := min(top+rowStep, rows)
		for lo := 0; lo < depth; lo += SumBlock {
			hi := min(lo+SumBlock, depth)
			block := Product{A: rowMajor(s, &w.a, p.A.Slice(top, bottom, lo, hi)), Accumulate: p.Accumulate || lo > 0}
			for left := 0; left < cols; left += colStep {
				right := min(left+colStep, cols)
				block.B, block.C = p.B.Slice(lo, hi, left, right), p.C.Slice(top, bottom, left, right)
				block.ReLU, block.Stream = p.ReLU && hi == depth, p.Stream && !block.Accumulate && hi == depth
				if p.Bias != nil && hi == depth {
					block.Bias = p.Bias[left:right]
				}
				if p.Then != 0 && hi == depth {
					block.Then, block.D = p.Then, p.D[top*p.C.RowStride+left:]
				}
				if sparse {
					w.sparseBlock(s, &block)
				} else {
					w.block(s, &block)
				}
			}
		}
	}
}

// evenStep returns a multiple of align that cuts n into the fewest parts of at
// most limit, as evenly as it can.
func evenStep(n, limit, align int) int {
	return ceilDiv(n, ceilDiv(n, limit)*align) * align
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func rowMajor(s Set, buffer *[]float32, a Matrix) Matrix {
	if a.ColStride == 1 {
		return a
	}
	stride := ceilDiv(a.Cols, skew)*skew | skew
	transposed := Matrix{Aligned(buffer, a.Rows*stride), a.Rows, a.Cols, stride, 1}
	s.Copy(transposed, a)
	return transposed
}

// block multiplies a row-major A by one block of B.
func (w *Scratch) block(s Set, p *Product) {
	t := strip{aRow: p.A.RowStride, cRow: p.C.RowStride, depth: p.A.Cols, accumulate: p.Accumulate, relu: p.ReLU, then: p.Then, pairs: p.paired}
	b := w.panels(s, p, &t)
	_, width := s.tileShape()
	whole, rest := p.C.Cols/width, p.C.Cols%width
	for top := 0; top < p.C.Rows; top += t.count * t.rows {
		// Strips under five rows leave the multipliers idle, so the strips share the rows evenly, the taller first.
		left := p.C.Rows - top
		t.rows = evenStep(left, tileRows, 1)
		t.count = min(left-(t.rows-1)*ceilDiv(left, tileRows), mostStrips)
		t.a, t.b, t.c, t.bias = p.A.Data[top*t.aRow:], b, p.C.Data[top*t.cRow:], p.Bias
		if p.Then != 0 {
			t.d = p.D[top*t.cRow:]
		}
		if whole > 0 {
			t.run(s, whole, width)
		}
		if rest > 0 {
			t.b, t.c = b[whole*t.bPanel:], t.c[whole*width:]
			if t.bias != nil {
				t.bias = t.bias[whole*width:]
			}
			if t.d != nil {
				t.d = t.d[whole*width:]
			}
			w.narrowTile(s, t, rest)
		}
	}
}

// panels returns a block of B in whole vectors, and sets t's strides in it.
func (w *Scratch) panels(s Set, p *Product, t *strip) []float32 {
	b := p.B
	lanes, width := s.tileShape()
	// Packing does not pay for a block that is used once, or is compact already.
	const compact = 10 << 10
	if b.ColStride == 1 && b.Cols%lanes == 0 && (p.C.Rows <= tileRows || b.Rows*b.RowStride <= compact) {
		t.bRow, t.bPanel = b.RowStride, width
		return b.Data
	}
	t.bRow, t.bPanel = width, b.Rows*width+skew
	packed, _ := w.pack(s, &b, t.bPanel)
	return packed
}

// pack copies b into panels that start bPanel apart. On the way it has found the
// first finiteRows of the whole panels to be free of NaNs and infinities.
func (w *Scratch) pack(s Set, b *Matrix, bPanel int) (packed []float32, finiteRows int) {
	lanes, width := s.tileShape()
	packed = Aligned(&w.b, ceilDiv(b.Cols, width)*bPanel)
	doneRows, doneCols, finite := vecPack(s, packed, bPanel, b)
	if finite {
		finiteRows = doneRows
	}
	if doneRows == b.Rows && doneCols == b.Cols {
		return packed, finiteRows
	}
	for left := 0; left < b.Cols; left += width {
		top, cols := 0, min(width, b.Cols-left)
		if left < doneCols {
			top = doneRows
		}
		rest := packed[left/width*bPanel:][top*width : b.Rows*width]
		if cols%lanes != 0 {
			clear(rest)
		}
		s.Copy(Matrix{rest, b.Rows - top, cols, width, 1}, b.Slice(top, b.Rows, left, left+cols))
	}
	return packed, finiteRows
}

// narrowTile computes a strip's last columns. Tiles read and write whole
// vectors, so a ragged one works on copies of C and the bias.
func (w *Scratch) narrowTile(s Set, t strip, cols int) {
	lanes, _ := s.tileShape()
	if cols%lanes == 0 {
		t.run(s, 1, cols)
		return
	}
	padded := ceilDiv(cols, lanes) * lanes
	c, edge := Matrix{t.c, t.count * t.rows, cols, t.cRow, 1}, Matrix{w.edge[:], t.count * t.rows, cols, padded, 1}
	if t.accumulate {
		s.Copy(edge, c)
	}
	if t.bias != nil {
		copy(w.bias[:], t.bias)
		t.bias = w.bias[:]
	}
	t.c, t.cRow = edge.Data, padded
	t.run(s, 1, padded)
	s.Copy(c, edge)
}

// Aligned returns n floats of *buffer, growing it if need be, that start on a cache line.
func Aligned(buffer *[]float32, n int) []float32 {
	if len(*buffer) < n+cacheLine {
		*buffer = make([]float32, n+cacheLine)
	}
	return (*buffer)[toLine(*buffer):][:n]
}

// toLine returns how many floats of x come before the start of a cache line.
func toLine(x []float32) int { return int(-uintptr(unsafe.Pointer(&x[0])) / 4 % cacheLine) }
