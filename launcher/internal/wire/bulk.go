package wire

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
