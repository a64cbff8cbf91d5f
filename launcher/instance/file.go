package instance

import (
	"bufio"
	"io"
	"slices"

	"github.com/polaunch/polaunch/launcher/internal/folder"
)

// Reader reads a file of a [Folder], up to the size that it had when opened.
// It holds nothing that needs closing. Each ReadAt is a round trip to the
// launcher, while Read is buffered.
type Reader struct {
	file     remoteFile
	size     int64
	buffered *bufio.Reader
}

func newReader(f *Folder, name string, size int64) *Reader {
	return &Reader{file: remoteFile{f, name}, size: size}
}

// Size returns the file's length in bytes.
func (r *Reader) Size() int64 { return r.size }

// ReadAt implements [io.ReaderAt].
func (r *Reader) ReadAt(p []byte, offset int64) (int, error) {
	return io.NewSectionReader(r.file, 0, r.size).ReadAt(p, offset)
}

// Read implements [io.Reader].
func (r *Reader) Read(p []byte) (int, error) {
	if r.buffered == nil {
		r.buffered = bufio.NewReaderSize(io.NewSectionReader(r.file, 0, r.size), int(min(r.size, folder.ChunkSize)))
	}
	return r.buffered.Read(p)
}

// Writer writes a file of a [Folder], through a buffer. It is for one goroutine.
type Writer struct {
	file     remoteFile
	buffered *bufio.Writer
}

func newWriter(f *Folder, name string, offset int64) *Writer {
	file := remoteFile{f, name}
	return &Writer{file, bufio.NewWriterSize(io.NewOffsetWriter(file, offset), folder.ChunkSize)}
}

// Write implements [io.Writer].
func (w *Writer) Write(p []byte) (int, error) { return w.buffered.Write(p) }

// Flush makes what was written visible to readers.
func (w *Writer) Flush() error { return w.buffered.Flush() }

// Sync puts what was written on disk.
func (w *Writer) Sync() error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.file.folder.Sync(w.file.name)
}

// Close flushes. It must come before the file is renamed.
func (w *Writer) Close() error { return w.Flush() }

// remoteFile cuts reads and writes into requests.
type remoteFile struct {
	folder *Folder
	name   string
}

func (f remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		response, err := f.folder.do(folder.Request{Op: folder.Read, Name: f.name, Offset: offset + int64(n), Length: len(p) - n})
		if err != nil {
			return n, err
		}
		if len(response.Data) == 0 {
			return n, io.EOF
		}
		n += copy(p[n:], response.Data)
	}
	return n, nil
}

func (f remoteFile) WriteAt(p []byte, offset int64) (n int, err error) {
	for chunk := range slices.Chunk(p, folder.ChunkSize) {
		if _, err := f.folder.do(folder.Request{Op: folder.Write, Name: f.name, Offset: offset + int64(n), Data: chunk}); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}
