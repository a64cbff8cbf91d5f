package console

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// How long others wait for an unfinished line. A person notices a delay
	// sooner than a file does.
	terminalPatience = 300 * time.Millisecond
	filePatience     = 2 * time.Second
	// A holder that writes this much at once is not idle, but in a long line.
	busyWrite = 4 << 10
	maxQueued = 32 << 20

	eraseLine = "\x1b[K"
)

// source is a stream, or both streams of an instance.
type source struct {
	tag    string
	queued []byte
	ended  bool
}

// screen is one destination.
type screen struct {
	w        io.Writer
	failed   func(error)
	terminal bool
	patience time.Duration

	mu      sync.Mutex
	holder  *source // whose line is unfinished
	redrawn bool    // that line has a carriage return, like a progress bar
	tagged  bool    // the tag stands before the cursor
	waiting []*source
	queued  int
	timer   *time.Timer
	out     []byte
}

func newScreen(w io.Writer, failed func(error)) *screen {
	s := &screen{w: w, failed: failed, patience: filePatience}
	if _, s.terminal = terminalSize(w); s.terminal {
		s.patience = terminalPatience
	}
	return s
}

// write takes a source's next bytes, or none at its end.
func (s *screen) write(from *source, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from.ended = len(data) == 0
	if from == s.holder {
		if len(data) >= busyWrite {
			s.stopTimer()
		}
		end := len(data)
		if i := bytes.IndexByte(data, '\n'); i >= 0 {
			end = i + 1
		}
		s.emit(from, data[:end])
		data = data[end:]
	}
	if len(data) > 0 {
		if len(from.queued) == 0 {
			s.waiting = append(s.waiting, from)
		}
		from.queued = append(from.queued, data...)
		s.queued += len(data)
	}
	s.advance(false)
}

// advance serves the waiting sources, unless an unfinished line is worth waiting for.
func (s *screen) advance(force bool) {
	for len(s.waiting) > 0 {
		if s.holder != nil && !force && !s.holder.ended && !s.redrawn && s.queued < maxQueued {
			s.startTimer()
			break
		}
		force = false
		s.breakLine()
		s.serve()
	}
	s.commit()
}

// serve writes everyone's whole lines, and then the oldest unfinished one.
func (s *screen) serve() {
	take := func(from *source, n int) {
		s.emit(from, from.queued[:n])
		s.queued -= n
		if from.queued = from.queued[n:]; len(from.queued) == 0 {
			from.queued = nil
		}
	}
	for _, from := range s.waiting {
		take(from, bytes.LastIndexByte(from.queued, '\n')+1)
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(from *source) bool { return from.queued == nil })
	if len(s.waiting) > 0 {
		take(s.waiting[0], len(s.waiting[0].queued))
		s.waiting = s.waiting[1:]
	}
}

// emit appends to the output, with the tag wherever the cursor is at a line's start.
func (s *screen) emit(from *source, data []byte) {
	for len(data) > 0 {
		end := len(data)
		if i := bytes.IndexAny(data, "\r\n"); i >= 0 {
			end = i + 1
		}
		if bare := data[0] == '\r' || data[0] == '\n' && s.redrawn; !s.tagged && !bare {
			s.out = append(s.out, from.tag...)
		}
		s.out = append(s.out, data[:end]...)
		switch data[end-1] {
		case '\n':
			s.release()
		case '\r':
			s.holder, s.redrawn, s.tagged = from, true, false
		default:
			s.holder, s.tagged = from, true
		}
		data = data[end:]
	}
}

func (s *screen) release() {
	s.holder, s.redrawn, s.tagged = nil, false, false
	s.stopTimer()
}

// breakLine wipes a progress bar, which will draw itself again, and ends any other line.
func (s *screen) breakLine() {
	switch {
	case s.holder == nil:
	case s.redrawn && s.terminal && !s.holder.ended:
		s.out = append(s.out, "\r"+eraseLine...)
	default:
		s.out = append(s.out, '\n')
	}
	s.release()
}

func (s *screen) commit() {
	if s.w != nil && len(s.out) > 0 {
		if _, err := s.w.Write(s.out); err != nil {
			s.w = nil
			// A job that was disowned goes on when its terminal is closed. Any other gets SIGHUP.
			if !s.terminal {
				s.failed(err)
			}
		}
	}
	s.out = s.out[:0]
}

func (s *screen) startTimer() {
	if s.timer != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(s.patience, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.timer == timer {
			s.advance(true)
		}
	})
	s.timer = timer
}

func (s *screen) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (s *screen) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.waiting) > 0 {
		s.advance(true)
	}
}

// interject ends an unfinished line, and writes a line of the launcher's own.
func (s *screen) interject(line []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.breakLine()
	s.out = append(s.out, line...)
	s.advance(false)
}

// entered says that the user has ended a line at the terminal. Its echo has moved
// the cursor, so a prompt that was unfinished is so no longer.
func (s *screen) entered() {
	if s.terminal && s.mu.TryLock() {
		defer s.mu.Unlock()
		s.release()
		s.advance(false)
	}
}
