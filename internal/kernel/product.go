package kernel

import "fmt"

// SumBlock is the number of terms that a matrix product sums at a time.
const SumBlock = 256

// A Product describes C = A·B, with optional steps fused in.
//
// For each element of C, each run of [SumBlock] terms is summed in order from
// zero, and the runs' sums are added to C in order. Bias and ReLU follow, with
// the bits that [Set.Add] and [Set.ReLU] would give. Accumulate starts from C's
// old value, so past one run it is not the same as adding the whole product.
type Product struct {
	C    Matrix // ColStride must be 1, and it must not overlap A or B
	A, B Matrix

	Accumulate bool
	Bias       []float32 // one for each column of C, or nil
	ReLU       bool
}

// Slice returns the product that computes only the given rows and columns of C.
func (p Product) Slice(top, bottom, left, right int) Product {
	p.C = p.C.Slice(top, bottom, left, right)
	p.A = p.A.Slice(top, bottom, 0, p.A.Cols)
	p.B = p.B.Slice(0, p.B.Rows, left, right)
	if p.Bias != nil {
		p.Bias = p.Bias[left:right]
	}
	return p
}

// Scratch is the working memory of matrix products, for one goroutine. The zero
// value is ready, and allocates under 1 MiB on first use.
type Scratch struct {
	b []float32
}

// MatMul computes a product on the calling goroutine. It panics if the shapes
// do not fit.
func (s Set) MatMul(p Product, scratch *Scratch) {
	p.check()
	p.plain(scratch)
}

func (p *Product) check() {
	a, b, c := &p.A, &p.B, &p.C
	if a.Rows != c.Rows || b.Cols != c.Cols || a.Cols != b.Rows {
		panic(fmt.Sprintf("kernel: product of %dx%d and %dx%d into %dx%d", a.Rows, a.Cols, b.Rows, b.Cols, c.Rows, c.Cols))
	}
	if !a.valid() || !b.valid() || !c.valid() || c.ColStride != 1 || p.Bias != nil && len(p.Bias) < c.Cols {
		panic("kernel: an operand of a product does not fit its slice")
	}
}

func (p *Product) plain(*Scratch) {
	a, b := &p.A, &p.B
	for i := range p.C.Rows {
		row := p.C.Row(i)
		for j := range row {
			if !p.Accumulate {
				row[j] = 0
			}
			for lo := 0; lo < a.Cols; lo += SumBlock {
				var sum float32
				for k := lo; k < min(lo+SumBlock, a.Cols); k++ {
					sum += float32(a.Data[i*a.RowStride+k*a.ColStride] * b.Data[k*b.RowStride+j*b.ColStride])
				}
				row[j] += sum
			}
		}
		if p.Bias != nil {
			Go.Add(row, row, p.Bias)
		}
		if p.ReLU {
			Go.ReLU(row, row)
		}
	}
}
