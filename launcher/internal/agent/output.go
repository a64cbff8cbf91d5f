package agent

import (
	"bytes"
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const (
	readSize  = 32 << 10
	batchSize = 256 << 10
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
	closing   atomic.Bool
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
	for {
		if s.closing.Load() {
			s.setDeadline()
		}
		n, err := s.file.Read(buffer)
		if n > 0 {
			chunk := end
			chunk.Data = bytes.Clone(buffer[:n])
			if s.tail != nil {
				s.tail.add(chunk.Data)
			}
			f.pieces <- piece{Chunk: chunk}
		}
		if err != nil {
			close(s.ended)
			f.pieces <- piece{end, s.delivered}
			return
		}
	}
}

// setDeadline gives up on a stream that stays quiet and open after all processes were
// killed: one that is out of the agent's reach holds it.
func (s *stream) setDeadline() { _ = s.file.SetReadDeadline(time.Now().Add(orphanGrace)) }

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

// drain returns when the console has all output. No stream may be opened after it.
func (f *forwarder) drain() {
	for _, s := range f.streams {
		s.closing.Store(true)
		s.setDeadline()
	}
	for _, s := range f.streams {
		<-s.delivered
	}
	close(f.pieces)
}
