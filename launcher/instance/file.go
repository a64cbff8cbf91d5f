package instance

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// maxWindow is how many pieces of one file may be on their way at once.
const maxWindow = 4

// pending waits for the response to a request that is on its way.
type pending = func() (folder.Response, error)

// Reader reads a file of a [Folder], up to the size that it had when opened.
// It holds nothing that needs closing. Each ReadAt is a round trip to the
// launcher, while Read fetches ahead.
type Reader struct{ whole download }

// Size returns the file's length in bytes.
func (r *Reader) Size() int64 { return r.whole.end }

// ReadAt implements [io.ReaderAt].
func (r *Reader) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, &fs.PathError{Op: "readat", Path: r.whole.name, Err: fs.ErrInvalid}
	}
	part := download{folder: r.whole.folder, name: r.whole.name, next: offset, end: min(r.Size(), offset+int64(len(p)))}
	n, err := io.ReadFull(&part, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// Read implements [io.Reader].
func (r *Reader) Read(p []byte) (int, error) { return r.whole.Read(p) }

// download reads a range of a file in order, with a window of pieces asked for.
type download struct {
	folder    *Folder
	name      string
	next, end int64 // of what has not been asked for
	asked     []pending
	data      []byte
	err       error
}

func (d *download) Read(p []byte) (int, error) {
	if len(d.data) == 0 && d.err == nil {
		d.data, d.err = d.piece()
	}
	if len(d.data) == 0 {
		return 0, d.err
	}
	n := copy(p, d.data)
	d.data = d.data[n:]
	return n, nil
}

func (d *download) piece() ([]byte, error) {
	for len(d.asked) < d.folder.window && d.next < d.end {
		length := min(d.end-d.next, wire.PieceSize)
		d.asked = append(d.asked, d.folder.start(folder.Request{Op: folder.Read, Name: d.name, Offset: d.next, Length: int(length)}))
		d.next += length
	}
	if len(d.asked) == 0 {
		return nil, io.EOF
	}
	response, err := d.asked[0]()
	d.asked = slices.Delete(d.asked, 0, 1)
	if err == nil && len(response.Data) < wire.PieceSize { // the last, or the file has shrunk
		err = io.EOF
	}
	return response.Data, err
}

// Writer writes a file of a [Folder], through a buffer, so an error may show only
// in a later call. It is for one goroutine.
type Writer struct {
	upload   *upload
	buffered *bufio.Writer
}

// Write implements [io.Writer].
func (w *Writer) Write(p []byte) (int, error) { return w.buffered.Write(p) }

// Flush makes what was written visible to readers.
func (w *Writer) Flush() error {
	if err := w.buffered.Flush(); err != nil {
		return err
	}
	return w.upload.settle(0)
}

// Sync puts what was written on disk.
func (w *Writer) Sync() error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.upload.folder.Sync(w.upload.name)
}

// Close flushes. It must come before the file is renamed, removed or made anew.
func (w *Writer) Close() error { return w.Flush() }

// upload writes a file in pieces, of which those in one window may land in any order.
type upload struct {
	folder *Folder
	name   string
	offset int64
	window int
	sent   []pending
	err    error
}

func (u *upload) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, wire.PieceSize) {
		if err := u.settle(u.window - 1); err != nil {
			return n, err
		}
		u.sent = append(u.sent, u.folder.start(folder.Request{Op: folder.Write, Name: u.name, Offset: u.offset, Data: piece}))
		u.offset += int64(len(piece))
		n += len(piece)
	}
	return n, nil
}

// settle waits until at most keep pieces are on their way, or after an error none.
func (u *upload) settle(keep int) error {
	for len(u.sent) > keep || u.err != nil && len(u.sent) > 0 {
		if _, err := u.sent[0](); u.err == nil {
			u.err = err
		}
		u.sent = slices.Delete(u.sent, 0, 1)
	}
	return u.err
}
