package kernel

import "fmt"

// SumBlock is the number of terms that a matrix product sums at a time.
const SumBlock = 256

// A Product describes C = A·B, with optional steps fused in.
//
// For each element of C, each run of [SumBlock] terms is summed in order from
// zero, and the runs' sums are added to C in order, never as -0. Bias, ReLU and D
// follow, with the bits that [Set.Add], [Set.ReLU] and [Set.Mul] would give. Accumulate
// starts from C's old value, so past one run it is not the same as adding the whole product.
//
// The four ways to compute it (blocks.go, sparse.go, pairs.go and transposed.go) give the same bits.
type Product struct {
	C    Matrix // ColStride must be 1, and it must not overlap A or B
	A, B Matrix

	Accumulate bool
	Bias       []float32 // one for each column of C, or nil
	ReLU       bool
	// Then combines each element with that of D, which is laid out as C's Data and must not overlap it.
	// The tiles fetch D while they multiply, so it costs no pass over memory.
	Then Combination
	D    []float32
	// Stream hints that C will have left the caches before it is read, so that it
	// had better not pass through them.
	Stream bool
	// BFloat16 promises that A and B hold only values of that format, which some CPUs multiply twice as fast.
	BFloat16 bool

	paired bool // each element of A and B is two terms
}

// A Combination is the last step of a [Product]. The zero value is none.
type Combination uint8

// The combinations.
const (
	PlusD Combination = iota + 1
	TimesD
)

// Slice returns the product that computes only the given rows and columns of C.
func (p Product) Slice(top, bottom, left, right int) Product {
	if p.Then != 0 {
		p.D = p.d().Slice(top, bottom, left, right).Data
	}
	p.C = p.C.Slice(top, bottom, left, right)
	p.A = p.A.Slice(top, bottom, 0, p.A.Cols)
	p.B = p.B.Slice(0, p.B.Rows, left, right)
	if p.Bias != nil {
		p.Bias = p.Bias[left:right]
	}
	return p
}

func (p *Product) d() Matrix { return Matrix{p.D, p.C.Rows, p.C.Cols, p.C.RowStride, 1} }

// CutsRows reports whether threads had better share a product's rows than its columns.
// Each prepares the whole of the operand that is not cut, and a sparse A is the dearer.
func (s Set) CutsRows(p *Product) bool {
	return p.C.Rows >= p.C.Cols || 3*p.C.Rows >= p.C.Cols && p.A.Cols > 0 && s.worthSkipping(p)
}

// MatMul computes a product on the calling goroutine. It panics if the shapes
// do not fit.
func (s Set) MatMul(p Product, scratch *Scratch) {
	p.check()
	switch {
	case p.C.Rows == 0 || p.C.Cols == 0:
	case p.Then != 0 && !s.tilesCombine(&p):
		combine, d := [...]func(Set, []float32, []float32, []float32){PlusD: Set.Add, TimesD: Set.Mul}[p.Then], p.d()
		p.Then = 0
		s.MatMul(p, scratch)
		for i := range d.Rows {
			combine(s, p.C.Row(i), p.C.Row(i), d.Row(i))
		}
	case p.A.Cols == 0:
		s.withoutTerms(&p)
	case s.worthPairing(&p):
		scratch.multiplyPairs(s, &p)
	case s.worthTransposing(&p):
		scratch.multiplyTransposed(s, &p)
	default:
		scratch.multiply(s, &p)
	}
}

// tilesCombine reports whether all of a product goes through the float32 tiles of the assembly, where it lies.
func (s Set) tilesCombine(p *Product) bool {
	lanes, _ := s.tileShape()
	return s != Go && p.C.Cols%lanes == 0 && p.A.Cols > 0 && !s.worthPairing(p) && !s.worthTransposing(p) && !s.worthSkipping(p)
}

func (p *Product) check() {
	a, b, c := &p.A, &p.B, &p.C
	if a.Rows != c.Rows || b.Cols != c.Cols || a.Cols != b.Rows {
		panic(fmt.Sprintf("kernel: product of %dx%d and %dx%d into %dx%d", a.Rows, a.Cols, b.Rows, b.Cols, c.Rows, c.Cols))
	}
	if !a.valid() || !b.valid() || !c.valid() || c.ColStride != 1 || p.Bias != nil && len(p.Bias) < c.Cols || p.Then != 0 && !p.d().valid() {
		panic("kernel: an operand of a product does not fit its slice")
	}
}

func (s Set) withoutTerms(p *Product) {
	for i := range p.C.Rows {
		row := p.C.Row(i)
		if !p.Accumulate {
			clear(row)
		}
		if p.Bias != nil {
			s.Add(row, row, p.Bias)
		}
		if p.ReLU {
			s.ReLU(row, row)
		}
	}
}
