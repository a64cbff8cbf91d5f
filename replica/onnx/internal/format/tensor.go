package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/x448/float16"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/polaunch/polaunch/internal/cast"
)

// DataType is ONNX's number for a type of element.
type DataType int32

// The types that can be read.
const (
	Float32  DataType = 1
	Uint8    DataType = 2
	Int8     DataType = 3
	Int16    DataType = 5
	Int32    DataType = 6
	Int64    DataType = 7
	Bool     DataType = 9
	Float16  DataType = 10
	Float64  DataType = 11
	BFloat16 DataType = 16
)

// Size is an element's bytes, and 0 for a type that cannot be read.
func (t DataType) Size() int {
	switch t {
	case Uint8, Int8, Bool:
		return 1
	case Int16, Float16, BFloat16:
		return 2
	case Float32, Int32:
		return 4
	case Int64, Float64:
		return 8
	}
	return 0
}

// IsFloat reports whether t is a floating-point type that can be read.
func (t DataType) IsFloat() bool {
	return t == Float32 || t == Float64 || t == Float16 || t == BFloat16
}

// Tensor is a TensorProto.
type Tensor struct {
	Name  string
	Type  DataType
	Shape []int
	// Data has the elements in little-endian order. It is empty while they lie in the file that External describes.
	Data     []byte
	External map[string]string
}

// DecodeTensor reads a file that holds one tensor.
func DecodeTensor(data []byte) (*Tensor, error) {
	d := &decoder{}
	return d.tensor(data), d.err
}

func (d *decoder) tensor(data []byte) *Tensor {
	t := &Tensor{}
	var listed []uint64
	list := func(bits uint64) { listed = append(listed, bits) }
	d.message(data, func(f field) {
		switch packed := f.kind == protowire.BytesType; {
		case f.number == 1:
			d.numbers(f, protowire.VarintType, func(bits uint64) { t.Shape = append(t.Shape, int(bits)) })
		case f.number == 2:
			t.Type = DataType(f.bits)
		case f.number == 8:
			t.Name = string(f.bytes)
		case f.number == 9, packed && (f.number == 4 || f.number == 10): // packed floats are raw data by another name
			t.Data = f.bytes
		case f.number == 4, f.number == 5, f.number == 7, f.number == 10:
			d.numbers(f, protowire.VarintType, list)
		case f.number == 13:
			d.entry(&t.External, f.bytes)
		}
	})
	t.Data = slices.Clip(t.Data)
	for _, bits := range listed {
		t.Data = binary.LittleEndian.AppendUint64(t.Data, bits)[:len(t.Data)+t.Type.Size()]
	}
	return t
}

// Bytes is the size that the tensor's type and shape call for. It fails if that is above limit.
func (t *Tensor) Bytes(limit int) (int, error) {
	size := t.Type.Size()
	switch {
	case size == 0:
		return 0, fmt.Errorf("ONNX's data type %d is not supported", t.Type)
	case slices.ContainsFunc(t.Shape, func(extent int) bool { return extent < 0 }):
		return 0, errors.New("an extent is negative")
	}
	for _, extent := range t.Shape {
		if extent > limit/max(size, 1) {
			return 0, fmt.Errorf("its shape %v is too large", t.Shape)
		}
		size *= extent
	}
	return size, nil
}

// Len is the number of elements in Data.
func (t *Tensor) Len() int { return len(t.Data) / t.Type.Size() }

// At returns element i.
func (t *Tensor) At(i int) float64 {
	data, order := t.Data[i*t.Type.Size():], binary.LittleEndian
	switch t.Type {
	case Float32:
		return float64(math.Float32frombits(order.Uint32(data)))
	case Float64:
		return math.Float64frombits(order.Uint64(data))
	case Float16:
		return float64(float16.Frombits(order.Uint16(data)).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(order.Uint16(data)) << 16))
	case Int64:
		return float64(int64(order.Uint64(data)))
	case Int32:
		return float64(int32(order.Uint32(data)))
	case Int16:
		return float64(int16(order.Uint16(data)))
	case Int8:
		return float64(int8(data[0]))
	}
	return float64(data[0])
}

// Floats returns the elements, as a view of Data where that is possible.
func (t *Tensor) Floats() []float32 {
	if t.Type == Float32 && uintptr(unsafe.Pointer(unsafe.SliceData(t.Data)))%4 == 0 {
		return cast.Slice[float32](t.Data)
	}
	values := make([]float32, t.Len())
	if t.Type == Float32 {
		copy(cast.Slice[byte](values), t.Data)
		return values
	}
	for i := range values {
		values[i] = float32(t.At(i))
	}
	return values
}
