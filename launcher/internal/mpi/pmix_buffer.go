package mpi

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// PMIx packs its values big-endian. Each item starts with a count of 32 bits, which the
// fields inside it lack. This is the format of version 3, which newer clients speak too.

// The types of values.
const (
	typeBool       = 1
	typeString     = 3
	typeUint16     = 13
	typeUint32     = 14
	typeUint64     = 15
	typeByteObject = 27
	typeRank       = 40
)

type rankValue uint32

// buffer is a message that is being packed.
type buffer []byte

func (b buffer) uint16(n uint16) buffer { return binary.BigEndian.AppendUint16(b, n) }
func (b buffer) uint32(n uint32) buffer { return binary.BigEndian.AppendUint32(b, n) }
func (b buffer) item() buffer           { return b.uint32(1) }

func (b buffer) string(s string) buffer {
	return append(append(b.uint32(uint32(len(s)+1)), s...), 0)
}

func (b buffer) bytes(data []byte) buffer {
	return append(binary.BigEndian.AppendUint64(b.uint16(typeUint64), uint64(len(data))), data...)
}

func (b buffer) pair(key string, value any) buffer {
	switch b = b.item().string(key); v := value.(type) {
	case bool:
		return append(b.uint16(typeBool), map[bool]byte{true: 1}[v])
	case string:
		return b.uint16(typeString).string(v)
	case uint16:
		return b.uint16(typeUint16).uint16(v)
	case int:
		return b.uint16(typeUint32).uint32(uint32(v))
	case rankValue:
		return b.uint16(typeRank).uint32(uint32(v))
	default:
		return b.uint16(typeByteObject).bytes(v.(buffer))
	}
}

// reader unpacks a message. Past its end it gives zeros, and is short.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.data, r.short = nil, true
		return make([]byte, min(n, 8))
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte     { return r.take(1)[0] }
func (r *reader) uint32() uint32 { return binary.BigEndian.Uint32(r.take(4)) }
func (r *reader) item() *reader  { r.uint32(); return r }

func (r *reader) size() uint64 {
	r.take(2) // its type
	return binary.BigEndian.Uint64(r.take(8))
}

func (r *reader) string() string {
	return strings.TrimSuffix(string(r.take(uint64(r.uint32()))), "\x00")
}

// terminated reads a string of the handshake, which has no length before it.
func (r *reader) terminated() string {
	text, _, _ := bytes.Cut(r.data, []byte{0})
	r.take(uint64(len(text) + 1))
	return string(text)
}
