package arith

// A Type is the type of a buffer's elements.
type Type uint8

// The element types.
const (
	Byte Type = iota
	Float32
	Float64
	Float16
	BFloat16
	Int32
	Int64
	Int8
	Int16
	NumTypes
)

func (t Type) String() string {
	return [NumTypes]string{"byte", "float32", "float64", "float16", "bfloat16", "int32", "int64", "int8", "int16"}[t]
}

// Size returns the bytes in an element.
func (t Type) Size() int { return sizes[t] }

var sizes = [NumTypes]int{Byte: 1, Float32: 4, Float64: 8, Float16: 2, BFloat16: 2, Int32: 4, Int64: 8, Int8: 1, Int16: 2}

// Float reports whether t is a floating-point type.
func (t Type) Float() bool { return t == Float64 || t.Wide() == Float32 }

// Wide returns the type in which partial results of t are kept and sent.
func (t Type) Wide() Type {
	if t == Float16 || t == BFloat16 {
		return Float32
	}
	return t
}
