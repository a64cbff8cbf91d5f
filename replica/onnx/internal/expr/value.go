package expr

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/replica"
)

// Type is the kind of a value's elements. Widths are not told apart: the device decides those.
type Type int

// The types. On the device, the last two are int32.
const (
	Float Type = iota
	Int
	Bool
)

func (t Type) String() string { return [...]string{"float", "integer", "boolean"}[t] }

// Value is a tensor of one use of the file's graph. It never changes.
type Value struct {
	Type  Type
	Shape []int
	// Varies is set if it depends on the input. Otherwise Weight names a weight on which it depends, if any.
	Varies bool
	Weight string

	b       *Builder
	trained bool // it depends on a trained weight
	at      Place

	// What patterns look at.
	op       string
	in       []*Value
	axes     []int
	items    []*Value // of a sequence
	logits   *Value   // of a log softmax
	number   float64
	withReLU func() *Value // if the operation can end in one

	emit func(e *emitter, in []placed) placed

	// A constant keeps one element along each axis on which all are equal, so a mask does not grow with the batch.
	data   []float64
	stored []int
}

// Place is where in the file a value comes from.
type Place struct{ Location, Layer string }

// Builder makes the values of one use of a graph.
type Builder struct {
	// At is given to the values that follow.
	At     Place
	values []*Value
	folded int
}

// The limits on what a file can ask for.
const (
	maxAxes     = 16
	maxValues   = 1 << 20
	maxElements = 1 << 31 // of one tensor
	maxFolded   = 1 << 27 // elements of all constants
)

// Error is a mistake in a file, or something in it that is not supported.
type Error struct{ error }

// Require panics with an [Error] unless ok.
func Require(ok bool, format string, args ...any) {
	if !ok {
		panic(Error{fmt.Errorf(format, args...)})
	}
}

// Catch runs f, and returns the [Error] with which it panics, if any.
func Catch(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case Error:
			err = r.error
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

// Elements is the number in a tensor of the given shape, which must be within the limits.
func Elements(shape []int) int {
	Require(len(shape) <= maxAxes, "a tensor of %d axes has more than %d", len(shape), maxAxes)
	n := 1
	for _, extent := range shape {
		Require(extent >= 0 && extent <= maxElements/n, "a tensor of shape %v is out of range", shape)
		n *= max(extent, 1)
	}
	if slices.Contains(shape, 0) {
		return 0
	}
	return n
}

// Rank is the number of axes.
func (v *Value) Rank() int { return len(v.Shape) }

// Len is the number of elements.
func (v *Value) Len() int { return Elements(v.Shape) }

// Axis checks an axis, and counts it from the start.
func (v *Value) Axis(axis int) int { return Axis(axis, v.Rank()) }

// Dim is the extent of an axis.
func (v *Value) Dim(axis int) int { return v.Shape[v.Axis(axis)] }

// Axis checks an axis of a tensor of the given rank, and counts it from the start.
func Axis(axis, rank int) int {
	Require(axis >= -rank && axis < rank, "a tensor of %d axes has no axis %d", rank, axis)
	return (axis + rank) % rank
}

func (v *Value) String() string { return fmt.Sprint(v.Type, v.Shape) }

// add records a value that the device computes. One with no elements is a constant.
func (b *Builder) add(v Value) *Value {
	if v.Len() == 0 {
		return b.Constant(v.Type, v.Shape, nil)
	}
	Require(len(b.values) < maxValues, "the graph has more than %d operations", maxValues)
	for _, in := range v.in {
		Require(in.Len() > 0, "an operand of shape %v has no elements", in.Shape)
		v.Varies, v.trained = v.Varies || in.Varies, v.trained || in.trained
		if v.Weight == "" {
			v.Weight = in.Weight
		}
	}
	if v.b, v.at = b, b.At; v.Varies {
		v.Weight = ""
	}
	b.values = append(b.values, &v)
	return &v
}

// derive adds an operation whose first operand is v, and whose result has v's type.
func (v *Value) derive(op string, shape []int, emit func(e *emitter, in []placed) placed, others ...*Value) *Value {
	return v.b.add(Value{Type: v.Type, Shape: shape, op: op, in: append([]*Value{v}, others...), emit: emit})
}

func (v *Value) needFloat() { Require(v.Type == Float, "needs floats, not %v", v) }

// Input stands for a tensor of the graph, whose samples it cuts into batches of the given size.
// A last batch that is short is filled with copies of the first sample.
func (b *Builder) Input(x replica.Tensor, t Type, batch int) *Value {
	shape := x.Shape()
	copies, missing := 1, 0
	if len(shape) > 0 {
		copies = (shape[0] + batch - 1) / batch
		missing, shape[0] = copies*batch-shape[0], batch
	}
	return b.add(Value{Type: t, Shape: shape, Varies: true, emit: func(e *emitter, _ []placed) placed {
		if e.batch, e.copies, e.missing = batch, copies, missing; missing > 0 {
			x = x.Concat(0, x.Slice(0, 0, 1).Broadcast(append([]int{missing}, shape[1:]...)...))
		}
		return inOrder(x, copies, shape)
	}})
}

// Weight stands for a trained or a frozen weight, which is declared only if the output needs it.
func (b *Builder) Weight(name string, shape []int, values []float32, trained bool) *Value {
	return b.add(Value{Shape: shape, Weight: name, trained: trained, op: "weight", emit: func(e *emitter, _ []placed) placed {
		if trained {
			return inOrder(e.g.Weight(name, replica.Loaded(values), shape...), 1, shape)
		}
		return inOrder(e.g.FrozenWeight(name, replica.Loaded(values), shape...), 1, shape)
	}})
}

// Sequence holds values that the file keeps in a list. It is no tensor, and never reaches the device.
func (b *Builder) Sequence(items []*Value) *Value {
	b.spend(len(items))
	return b.add(Value{op: "sequence", items: items, emit: func(*emitter, []placed) placed {
		Require(false, "a sequence is used as a tensor")
		return placed{}
	}})
}

// Items returns those of a sequence.
func (v *Value) Items() []*Value {
	Require(v.op == "sequence", "needs a sequence, not %v", v)
	return slices.Clone(v.items)
}

// Count returns the numbers from 0 to n-1.
func Count(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func pick(values, indexes []int) []int {
	picked := make([]int, len(indexes))
	for i, index := range indexes {
		picked[i] = values[index]
	}
	return picked
}

// with returns a copy of shape with one extent changed.
func with(shape []int, axis, extent int) []int {
	shape = slices.Clone(shape)
	shape[axis] = extent
	return shape
}

func ones(n int) []int { return slices.Repeat([]int{1}, n) }
