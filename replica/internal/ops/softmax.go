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
			return x.each(rows, cols, func(t *thread, i int) { softmax(t, row(x.Dst[0], i, cols), row(x.Src[0], i, cols), 1, 1) })
		},
		Gradient:   func(b *Backward, dy ir.ID) { b.giveOp(softmaxGrad, dy, b.Out[0]) },
		InPlaceAll: []int{0},
	})
	define(softmaxGrad, Def{
		Kernel: func(x *Exec) Kernel {
			rows, cols := x.in(0).Shape.Matrix()
			return x.each(rows, cols, func(t *thread, i int) {
				t.SoftmaxGrad(row(x.Dst[0], i, cols), row(x.Src[0], i, cols), row(x.Src[1], i, cols), 1)
			})
		},
		InPlaceAll: []int{0},
	})
}

// softmax sets y = total * softmax(x*scale), for a positive scale.
func softmax(t *thread, y, x []float32, scale, total float32) {
	t.Scale(y, y, total/t.ExpSum(y, x, scale, t.Greatest(x)*scale))
}
