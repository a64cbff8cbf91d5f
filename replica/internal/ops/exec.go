package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/cast"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/threadpool"
)

// A Kernel runs an op on the current micro batch. An error stops the run.
type Kernel func() error

// Exec is an op on one IPU of one replica.
type Exec struct {
	Op
	*IPU
	// Src and Dst are the operands and the results. The machine sets them before each run.
	Src, Dst [][]float32
}

// IPU is what the ops of one IPU share.
type IPU struct {
	Machine  Machine
	Pool     *threadpool.Pool
	Replicas *collective.Group
	// NaNOnOverflow chooses what a result too large for float16 becomes.
	NaNOnOverflow bool

	// Where the run is. Batch counts micro batches from the start of the call, and Micro within the step.
	Context            context.Context
	Seed               uint64
	Step, Batch, Micro int
}

// Machine is what an operator may ask of the replica that runs it.
type Machine interface {
	// These bind the ops that reach the host or the optimizer.
	Infeed(x *Exec) Kernel
	Outfeed(x *Exec) Kernel
	CallHost(x *Exec) Kernel
	FinishGradient(x *Exec) Kernel

	LossScale() float32
	// Accumulator describes the one that op writes. If carried, even a step's first micro batch
	// must add to it. If streamed, it will have left the caches before it is read.
	Accumulator(op *ir.Op) (carried, streamed bool)
}

// FirstElement is where this micro batch's n elements start in the global batch, which is laid out
// [micro batch][replica]. Random numbers are drawn by that position, whichever replica computes it.
func (u *IPU) FirstElement(n int) uint64 {
	return uint64(u.Micro*u.Replicas.Size()+u.Replicas.Rank()) * uint64(n)
}

// Failf blames the op.
func (x *Exec) Failf(cause ir.Cause, format string, args ...any) error {
	return ir.Failf(cause, x.Source, "op %s on replica %d at step %d: %w", x.Name, x.Replicas.Rank(), x.Step+1, fmt.Errorf(format, args...))
}

type thread = threadpool.Thread

// elementGrain is the least number of elements worth handing to another thread.
const elementGrain = 8192

// split makes a kernel that shares n items, of so many elements each, among the threads.
func (x *Exec) split(n, elements int, body func(t *thread, lo, hi int)) Kernel {
	return func() error {
		x.Pool.Split(n, ceilDiv(elementGrain, elements), body)
		return nil
	}
}

// each is split for a body that takes one item, such as a row, at a time.
func (x *Exec) each(n, elements int, body func(t *thread, i int)) Kernel {
	return x.split(n, elements, func(t *thread, lo, hi int) {
		for i := lo; i < hi; i++ {
			body(t, i)
		}
	})
}

// serial makes a kernel of a function that runs on one thread.
func (x *Exec) serial(body func(t *thread)) Kernel {
	return func() error {
		body(x.Pool.Thread)
		return nil
	}
}

// accumulates returns a function that tells whether this micro batch adds to the result, or overwrites it.
func (x *Exec) accumulates() func() bool {
	carried, _ := x.Machine.Accumulator(x.Op.Op)
	return func() bool { return carried || x.Adds && x.Micro > 0 }
}

// InOrder makes one kernel of several.
func InOrder(kernels ...Kernel) Kernel {
	return func() error {
		for _, run := range kernels {
			if err := run(); err != nil {
				return err
			}
		}
		return nil
	}
}

// indexed guards a kernel whose second operand holds indexes below n. They come from users' data.
func (x *Exec) indexed(what string, n int, run Kernel) Kernel {
	return func() error {
		indexes := Ints(x.Src[1])
		if at := slices.IndexFunc(indexes, func(i int32) bool { return i < 0 || int(i) >= n }); at >= 0 {
			return x.Failf(ir.Misuse, "%s %d, at position %d, is not from 0 to %d", what, indexes[at], at, n-1)
		}
		return run()
	}
}

// Format gives the kernels' name for a half type, and 0 for any other.
func Format(t ir.DType) kernel.Half {
	switch t {
	case ir.Float16:
		return kernel.Float16
	case ir.BFloat16:
		return kernel.BFloat16
	}
	return 0
}

// Ints views an int32 value's memory as what it holds.
func Ints(x []float32) []int32 { return cast.Slice[int32](x) }

// Floats views integers as a value's memory.
func Floats(x []int32) []float32 { return cast.Slice[float32](x) }

// Fill sets every element to v.
func Fill(x []float32, v float32) {
	for i := range x {
		x[i] = v
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func row(x []float32, i, cols int) []float32 { return x[i*cols:][:cols] }
