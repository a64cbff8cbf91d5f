// Package input opens a user's data file, gzipped or not. It is the bottom of
// the readers: csvfile, array and data build on it.
package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/synced"
)

const (
	bufferSize = 64 << 10
	// MaxExpansion is the most that deflate can expand its input.
	MaxExpansion = 1032
)

// File is the content of a data file, after gzip.
type File struct {
	*bufio.Reader
	Name string // for messages
	// Limit is the most bytes that the content can have: a header that claims more is false.
	Limit int64
	// At reads the content in any order. It is nil for a gzipped file.
	At     io.ReaderAt
	opened *os.File
}

// Open opens a regular file. Its errors name the file and are of kind [fault.Input].
func Open(path string) (*File, error) {
	stat, err := os.Stat(synced.Path(path))
	if err != nil {
		return nil, pathError(path, err)
	}
	if stat.IsDir() {
		return nil, fault.Inputf("%s is a folder; name the data file in it", path)
	}
	if !stat.Mode().IsRegular() {
		return nil, fault.Inputf("%s is not a regular file; data is read more than once, so save it first", path)
	}
	opened, err := os.Open(synced.Path(path))
	if err != nil {
		return nil, pathError(path, err)
	}
	f, err := newFile(path, opened, stat.Size())
	if err != nil {
		_ = opened.Close()
		return nil, err
	}
	f.opened = opened
	return f, nil
}

// FromBytes is Open for a file in memory.
func FromBytes(name string, content []byte) (*File, error) {
	return newFile(name, bytes.NewReader(content), int64(len(content)))
}

func newFile(name string, at io.ReaderAt, size int64) (*File, error) {
	f := &File{Name: name, Limit: size, At: at}
	f.Reader = bufio.NewReaderSize(io.NewSectionReader(at, 0, size), bufferSize)
	if !f.HasPrefix("\x1f\x8b") {
		return f, nil
	}
	content, err := gzip.NewReader(f.Reader)
	if err != nil {
		return nil, ReadError(name, err)
	}
	return &File{Reader: bufio.NewReaderSize(content, bufferSize), Name: name, Limit: size * MaxExpansion}, nil
}

// HasPrefix reports whether the unread content starts with magic.
func (f *File) HasPrefix(magic string) bool {
	head, _ := f.Peek(len(magic)) // a failed read fails again for the file's reader
	return string(head) == magic
}

// Close releases the file.
func (f *File) Close() {
	if f.opened != nil {
		_ = f.opened.Close() // nothing was written
	}
}

// ReadError words a failed read of the named file as bad input.
func ReadError(name string, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return fault.Inputf("%s is cut short; copy or download it again", name)
	}
	return pathError(name, err)
}

func pathError(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fault.Inputf("cannot read %s: %w", path, err)
}
