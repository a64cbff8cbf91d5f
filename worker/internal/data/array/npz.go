package array

import (
	"archive/zip"
	"bufio"
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// Archive is a file from numpy.savez or numpy.savez_compressed.
type Archive struct {
	name    string
	size    int64
	members map[string]*zip.File
}

// IsNPZ reports whether a file starts like a zip archive.
func IsNPZ(file *input.File) bool { return file.HasPrefix("PK\x03\x04") }

// NPZ lists an archive's arrays. A gzipped archive is held in memory, since its index is at its end.
func NPZ(file *input.File) (*Archive, error) {
	at, size := file.At, file.Limit
	if at == nil {
		content, err := io.ReadAll(file)
		if err != nil {
			return nil, input.ReadError(file.Name, err)
		}
		at, size = bytes.NewReader(content), int64(len(content))
	}
	index, err := zip.NewReader(at, size)
	if err != nil {
		return nil, input.ReadError(file.Name, err)
	}
	z := &Archive{name: file.Name, size: size, members: map[string]*zip.File{}}
	for _, member := range index.File {
		if name, ok := strings.CutSuffix(member.Name, ".npy"); ok {
			z.members[name] = member
		}
	}
	if len(z.members) == 0 {
		return nil, fault.Inputf("%s is a zip archive with no NumPy array in it; unpack it, or save a spreadsheet as CSV", file.Name)
	}
	return z, nil
}

// Names returns the names of the arrays, sorted.
func (z *Archive) Names() []string { return slices.Sorted(maps.Keys(z.members)) }

// Open reads the header of the array with one of the Names.
func (z *Archive) Open(name string) (*Array, error) {
	member, label := z.members[name], z.name+"["+name+"]"
	r, err := member.Open()
	if err != nil {
		return nil, input.ReadError(label, err)
	}
	limit := min(member.UncompressedSize64, uint64(z.size*input.MaxExpansion))
	return readNPY(label, bufio.NewReader(r), int64(limit))
}
