// Package cast views a slice's memory as elements of another type, without a copy.
package cast

import "unsafe"

// Number is a type that holds no pointer, and for which any bits are a value.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Slice returns the whole elements of type To in s, which must be aligned for them.
func Slice[To, From Number](s []From) []To {
	n := len(s) * int(unsafe.Sizeof(From(0))) / int(unsafe.Sizeof(To(0)))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), n)
}
