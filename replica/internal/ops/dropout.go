package ops

import (
	"fmt"

	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Dropout zeroes elements with the probability Factor. Its gradient draws the same mask.
const Dropout ir.Kind = "dropout"

func init() {
	define(Dropout, Def{
		Shape: func(s *Signature) error {
			if !(s.Factor >= 0 && s.Factor < 1) {
				return fmt.Errorf("dropout: the probability %v must be at least 0 and below 1", s.Factor)
			}
			return sameType(s)
		},
		Kernel: func(x *Exec) Kernel {
			n := x.out(0).Shape.Len()
			return x.split(n, 1, func(t *thread, lo, hi int) {
				stream := random.New(x.Seed, random.Dropout, uint64(x.Step), uint64(x.Index))
				t.Dropout(x.Dst[0][lo:hi], x.Src[0][lo:hi], x.Factor, stream, x.FirstElement(n)+uint64(lo))
			})
		},
		Inference: toIdentity,
		Gradient:  selfAdjoint, InPlace: []int{0}, Traits: Random,
	})
}

func toIdentity(op *ir.Op) { op.Code, op.In = ir.Code{Kind: Reshape}, op.In[:1] }
