package ops

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// MatMul takes a, b, and a bias once fused. Unless b is a plain matrix, the two have the same leading axes.
// The other two, which patterns make, take one more operand of the result's shape, and add it or multiply by it last.
const (
	MatMul    ir.Kind = "matmul"
	MatMulAdd ir.Kind = "matmul_add"
	MatMulMul ir.Kind = "matmul_mul"
)

func init() {
	define(MatMul, Def{Shape: matMulShape, Kernel: matMul, Gradient: matMulGradient, Cost: matMulCost, Traits: Mixed | Heavy})
	define(MatMulAdd, Def{Kernel: matMul, Cost: matMulCost, Traits: Heavy})
	define(MatMulMul, Def{Kernel: matMul, Cost: matMulCost, Traits: Heavy})
}

// IsMatMul reports whether an op is any of the three.
func (o Op) IsMatMul() bool { return o.Kind == MatMul || o.Kind == MatMulAdd || o.Kind == MatMulMul }

// Product gives the sizes of a matmul: batch products of m×k by k×n.
// Against a plain matrix b, the leading axes of a are more rows.
func (o Op) Product() (batch, m, k, n int) {
	a, b := o.in(0).Shape, o.in(1).Shape
	k, n = b[len(b)-2], b.Last()
	if o.TransB {
		k, n = n, k
	}
	batch = b.Len() / (k * n)
	return batch, a.Len() / (batch * k), k, n
}

func matMulShape(s *Signature) error {
	a, b := s.in(0).Shape, s.in(1).Shape
	if len(a) < 2 || len(b) < 2 {
		return fmt.Errorf("matmul: shapes %v and %v must each have at least two axes", a, b)
	}
	_, _, k, n := s.Product()
	if a.Last() != k {
		return fmt.Errorf("matmul: shapes %v and %v do not multiply: inner sizes %d and %d differ", a, b, a.Last(), k)
	}
	if len(b) > 2 && !slices.Equal(a[:len(a)-2], b[:len(b)-2]) {
		return fmt.Errorf("matmul: the leading axes of %v and %v do not broadcast", a, b)
	}
	return s.returns(s.promoted(append(slices.Clone(a[:len(a)-1]), n)...))
}

func matMulGradient(b *Backward, dy ir.ID) {
	x, w := b.In[0], b.In[1]
	left, right := x, dy
	if len(b.in(1).Shape) == 2 {
		_, m, k, n := b.Product()
		left, right = b.reshape(x, ir.Shape{m, k}), b.reshape(dy, ir.Shape{m, n})
	}
	if b.TransB {
		left, right = right, left
	}
	b.giveProduct(w, MatMul, ir.Attrs{TransA: true}, left, right)
	b.give(x, b.emitWith(MatMul, ir.Attrs{TransB: !b.TransB}, b.in(0), dy, w))
}

// piece gives the rows and columns of the pieces in which a matmul runs.
func (o Op) piece() (rows, columns int) {
	if o.PieceRows > 0 {
		return o.PieceRows, o.PieceColumns
	}
	_, m, _, n := o.Product()
	return m, n
}

// matMulCost counts as temporary the copies of one piece's operands that the tiles receive, and its running sums.
func matMulCost(o Op) Cost {
	batch, m, k, n := o.Product()
	rows, columns := o.piece()
	partial := 4
	if o.HalfPartials {
		partial = 2
	}
	pieces := int64(ceilDiv(m, rows) * ceilDiv(n, columns))
	temporary := int64(rows*k*o.in(0).DType.Size() + k*columns*o.in(1).DType.Size() + rows*columns*partial)
	cost := Cost{FLOPs: 2 * int64(batch*m) * int64(k*n), Syncs: pieces, Exchange: int64(batch) * pieces * temporary, Temporary: temporary}
	if o.Kind != MatMul {
		cost.Exchange += o.out(0).Bytes() // the last operand
	}
	return cost
}

func matMul(x *Exec) Kernel {
	batch, rows, terms, columns := x.Product()
	pieceRows, pieceColumns := x.piece()
	carried, streamed := x.Machine.Accumulator(x.Op.Op)
	multiply, bfloat16 := x.multiplier(), x.in(0).DType == ir.BFloat16 && x.in(1).DType == ir.BFloat16
	then := map[ir.Kind]kernel.Combination{MatMulAdd: kernel.PlusD, MatMulMul: kernel.TimesD}[x.Kind]
	biased := len(x.In) > 3 || len(x.In) > 2 && then == 0
	return func() error {
		p := kernel.Product{ReLU: x.ReLU, Then: then, Accumulate: carried || x.Adds && x.Micro > 0, Stream: streamed, BFloat16: bfloat16}
		if biased {
			p.Bias = x.Src[2]
		}
		for n := range batch {
			p.A = matrix(x.Src[0], n, rows, terms, x.TransA)
			p.B = matrix(x.Src[1], n, terms, columns, x.TransB)
			p.C = matrix(x.Dst[0], n, rows, columns, false)
			if then != 0 {
				p.D = x.Src[len(x.Src)-1][n*rows*columns:]
			}
			for top := 0; top < rows; top += pieceRows {
				for left := 0; left < columns; left += pieceColumns {
					multiply(p.Slice(top, min(top+pieceRows, rows), left, min(left+pieceColumns, columns)))
				}
			}
		}
		return nil
	}
}

// matrix views the n'th matrix of a batch as rows×columns; a transposed one is stored columns×rows.
func matrix(data []float32, n, rows, columns int, transposed bool) kernel.Matrix {
	if transposed {
		return matrix(data, n, columns, rows, false).T()
	}
	return kernel.Dense(data[n*rows*columns:], rows, columns)
}

// multiplier returns a function that computes a product on all threads.
func (x *Exec) multiplier() func(kernel.Product) {
	var whole kernel.Product
	var byRows bool
	part := func(t *thread, lo, hi int) {
		top, bottom, left, right := 0, whole.C.Rows, lo, hi
		if byRows {
			top, bottom, left, right = lo, hi, 0, whole.C.Cols
		}
		if p := whole.Slice(top, bottom, left, right); x.HalfPartials {
			halfPartials(t, p, Format(x.out(0).DType).OnDevice(x.NaNOnOverflow))
		} else {
			t.Multiply(p)
		}
	}
	return func(p kernel.Product) {
		const minTerms = 1 << 17 // about four microseconds
		whole = p
		n, across, align := p.C.Cols, p.C.Rows, 64
		if byRows = x.Pool.Threads() > 1 && x.Pool.CutsRows(&whole); byRows {
			n, across, align = p.C.Rows, p.C.Cols, 2
		}
		x.Pool.Split(n, align*ceilDiv(minTerms, max(1, align*across*p.A.Cols)), part)
	}
}

// partialsBlock is the number of terms after which half partials are rounded. Bias and ReLU follow the last.
const partialsBlock = 32

func halfPartials(t *thread, p kernel.Product, r kernel.Rounding) {
	terms := func(lo, hi int) (a, b kernel.Matrix) {
		return p.A.Slice(0, p.A.Rows, lo, hi), p.B.Slice(lo, hi, 0, p.B.Cols)
	}
	for lo := 0; lo < p.A.Cols; lo += partialsBlock {
		a, b := terms(lo, min(lo+partialsBlock, p.A.Cols))
		t.Multiply(kernel.Product{C: p.C, A: a, B: b, Accumulate: p.Accumulate})
		p.Accumulate = true
		for i := range p.C.Rows {
			t.Round(p.C.Row(i), p.C.Row(i), r)
		}
	}
	p.A, p.B = terms(0, 0)
	t.Multiply(p)
}
