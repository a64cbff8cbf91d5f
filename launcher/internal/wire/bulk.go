package wire

import "sync"

// PieceSize is the most of a file or a snapshot that one message carries.
const PieceSize = 256 << 10

// pieces holds whole ones. The launcher's and agents' heaps are so small that
// fresh ones would set off a collection every few.
var pieces = sync.Pool{New: func() any { return new([PieceSize]byte) }}

// NewBulk returns bytes of any content, which [Recycle] can take back.
func NewBulk(size int) []byte {
	if size != PieceSize {
		return make([]byte, size)
	}
	return pieces.Get().(*[PieceSize]byte)[:]
}

// Recycle takes back the bulk of a body that nobody will read again. That must
// have been received, or come from [NewBulk].
func Recycle(body any) {
	if _, bulk := WithoutBulk(body); len(bulk) == PieceSize {
		pieces.Put((*[PieceSize]byte)(bulk))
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
