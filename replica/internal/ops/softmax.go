package ops

import "github.com/polaunch/polaunch/replica/internal/ir"

// Softmax works over the last axis.
const (
	Softmax     ir.Kind = "softmax"
	softmaxGrad ir.Kind = "softmax_grad" // dy, y
)

func init() {
	define(Softmax, Def{
		Shape: sameType,
		Kernel: func(x *Exec) Kernel {
			rows, cols := x.in(0).Shape.Matrix()
			return x.split(rows, cols, func(t *thread, lo, hi int) { t.Softmax(x.Dst[0][lo*cols:hi*cols], x.Src[0][lo*cols:], cols, 1, 1) })
		},
		Gradient:   func(b *Backward, dy ir.ID) { b.giveOp(softmaxGrad, dy, b.Out[0]) },
		InPlaceAll: []int{0},
	})
	define(softmaxGrad, Def{
		Kernel: func(x *Exec) Kernel {
			rows, cols := x.in(0).Shape.Matrix()
			return x.split(rows, cols, func(t *thread, lo, hi int) {
				t.SoftmaxGrad(x.Dst[0][lo*cols:hi*cols], x.Src[0][lo*cols:], x.Src[1][lo*cols:], cols, 1)
			})
		},
		InPlaceAll: []int{0},
	})
}
