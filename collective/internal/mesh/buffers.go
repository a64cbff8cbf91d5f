package mesh

import (
	"math/bits"
	"sync"
)

// pools holds, at index i, buffers with room for a header and 1<<i bytes.
var pools [bits.UintSize]sync.Pool

func sizeClass(n int) int { return bits.Len(uint(max(n-headerSize, 1) - 1)) }

// borrow returns a buffer of n bytes with any content. Giving it back is optional.
func borrow(n int) *[]byte {
	class := sizeClass(n)
	if b, ok := pools[class].Get().(*[]byte); ok {
		*b = (*b)[:n]
		return b
	}
	b := make([]byte, n, headerSize+1<<class)
	return &b
}

func giveBack(b *[]byte) { pools[sizeClass(cap(*b))].Put(b) }

// withJoined lends use the parts as one slice.
func withJoined(parts [][]byte, use func([]byte) error) error {
	frame := borrow(total(parts))
	defer giveBack(frame)
	rest := *frame
	for _, part := range parts {
		rest = rest[copy(rest, part):]
	}
	return use(*frame)
}
