package safetensors

import (
	"fmt"
	"io"
	"os"
)

// File reads tensors in any order. It is safe for concurrent use.
type File struct {
	Header
	r      io.ReaderAt
	byName map[string]int
	opened *os.File
}

// Open opens the file at path. Its errors name the path.
func Open(path string) (*File, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var f *File
	stat, err := opened.Stat()
	if err == nil {
		f, err = NewFile(opened, stat.Size())
	}
	if err != nil {
		_ = opened.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.opened = opened
	return f, nil
}

// NewFile reads the header of the size bytes in r.
func NewFile(r io.ReaderAt, size int64) (*File, error) {
	size = max(size, 0)
	header, err := ReadHeader(io.NewSectionReader(r, 0, size), size)
	if err != nil {
		return nil, err
	}
	f := &File{Header: *header, r: r, byName: make(map[string]int, len(header.Tensors))}
	for i, entry := range f.Tensors {
		f.byName[entry.Name] = i
	}
	return f, nil
}

// Lookup finds a tensor by name.
func (f *File) Lookup(name string) (Entry, bool) {
	i, ok := f.byName[name]
	if !ok {
		return Entry{}, false
	}
	return f.Tensors[i], true
}

// Section returns a reader of one tensor's bytes.
func (f *File) Section(e Entry) *io.SectionReader {
	return io.NewSectionReader(f.r, e.Offset, e.Size())
}

// Read loads one tensor into new memory.
func (f *File) Read(name string) (Tensor, error) {
	entry, ok := f.Lookup(name)
	if !ok {
		return Tensor{}, fmt.Errorf("there is no tensor %q", name)
	}
	data := make([]byte, entry.Size())
	if _, err := io.ReadFull(f.Section(entry), data); err != nil {
		return Tensor{}, fmt.Errorf("reading tensor %q: %w", name, err)
	}
	return Tensor{entry.Info, data}, nil
}

// Close closes what Open opened. A file from NewFile holds nothing.
func (f *File) Close() error {
	if f.opened == nil {
		return nil
	}
	return f.opened.Close()
}
