package mesh

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"syscall"
)

// A rawReader reads a socket with readNow.
type rawReader struct{ socket syscall.RawConn }

func (r rawReader) Read(b []byte) (n int, failure error) {
	err := r.socket.Read(func(fd uintptr) (done bool) {
		n, failure = readNow(fd, b)
		return !errors.Is(failure, syscall.EAGAIN)
	})
	if err == nil && failure == nil && n == 0 {
		return 0, io.EOF
	}
	return max(n, 0), cmp.Or(err, failure)
}

// A pooledReader reads ahead like a bufio.Reader, but into pooled buffers that it
// leaves to whoever shares them, so that frames need not be copied out.
type pooledReader struct {
	from       io.Reader
	size       int // of the next buffer
	buffer     *buffer
	start, end int // of the bytes that have been read and not taken
}

// take returns the next n bytes. They lie in i.buffer until the next call, or
// for as long as the caller then shares it.
func (i *pooledReader) take(n int) ([]byte, error) {
	if err := i.fill(n); err != nil {
		return nil, err
	}
	i.start += n
	return i.buffer.bytes[i.start-n : i.start], nil
}

// line takes the bytes up to and including the next line feed.
func (i *pooledReader) line() ([]byte, error) {
	for searched := 0; searched < largestFrame; searched = i.end - i.start {
		if err := i.fill(searched + 1); err != nil {
			return nil, err
		}
		if at := bytes.IndexByte(i.buffer.bytes[i.start+searched:i.end], '\n'); at >= 0 {
			return i.take(searched + at + 1)
		}
	}
	return nil, errBadFrame
}

// fill reads until n bytes are there to take.
func (i *pooledReader) fill(n int) error {
	have := i.end - i.start
	if have >= n && i.buffer != nil {
		return nil
	}
	if old := i.buffer; old == nil || i.start+n > len(old.bytes) || have == 0 && old.holders.Load() == 1 {
		if old == nil || old.holders.Load() > 1 || len(old.bytes) < max(n, i.size) {
			i.buffer = getBuffer(max(i.size, 1<<sizeClass(n)+headerSize))
			defer old.release()
		}
		if old != nil {
			copy(i.buffer.bytes, old.bytes[i.start:i.end])
		}
		i.start, i.end = 0, have
	}
	read, err := io.ReadAtLeast(i.from, i.buffer.bytes[i.end:], n-have)
	i.end += read
	return err
}
