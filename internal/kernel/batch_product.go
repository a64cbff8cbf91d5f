package kernel

// BatchCols divides the columns of every [BatchProduct].
const BatchCols = group

// A Pair numbers one matrix of each operand of a [BatchProduct].
type Pair struct{ A, B int32 }

// A BatchProduct is a sum of matrix products, C = Σ Aᵢ·Bⱼ over some pairs (i, j), which is known as a batch-reduce GEMM.
// A convolution is one for each position, with a pair for each tap that falls inside the image.
//
// Each element of C is summed from zero in the order of the pairs and their terms. C's old value and the bias follow.
// Nothing is packed, so the caller should keep the matrices of B in the second-level cache.
type BatchProduct struct {
	C Matrix // ColStride must be 1
	// A and B are the matrices numbered 0, and the others follow at distances of AUnit and BUnit. B's ColStride must be 1.
	A, B         Matrix
	AUnit, BUnit int
	Pairs        []Pair

	Accumulate bool
	Bias       []float32
}

// BatchMatMul computes a batch product. It panics if the shapes do not fit.
func (s Set) BatchMatMul(p *BatchProduct) {
	whole := Product{C: p.C, A: p.A, B: p.B, Accumulate: p.Accumulate, Bias: p.Bias}
	if len(p.Pairs) == 0 {
		s.withoutTerms(&whole)
		return
	}
	var last Pair
	for _, pair := range p.Pairs {
		last = Pair{int32(max(uint32(last.A), uint32(pair.A))), int32(max(uint32(last.B), uint32(pair.B)))}
	}
	whole.A.Data, whole.B.Data = p.A.Data[int(last.A)*p.AUnit:], p.B.Data[int(last.B)*p.BUnit:]
	if whole.check(); p.B.ColStride != 1 || p.C.Cols%BatchCols != 0 || p.A.Cols < 1 {
		panic("kernel: a batch product needs terms, and rows of whole groups")
	}
	if s != Go {
		vecBatch(s, p)
		return
	}
	for i := range p.C.Rows {
		for left := 0; left < p.C.Cols; left += BatchCols {
			p.plainGroup(i, left)
		}
	}
}

func (p *BatchProduct) plainGroup(i, left int) {
	var sums [BatchCols]float32
	for _, pair := range p.Pairs {
		a, b := p.A.Data[int(pair.A)*p.AUnit+i*p.A.RowStride:], p.B.Data[int(pair.B)*p.BUnit+left:]
		for k := range p.A.Cols {
			x := a[k*p.A.ColStride]
			for j, y := range (*[BatchCols]float32)(b[k*p.B.RowStride:]) {
				sums[j] = mulAdd(x, y, sums[j])
			}
		}
	}
	c := p.C.Row(i)[left:]
	for j, sum := range sums {
		if p.Accumulate {
			sum += c[j]
		}
		if p.Bias != nil {
			sum += p.Bias[left+j]
		}
		c[j] = sum
	}
}
