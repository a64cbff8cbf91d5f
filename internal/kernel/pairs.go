package kernel

import "golang.org/x/sys/cpu"

// AVX512-BF16 has an instruction that multiplies two pairs of bfloat16 terms and adds the products to a float32 sum,
// first one and then the other, rounding as two fused multiply-adds do. So with neighbouring terms joined into one
// element, the usual blocks do twice the work, and give the same bits. The instruction differs only in taking
// denormals for zeros, and so a block in which one could arise is left to the float32 tiles.

func (s Set) worthPairing(p *Product) bool {
	const fewest = 32 // rows and columns, to repay joining the terms
	return p.BFloat16 && s == AVX512 && cpu.X86.HasAVX512BF16 && min(p.C.Rows, p.C.Cols) >= fewest
}

func (w *Scratch) multiplyPairs(s Set, p *Product) {
	// A term is a multiple of its leading bit over 2^7. If a product's last bit is normal, so is every sum but 0.
	const leastExponents = 2*127 + 2*7 - 126
	rows, cols, depth := p.C.Rows, p.C.Cols, p.A.Cols
	rowStep, colStep := evenStep(rows, 2*blockRows, 2*lineRows), evenStep(cols, 2*blockCols, 64)
	for top := 0; top < rows; top += rowStep {
		for lo := 0; lo < depth; lo += SumBlock {
			hi := min(lo+SumBlock, depth)
			run := p.Slice(top, min(top+rowStep, rows), 0, cols)
			run.A, run.B = run.A.Slice(0, run.A.Rows, lo, hi), run.B.Slice(lo, hi, 0, cols)
			if run.Accumulate, run.Stream = p.Accumulate || lo > 0, false; hi < depth {
				run.Bias, run.ReLU = nil, false
			}
			a, aExponent := pairTerms(&w.pairs[0], run.A)
			if aExponent > 0 {
				a = rowMajor(s, &w.pairs[1], a)
			}
			for left := 0; left < cols; left += colStep {
				block := run.Slice(0, run.C.Rows, left, min(left+colStep, cols))
				if b, bExponent := pairTerms(&w.pairs[2], block.B.T()); min(aExponent, bExponent) > 0 && aExponent+bExponent >= leastExponents {
					block.A, block.B, block.paired = a, b.T(), true
					w.block(s, &block)
				} else {
					w.multiply(s, &block)
				}
			}
		}
	}
}

// pairTerms joins the neighbouring columns of m, and keeps its orientation in memory. It also returns a lower bound
// of the biased exponents of the elements that are not zero. That is 0 if m's shape is not one of whole vectors.
func pairTerms(buffer *[]float32, m Matrix) (pairs Matrix, exponent uint32) {
	columns, rows, cols := m.ColStride == 1, m.Rows, m.Cols/2
	if !columns {
		m, rows, cols = m.T(), cols, rows
	}
	if cols%group != 0 || 2*rows*cols != m.Rows*m.Cols {
		return pairs, 0
	}
	pairs = Matrix{Aligned(buffer, rows*(cols|skew)), rows, cols, cols | skew, 1}
	if exponent = vecPair(pairs, m, columns) >> 23; !columns {
		pairs = pairs.T()
	}
	return pairs, exponent
}
