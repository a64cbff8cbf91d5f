package ir

import (
	"fmt"
	"strings"
)

// DType is the type that a value has on the device. The simulator holds every float as a float32,
// rounded to its type, so the type decides rounding and planned bytes but not the host's layout.
type DType string

// The element types.
const (
	Float32  DType = "float32"
	Float16  DType = "float16"
	BFloat16 DType = "bfloat16"
	Int32    DType = "int32"
)

// Half reports whether t is a 16-bit float.
func (t DType) Half() bool { return t == Float16 || t == BFloat16 }

// Float reports whether t is a floating-point type.
func (t DType) Float() bool { return t == Float32 || t.Half() }

// Size is the number of bytes that an element takes on the device.
func (t DType) Size() int {
	if t.Half() {
		return 2
	}
	return 4
}

// Shape lists a tensor's extents, outermost first. A scalar has none.
type Shape []int

// Len is the number of elements.
func (s Shape) Len() int {
	n := 1
	for _, d := range s {
		n *= d
	}
	return n
}

// Last is the extent of the innermost axis, and 1 for a scalar.
func (s Shape) Last() int {
	if len(s) == 0 {
		return 1
	}
	return s[len(s)-1]
}

// Matrix gives the number of runs along the innermost axis, and their length.
func (s Shape) Matrix() (rows, cols int) { return s.Len() / s.Last(), s.Last() }

// Strides gives, for each axis, the distance in elements between neighbours along it.
func (s Shape) Strides() []int {
	strides, step := make([]int, len(s)), 1
	for i := len(s) - 1; i >= 0; i-- {
		strides[i] = step
		step *= s[i]
	}
	return strides
}

func (s Shape) String() string { return strings.ReplaceAll(fmt.Sprint([]int(s)), " ", ",") }

// Broadcast aligns two shapes at their last axis and stretches extents of 1, as NumPy does.
func Broadcast(a, b Shape) (Shape, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	out := append(Shape{}, a...)
	tail := out[len(a)-len(b):]
	for i, d := range b {
		if tail[i] != d && tail[i] != 1 && d != 1 {
			return nil, false
		}
		tail[i] = max(tail[i], d)
	}
	return out, true
}

// ID is a value's index in [Graph.Values].
type ID int

// None stands for no value.
const None ID = -1

// Type is a value's element type and shape.
type Type struct {
	DType DType
	Shape Shape `json:",omitempty"`
}

// Bytes is the size of a value of this type on the device.
func (t Type) Bytes() int64 { return int64(t.Shape.Len()) * int64(t.DType.Size()) }

func (t Type) String() string { return string(t.DType) + t.Shape.String() }

// Value is a tensor in a graph.
type Value struct {
	Type
	Name string
	// Key selects the value's random numbers. No optional pass changes it, and a recomputed
	// copy keeps it, so masks and rounding do not depend on how the graph was compiled.
	Key int
}
