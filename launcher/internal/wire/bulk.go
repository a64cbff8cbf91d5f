package wire

import "sync"

// pooledSize is that of a whole piece of a file or a snapshot. The launcher's and
// agents' heaps are so small that fresh ones would set off a collection every few.
const pooledSize = 256 << 10

var pieces = sync.Pool{New: func() any { return new([pooledSize]byte) }}

// NewBulk returns bytes of any content, which [Recycle] can take back.
func NewBulk(size int) []byte {
	if size != pooledSize {
		return make([]byte, size)
	}
	return pieces.Get().(*[pooledSize]byte)[:]
}

// Recycle takes back the bulk of a body that nobody will read again. That must
// have been received, or come from [NewBulk].
func Recycle(body any) {
	if _, bulk := WithoutBulk(body); len(bulk) == pooledSize {
		pieces.Put((*[pooledSize]byte)(bulk))
	}
}

// Bulky is a body that is mostly one run of bytes, such as a piece of a file. Those
// follow their envelope as they are, because gob would copy them at each level of nesting.
type Bulky interface {
	// WithoutBulk returns a copy of the body that lacks the bytes, and the bytes.
	WithoutBulk() (rest any, bulk []byte)
	// WithBulk puts them back.
	WithBulk(bulk []byte) any
}

// WithoutBulk splits a body if it is [Bulky].
func WithoutBulk(body any) (rest any, bulk []byte) {
	if b, ok := body.(Bulky); ok {
		return b.WithoutBulk()
	}
	return body, nil
}

// WithBulk undoes [WithoutBulk].
func WithBulk(rest any, bulk []byte) any {
	if b, ok := rest.(Bulky); ok {
		return b.WithBulk(bulk)
	}
	return rest
}
