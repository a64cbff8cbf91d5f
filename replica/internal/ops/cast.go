package ops

import (
	"math"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Cast converts to the type that is asked for.
const Cast ir.Kind = "cast"

func init() {
	define(Cast, Def{
		Shape:  func(s *Signature) error { return s.returns(ir.Type{DType: s.Results[0].DType, Shape: s.in(0).Shape}) },
		Kernel: convert, Gradient: identity, Traits: AnyType,
	})
}

// convert only copies between floats: rounding follows as for any op.
func convert(x *Exec) Kernel {
	switch from, to := x.in(0).DType.Float(), x.out(0).DType.Float(); {
	case from == to:
		return x.serial(func(*thread) { copy(x.Dst[0], x.Src[0]) })
	case to:
		return x.serial(func(*thread) {
			for i, n := range Ints(x.Src[0]) {
				x.Dst[0][i] = float32(n)
			}
		})
	}
	return func() error {
		dst := Ints(x.Dst[0])
		for i, v := range x.Src[0] {
			if !(v >= math.MinInt32 && v < math.MaxInt32) {
				return x.Failf(ir.Misuse, "%v does not fit an int32", v)
			}
			dst[i] = int32(v)
		}
		return nil
	}
}
