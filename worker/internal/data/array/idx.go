package array

import (
	"encoding/binary"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// IsIDX reports whether a file starts like an IDX file, the format of MNIST.
func IsIDX(file *input.File) bool { return file.HasPrefix("\x00\x00") }

// IDX reads the header of an IDX file.
func IDX(file *input.File) (*Array, error) {
	var magic struct {
		Zero       uint16
		Type, Rank uint8
	}
	if err := binary.Read(file, binary.BigEndian, &magic); err != nil {
		return nil, input.ReadError(file.Name, err)
	}
	e, ok := map[uint8]element{
		0x08: {kind: 'u', size: 1}, 0x09: {kind: 'i', size: 1}, 0x0b: {kind: 'i', size: 2},
		0x0c: {kind: 'i', size: 4}, 0x0d: {kind: 'f', size: 4}, 0x0e: {kind: 'f', size: 8},
	}[magic.Type]
	if magic.Zero != 0 || !ok {
		return nil, fault.Inputf("%s is not an IDX file: it starts with %04x%02x%02x", file.Name, magic.Zero, magic.Type, magic.Rank)
	}
	e.order = binary.BigEndian
	sizes := make([]uint32, magic.Rank)
	if err := binary.Read(file, binary.BigEndian, sizes); err != nil {
		return nil, input.ReadError(file.Name, err)
	}
	shape := make([]int, len(sizes))
	for i, size := range sizes {
		shape[i] = int(size)
	}
	return newArray(file.Name, file, file.Limit, e, shape)
}
