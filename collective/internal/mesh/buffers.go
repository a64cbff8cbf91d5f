package mesh

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// A buffer is pooled memory, which several frames may share.
type buffer struct {
	bytes   []byte
	holders atomic.Int32
}

// pools holds, at index i, buffers with room for a header and 1<<i bytes.
var pools [bits.UintSize]sync.Pool

func sizeClass(n int) int { return bits.Len(uint(max(n-headerSize, 1) - 1)) }

// getBuffer returns a buffer of n bytes with any content, and one holder.
func getBuffer(n int) *buffer {
	class := sizeClass(n)
	b, ok := pools[class].Get().(*buffer)
	if !ok {
		b = &buffer{bytes: make([]byte, headerSize+1<<class)}
	}
	b.bytes = b.bytes[:n]
	b.holders.Store(1)
	return b
}

// share adds a holder.
func (b *buffer) share() *buffer {
	b.holders.Add(1)
	return b
}

// release takes a holder away. It is optional, and allowed on nil.
func (b *buffer) release() {
	if b != nil && b.holders.Add(-1) == 0 {
		pools[sizeClass(cap(b.bytes))].Put(b)
	}
}

// withJoined lends use the parts as one slice.
func withJoined(parts [][]byte, use func([]byte) error) error {
	joined := getBuffer(total(parts))
	defer joined.release()
	rest := joined.bytes
	for _, part := range parts {
		rest = rest[copy(rest, part):]
	}
	return use(joined.bytes)
}
