package console

import (
	"sync/atomic"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/jobs"
)

const (
	// messagePatience is how long a message waits to be written before its sender goes on.
	messagePatience = 100 * time.Millisecond
	maxMessages     = 4096
)

// messages writes the launcher's own lines between the instances'. A reader that has
// stalled holds up only this queue, so the launcher still hears signals.
type messages struct {
	queue   chan message
	stalled atomic.Bool
	done    chan struct{}
}

// message is a line, or with none the end of the queue.
type message struct {
	line    []byte
	written chan struct{}
}

func newMessages(s *screen, record *jobs.Recorder) *messages {
	m := &messages{queue: make(chan message, maxMessages), done: make(chan struct{})}
	go func() {
		defer close(m.done)
		for next := <-m.queue; next.line != nil; next = <-m.queue {
			record.Write(jobs.Chunk{Instance: jobs.Launcher, Stream: 2, Data: next.line})
			s.interject(next.line)
			m.stalled.Store(false)
			close(next.written)
		}
	}()
	return m
}

// Write drops the line if the queue is full.
func (m *messages) Write(line []byte) (int, error) {
	next := message{append([]byte{}, line...), make(chan struct{})}
	select {
	case m.queue <- next:
	default:
	}
	if !m.stalled.Load() {
		select {
		case <-next.written:
		case <-m.done:
		case <-time.After(messagePatience):
			m.stalled.Store(true)
		}
	}
	return len(line), nil
}

func (m *messages) close() {
	m.queue <- message{}
	<-m.done
}
