package mesh

import (
	"encoding/binary"
	"errors"
)

type kind uint8

const (
	data     kind = iota
	credit        // Value is the further bytes that may be sent
	question      // Value pairs it with its answer
	answer
	notice
	route // Value is 1 if long messages will come directly
	abort
	goodbye
)

// A Stream is an ordered series of messages from one rank to another.
type Stream struct {
	Group    uint64
	From, To uint32
	Slot     uint8
}

// A header starts every frame.
type header struct {
	kind   kind
	sender int    // the member
	seq    uint64 // counts all frames from that member to this one
	stream Stream
	value  uint64 // for data, the signature of the sender's call
}

const (
	wireVersion  = 1
	headerSize   = 40
	largestFrame = 512<<10 + headerSize
)

func (h *header) append(b []byte) []byte {
	le := binary.LittleEndian
	b = append(b, wireVersion, byte(h.kind), h.stream.Slot, 0)
	b = le.AppendUint32(b, uint32(h.sender))
	b = le.AppendUint64(b, h.seq)
	b = le.AppendUint64(b, h.stream.Group)
	b = le.AppendUint32(b, h.stream.From)
	b = le.AppendUint32(b, h.stream.To)
	return le.AppendUint64(b, h.value)
}

var errBadFrame = errors.New("a frame arrived that this release of polaunch did not write")

func parseHeader(b []byte, members int) (header, error) {
	le := binary.LittleEndian
	if len(b) < headerSize || b[0] != wireVersion || kind(b[1]) > goodbye || le.Uint32(b[4:]) >= uint32(members) {
		return header{}, errBadFrame
	}
	return header{
		kind:   kind(b[1]),
		sender: int(le.Uint32(b[4:])),
		seq:    le.Uint64(b[8:]),
		stream: Stream{Group: le.Uint64(b[16:]), From: le.Uint32(b[24:]), To: le.Uint32(b[28:]), Slot: b[2]},
		value:  le.Uint64(b[32:]),
	}, nil
}

func total(parts [][]byte) (bytes int) {
	for _, part := range parts {
		bytes += len(part)
	}
	return bytes
}
