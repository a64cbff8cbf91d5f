package agent

import (
	"bytes"
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/rawfd"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const (
	readSize  = 32 << 10
	batchSize = 256 << 10
	// maxUnread is more than a pipe or a terminal holds.
	maxUnread = 16 << 20
)

// forwarder sends an attempt's output to the console, one call at a time. So a
// slow reader there slows the instances down, as a pipe would, and nothing is lost.
type forwarder struct {
	attempt int
	pieces  chan piece
	streams []*stream
}

type piece struct {
	control.Chunk
	delivered chan struct{} // of a stream's end
}

// stream is one instance's standard output or error.
type stream struct {
	file      *os.File
	terminal  bool
	tail      *tail         // of the stream that holds the standard error
	ended     chan struct{} // closed when the agent has read all of it
	delivered chan struct{} // closed when the console has all of it
}

func newForwarder(ctx context.Context, console *wire.Peer, attempt int) *forwarder {
	f := &forwarder{attempt: attempt, pieces: make(chan piece, 16)}
	go f.send(ctx, console)
	return f
}

// open returns a new stream and the end that the instance writes to. That is a
// terminal if the user's is, so that programs do not hold their lines back.
func (f *forwarder) open(instance, fd int, terminal bool, tail *tail) (s *stream, far *os.File, err error) {
	s = &stream{tail: tail, ended: make(chan struct{}), delivered: make(chan struct{})}
	if terminal {
		s.file, far, err = openTerminal()
		s.terminal = err == nil
	}
	if !s.terminal {
		if s.file, far, err = os.Pipe(); err != nil {
			return nil, nil, err
		}
	}
	f.streams = append(f.streams, s)
	go f.read(s, control.Chunk{Attempt: f.attempt, Instance: instance, Stream: fd})
	return s, far, nil
}

func (s *stream) resize(size control.Resize) {
	if s.terminal {
		resizeTerminal(s.file, size)
	}
}

func (f *forwarder) read(s *stream, end control.Chunk) {
	defer s.file.Close()
	buffer := make([]byte, readSize)
	// The first pass can leave output in the kernel: it may meet its deadline while the console
	// is slow, and Linux may report a terminal's end ahead of the last bytes written to it.
	for _, pass := range []io.Reader{s.file, io.LimitReader(nonblockingReader{s.file}, maxUnread)} {
		for err := error(nil); err == nil; {
			var n int
			if n, err = pass.Read(buffer); n > 0 {
				chunk := end
				chunk.Data = bytes.Clone(buffer[:n])
				if s.tail != nil {
					s.tail.add(chunk.Data)
				}
				f.pieces <- piece{Chunk: chunk}
			}
		}
	}
	close(s.ended)
	f.pieces <- piece{end, s.delivered}
}

// nonblockingReader reads a non-blocking file until it is empty, whatever its deadline.
type nonblockingReader struct{ file *os.File }

func (r nonblockingReader) Read(b []byte) (n int, err error) {
	err = rawfd.Use(r.file, func(fd int) (err error) {
		n, err = syscall.Read(fd, b)
		return err
	})
	if n <= 0 {
		return 0, io.EOF
	}
	return n, err
}

func (f *forwarder) send(ctx context.Context, console *wire.Peer) {
	for first := range f.pieces {
		batch, size := []piece{first}, len(first.Data)
		for size < batchSize && len(f.pieces) > 0 {
			next := <-f.pieces
			batch, size = append(batch, next), size+len(next.Data)
		}
		var output control.Output
		for _, p := range batch {
			output.Chunks = append(output.Chunks, p.Chunk)
		}
		_, _ = console.Call(ctx, output)
		for _, p := range batch {
			if p.delivered != nil {
				close(p.delivered)
			}
		}
	}
}

// drain returns when the console has all output of the killed processes. It gives up on
// a stream that one out of the agent's reach holds open. No stream may be opened after it.
func (f *forwarder) drain() {
	for _, s := range f.streams {
		_ = s.file.SetReadDeadline(time.Now().Add(orphanGrace))
	}
	for _, s := range f.streams {
		<-s.delivered
	}
	close(f.pieces)
}
