package collective

import (
	"fmt"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/internal/cast"
)

// Float16 holds the bits of an IEEE 754 binary16 number.
type Float16 uint16

// BFloat16 holds the upper 16 bits of a float32.
type BFloat16 uint16

// Element lists the types that collectives carry.
type Element interface {
	float32 | float64 | Float16 | BFloat16 | int8 | int16 | int32 | int64 | byte
}

// A Reduction combines the ranks' values, element by element. Half types are
// combined in float32 and rounded once. Integers wrap around.
type Reduction uint8

// The reductions.
const (
	Sum     Reduction = iota
	Mean              // the sum, divided by the group's size; integers round toward zero
	Product           // in the order of the sum
	Min               // as Go's min: a NaN wins
	Max               // as Go's max: a NaN wins
	And               // bitwise, for integers; on bytes that are 0 or 1 it is the logical one
	Or                // as And
	Xor               // as And
)

func (r Reduction) String() string {
	if r > Xor {
		return fmt.Sprintf("Reduction(%d)", uint8(r))
	}
	return [...]string{"sum", "mean", "product", "min", "max", "and", "or", "xor"}[r]
}

func typeOf[T Element]() arith.Type {
	switch any((*T)(nil)).(type) {
	case *float32:
		return arith.Float32
	case *float64:
		return arith.Float64
	case *Float16:
		return arith.Float16
	case *BFloat16:
		return arith.BFloat16
	case *int8:
		return arith.Int8
	case *int16:
		return arith.Int16
	case *int32:
		return arith.Int32
	case *int64:
		return arith.Int64
	}
	return arith.Byte
}

func bytesOf[T Element](s []T) []byte { return cast.Slice[byte](s) }
