package machine

import (
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

type (
	unaryFunc  = func(s kernel.Set, dst, x []float32)
	binaryFunc = func(s kernel.Set, dst, a, b []float32)
)

func unaryKernel(kind ir.Kind) unaryFunc {
	return map[ir.Kind]unaryFunc{
		ir.ReLU: kernel.Set.ReLU, ir.GELU: kernel.Set.GELU, ir.Tanh: kernel.Set.Tanh, ir.Sigmoid: kernel.Set.Sigmoid,
		ir.Exp: kernel.Set.Exp, ir.Sqrt: kernel.Set.Sqrt, ir.Log: logarithm,
	}[kind]
}

func binaryKernel(kind ir.Kind) binaryFunc {
	return map[ir.Kind]binaryFunc{
		ir.Add: kernel.Set.Add, ir.Sub: kernel.Set.Sub, ir.Mul: kernel.Set.Mul, ir.Div: kernel.Set.Div,
		ir.ReLUGrad: kernel.Set.ReLUGrad, ir.GELUGrad: kernel.Set.GELUGrad,
		ir.TanhGrad: kernel.Set.TanhGrad, ir.SigmoidGrad: kernel.Set.SigmoidGrad,
		ir.Equal: equal, ir.SquaredError: squaredError,
	}[kind]
}

func logarithm(_ kernel.Set, dst, x []float32) {
	for i := range dst {
		dst[i] = float32(math.Log(float64(x[i])))
	}
}

func equal(_ kernel.Set, dst, a, b []float32) {
	for i := range dst {
		if a[i] == b[i] {
			dst[i] = 1
		} else {
			dst[i] = 0
		}
	}
}

func squaredError(s kernel.Set, dst, a, b []float32) {
	s.Sub(dst, a, b)
	s.Mul(dst, dst, dst)
}

// bindBinary copies an operand out to full size only if the engine cannot repeat it, as it does a bias.
func (m *Machine) bindBinary(op *ir.Op, l *lane, f binaryFunc) kernelFunc {
	const shortestRepeat = 8
	out := m.shape(op.Out[0])
	var stretch [2]*walk
	for i, v := range op.In {
		s := m.shape(v)
		if s.Len() == out.Len() || i == 1 && s.Len() >= shortestRepeat && isTail(s, out) {
			continue
		}
		stretch[i] = broadcastWalk(s, out)
		if len(l.spare[i]) < out.Len() {
			l.spare[i] = make([]float32, out.Len())
		}
	}
	return plain(func(l *lane) {
		dst, in := l.out(), [2][]float32{l.in(0), l.in(1)}
		for i, w := range stretch {
			if w != nil {
				w.gather(l.spare[i][:len(dst)], in[i])
				in[i] = l.spare[i][:len(dst)]
			}
		}
		l.engine.Binary(f, dst, in[0], in[1])
	})
}

// isTail reports whether whole is part, repeated along leading axes only.
func isTail(part, whole ir.Shape) bool {
	for len(part) > 0 && part[0] == 1 {
		part = part[1:]
	}
	return whole[len(whole)-len(part):].Len() == part.Len()
}

func (m *Machine) bindMath(op *ir.Op) kernelFunc {
	switch op.Kind {
	case ir.Scale:
		scale := func(s kernel.Set, dst, x []float32) { s.Scale(dst, x, op.Factor) }
		return plain(func(l *lane) { l.engine.Unary(scale, l.out(), l.in(0)) })
	case ir.Cast:
		return m.bindCast(op)
	case ir.MatMul:
		return m.bindMatMul(op)
	case ir.Sum, ir.Mean, ir.Max:
		return m.bindReduction(op)
	default:
		return nil
	}
}

// bindCast only copies between floats: rounding follows as for any op.
func (m *Machine) bindCast(op *ir.Op) kernelFunc {
	switch from, to := m.p.Values[op.In[0]].DType.Float(), m.p.Values[op.Out[0]].DType.Float(); {
	case from == to:
		return plain(func(l *lane) { copy(l.out(), l.in(0)) })
	case to:
		return plain(func(l *lane) {
			dst := l.out()
			for i, n := range Ints(l.in(0)) {
				dst[i] = float32(n)
			}
		})
	default:
		return func(l *lane) error {
			dst := Ints(l.out())
			for i, x := range l.in(0) {
				if !(x >= math.MinInt32 && x < math.MaxInt32) {
					return l.failf(ir.Misuse, "%v does not fit an int32", x)
				}
				dst[i] = int32(x)
			}
			return nil
		}
	}
}

func (m *Machine) bindReduction(op *ir.Op) kernelFunc {
	in, out := m.shape(op.In[0]), m.shape(op.Out[0])
	w, columns := broadcastWalk(out, in), out.Len() > 1 && isTail(out, in)
	return plain(func(l *lane) {
		s, dst, x := l.engine.Set(), l.out(), l.in(0)
		if op.Kind == ir.Max {
			fill(dst, float32(math.Inf(-1)))
			w.maxInto(dst, x)
			return
		}
		clear(dst)
		if columns {
			l.engine.AddColumnSums(dst, x)
		} else {
			w.addInto(s, dst, x)
		}
		if op.Kind == ir.Mean {
			s.DivScalar(dst, dst, float32(len(x)/len(dst)))
		}
	})
}

func (m *Machine) bindMatMul(op *ir.Op) kernelFunc {
	batch, rows, terms, columns := m.p.Product(op)
	pieceRows, pieceColumns := rows, columns
	if op.PieceRows > 0 {
		pieceRows, pieceColumns = op.PieceRows, op.PieceColumns
	}
	var partials kernel.Rounding
	if op.HalfPartials {
		partials = m.nearest(m.p.Values[op.Out[0]].DType)
	}
	adds, stream := m.addsTo(op), m.streams(op)
	return plain(func(l *lane) {
		p := kernel.Product{ReLU: op.ReLU, Accumulate: adds(l), Stream: stream}
		if len(op.In) > 2 {
			p.Bias = l.in(2)
		}
		for n := range batch {
			p.A = matrix(l.in(0), n, rows, terms, op.TransA)
			p.B = matrix(l.in(1), n, terms, columns, op.TransB)
			p.C = matrix(l.out(), n, rows, columns, false)
			for top := 0; top < rows; top += pieceRows {
				for left := 0; left < columns; left += pieceColumns {
					piece := p.Slice(top, min(top+pieceRows, rows), left, min(left+pieceColumns, columns))
					l.engine.MatMul(piece, partials)
				}
			}
		}
	})
}

// matrix views the n'th matrix of a batch as rows×columns; a transposed one is stored columns×rows.
func matrix(data []float32, n, rows, columns int, transposed bool) kernel.Matrix {
	data = data[n*rows*columns:][:rows*columns]
	if transposed {
		return kernel.Dense(data, columns, rows).T()
	}
	return kernel.Dense(data, rows, columns)
}
