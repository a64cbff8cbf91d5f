package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The losses, one for each sample.
const (
	CrossEntropy     ir.Kind = "cross_entropy"             // logits, labels
	crossEntropyGrad ir.Kind = "cross_entropy_grad"        // dy, logits, labels
	LogisticLoss     ir.Kind = "binary_cross_entropy"      // logits, targets
	logisticLossGrad ir.Kind = "binary_cross_entropy_grad" // dy, logits, targets
	SquaredError     ir.Kind = "squared_error"
)

func init() {
	define(CrossEntropy, Def{
		Shape: func(s *Signature) error {
			logits, labels := s.in(0).Shape, s.in(1)
			if len(logits) == 0 || labels.DType != ir.Int32 || !slices.Equal(labels.Shape, logits[:len(logits)-1]) {
				return fmt.Errorf("cross entropy: logits %v need int32 labels of that shape less its last axis, not %v", logits, labels)
			}
			return cmp.Or(s.needFloats(1), s.returns(float32s(labels.Shape...)))
		},
		Kernel:   crossEntropy,
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(crossEntropyGrad, dy, b.In[0], b.In[1]) },
		Traits:   AnyType | Loss,
	})
	define(crossEntropyGrad, Def{Kernel: crossEntropyGradient, InPlaceAll: []int{1}})

	define(LogisticLoss, elementwiseLoss(logisticLoss, func(b *Backward, dy ir.ID) {
		b.giveBoth(b.emit(logisticLossGrad, b.out(0), dy, b.In[0], b.In[1]), b.scale(b.emit(Mul, b.out(0), dy, b.In[0]), -1))
	}))
	define(logisticLossGrad, Def{Kernel: func(x *Exec) Kernel {
		return x.serial(func(t *thread) {
			t.Sigmoid(x.Dst[0], x.Src[1])
			t.Sub(x.Dst[0], x.Dst[0], x.Src[2])
			t.Mul(x.Dst[0], x.Dst[0], x.Src[0])
		})
	}})

	define(SquaredError, elementwiseLoss(squaredError, func(b *Backward, dy ir.ID) {
		dx := b.emit(Mul, b.out(0), b.emit(Sub, b.out(0), b.In[0], b.In[1]), b.scale(dy, 2))
		b.giveBoth(dx, b.scale(dx, -1))
	}))
}

func crossEntropy(x *Exec) Kernel {
	rows, classes := x.in(0).Shape.Matrix()
	step := ceilDiv(1024, classes)
	return x.indexed("label", classes, x.split(rows, classes, func(t *thread, lo, hi int) {
		for ; lo < hi; lo += step {
			losses, logits, labels := x.Dst[0][lo:min(lo+step, hi)], x.Src[0][lo*classes:], Ints(x.Src[1])[lo:]
			n, scratch := len(losses), t.Buffer(step*(classes+2))
			tops, sums := scratch[n*classes:][:n], scratch[n*classes+n:]
			t.ExpSums(scratch[:n*classes], logits, tops, sums, 1)
			for i, top := range tops {
				losses[i] = float32(math.Log(float64(sums[i]))) + (top - row(logits, i, classes)[labels[i]])
			}
		}
	}))
}

// crossEntropyGradient scales once where all samples weigh the same, as they do under a mean.
func crossEntropyGradient(x *Exec) Kernel {
	rows, classes := x.in(1).Shape.Matrix()
	var uniform bool
	run := x.split(rows, classes, func(t *thread, lo, hi int) {
		total := float32(1)
		if uniform {
			total = x.Src[0][0]
		}
		t.Softmax(x.Dst[0][lo*classes:hi*classes], x.Src[1][lo*classes:], classes, 1, total)
		for i := lo; i < hi; i++ {
			dx := row(x.Dst[0], i, classes)
			if dx[Ints(x.Src[2])[i]] -= total; !uniform {
				t.Scale(dx, dx, x.Src[0][i])
			}
		}
	})
	return func() error {
		uniform = !slices.ContainsFunc(x.Src[0], func(weight float32) bool { return weight != x.Src[0][0] })
		return run()
	}
}

// elementwiseLoss does not broadcast: [n,1] against [n] would quietly compare every pair.
func elementwiseLoss(f binaryFunc, gradient func(b *Backward, dy ir.ID)) Def {
	shape := func(s *Signature) error {
		if !slices.Equal(s.in(0).Shape, s.in(1).Shape) {
			return fmt.Errorf("%s: the predictions are %v and the targets %v; they must be equal", s.Kind, s.in(0).Shape, s.in(1).Shape)
		}
		return s.returns(float32s(s.in(0).Shape...))
	}
	return Def{Shape: shape, Kernel: binaryKernel(f), Gradient: gradient, Traits: Loss}
}

// logisticLoss does not overflow for large logits.
func logisticLoss(_ kernel.Set, losses, logits, targets []float32) {
	for i := range losses {
		x := float64(logits[i])
		losses[i] = float32(max(x, 0) - float64(x*float64(targets[i])) + math.Log1p(math.Exp(-math.Abs(x))))
	}
}

func squaredError(s kernel.Set, dst, a, b []float32) {
	s.Sub(dst, a, b)
	s.Mul(dst, dst, dst)
}
