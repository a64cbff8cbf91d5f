package safetensors

import (
	"fmt"
	"math"

	"github.com/x448/float16"

	"github.com/polaunch/polaunch/internal/cast"
)

// DType is an element type, spelled as in the file.
type DType string

// The element types.
const (
	Bool DType = "BOOL"
	U8   DType = "U8"
	I8   DType = "I8"
	U16  DType = "U16"
	I16  DType = "I16"
	F16  DType = "F16"
	BF16 DType = "BF16"
	U32  DType = "U32"
	I32  DType = "I32"
	F32  DType = "F32"
	U64  DType = "U64"
	I64  DType = "I64"
	F64  DType = "F64"
)

// Size returns the bytes in one element, or 0 for an unknown type.
func (t DType) Size() int {
	switch t {
	case Bool, U8, I8:
		return 1
	case U16, I16, F16, BF16:
		return 2
	case U32, I32, F32:
		return 4
	case U64, I64, F64:
		return 8
	}
	return 0
}

// Info describes a tensor. An empty shape is a scalar.
type Info struct {
	Name  string
	DType DType
	Shape []int
}

// Len returns the number of elements.
func (i Info) Len() int {
	n := 1
	for _, d := range i.Shape {
		n *= d
	}
	return n
}

// Size returns the number of bytes.
func (i Info) Size() int64 { return int64(i.Len()) * int64(i.DType.Size()) }

// check refuses what would make Len and Size meaningless.
func (i Info) check() error {
	size := i.DType.Size()
	if size == 0 {
		return fmt.Errorf("tensor %q has the unsupported type %q", i.Name, i.DType)
	}
	for _, d := range i.Shape {
		if d < 0 || d > math.MaxInt/size {
			return fmt.Errorf("tensor %q has the impossible shape %v", i.Name, i.Shape)
		}
		size *= max(d, 1)
	}
	return nil
}

// Tensor is a tensor in memory, in row-major order.
type Tensor struct {
	Info
	Data []byte
}

// Float32 returns an F32 tensor that shares the memory of values.
func Float32(name string, shape []int, values []float32) Tensor {
	return Tensor{Info{name, F32, shape}, Bytes(values)}
}

// Float32s returns the elements of a floating-point tensor of any width.
// For F32 the result shares the tensor's memory.
func (t Tensor) Float32s() ([]float32, error) {
	switch t.DType {
	case F32:
		return View[float32](t.Data), nil
	case F16, BF16, F64:
		values := make([]float32, t.Len())
		for i := range values {
			values[i] = float32(t.At(i))
		}
		return values, nil
	default:
		return nil, fmt.Errorf("tensor %q has type %s, not a floating-point type", t.Name, t.DType)
	}
}

// At returns element i of a tensor of any type. Integers past 2⁵³ are rounded.
func (t Tensor) At(i int) float64 {
	switch t.DType {
	case F32:
		return at[float32](t.Data, i)
	case F64:
		return at[float64](t.Data, i)
	case F16:
		return float64(float16.Frombits(View[uint16](t.Data)[i]).Float32())
	case BF16:
		return float64(math.Float32frombits(uint32(View[uint16](t.Data)[i]) << 16))
	case I8:
		return at[int8](t.Data, i)
	case I16:
		return at[int16](t.Data, i)
	case I32:
		return at[int32](t.Data, i)
	case I64:
		return at[int64](t.Data, i)
	case U16:
		return at[uint16](t.Data, i)
	case U32:
		return at[uint32](t.Data, i)
	case U64:
		return at[uint64](t.Data, i)
	default:
		return float64(t.Data[i])
	}
}

func at[T Element](data []byte, i int) float64 { return float64(View[T](data)[i]) }

// Element is a Go type whose memory is a tensor's element. Halves are uint16.
type Element = cast.Number

// Bytes returns the memory of values, without a copy.
func Bytes[T Element](values []T) []byte { return cast.Slice[byte](values) }

// View returns the whole elements in data, without a copy.
func View[T Element](data []byte) []T { return cast.Slice[T](data) }
