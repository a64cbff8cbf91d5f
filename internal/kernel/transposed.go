package kernel

// worthTransposing reports whether a product has so few rows that packing a transposed
// B would cost as much as multiplying it. That is a layer's forward pass on a small
// micro batch.
func (s Set) worthTransposing(p *Product) bool {
	const mostRows = 32
	lanes, _ := s.tileShape()
	return p.B.ColStride != 1 && p.C.Rows <= mostRows && p.C.Rows%lanes == 0 && p.C.Cols >= 4*p.C.Rows
}

// multiplyTransposed computes Cᵀ = Bᵀ·Aᵀ, which reads B where it lies and packs A.
func (w *Scratch) multiplyTransposed(s Set, p *Product) {
	rows, cols := p.C.Rows, p.C.Cols
	for left, step := 0, evenStep(cols, blockRows, tileRows); left < cols; left += step {
		part := p.Slice(0, rows, left, min(left+step, cols))
		transposed := Dense(Aligned(&w.c, part.C.Cols*rows), part.C.Cols, rows)
		if p.Accumulate {
			s.Copy(transposed, part.C.T())
		}
		w.multiply(s, &Product{C: transposed, A: part.B.T(), B: part.A.T(), Accumulate: p.Accumulate})
		s.Copy(part.C, transposed.T())
		part.Accumulate = true
		s.withoutTerms(&part)
	}
}
