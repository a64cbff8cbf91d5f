package console

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/rawfd"
)

const (
	inputChunk = 64 << 10
	// inputCheck is how often a wait for input looks whether the job has ended, and a job in
	// the background tries its terminal again: the shell sends no signal when it brings a
	// running job to the foreground.
	inputCheck = 250 * time.Millisecond
)

// input takes from the user's standard input only what an instance has read. The rest
// stays for the shell, as in a loop of while read. That needs a way to look ahead, which
// files, sockets and Linux's pipes have. Any other input is read, and kept for the next attempt.
type input struct {
	file   *os.File
	typed  bool
	closed atomic.Bool

	mu      sync.Mutex
	pending []byte
	taken   bool // pending is no longer in the file
}

func newInput(file *os.File) *input {
	_, typed := terminalSize(file)
	return &input{file: file, typed: typed}
}

// peek waits for the next bytes, and returns none at the end of the input.
func (in *input) peek() []byte {
	if in.typed {
		signal.Ignore(syscall.SIGTTIN) // in the background, a read then fails instead of stopping the job
	}
	for !in.closed.Load() {
		if data, ok := in.tryPeek(); ok {
			return data
		}
	}
	return nil
}

func (in *input) tryPeek() (data []byte, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.pending) > 0 {
		return in.pending, true
	}
	if !await(in.file, unix.POLLIN) || in.closed.Load() {
		return nil, false
	}
	buffer := make([]byte, inputChunk)
	n, err := in.lookAhead(buffer)
	if in.taken = err != nil; in.taken {
		n, err = in.file.Read(buffer)
	}
	if in.typed && errors.Is(err, syscall.EIO) {
		time.Sleep(inputCheck)
		return nil, false
	}
	in.pending = buffer[:n]
	return in.pending, true
}

func (in *input) lookAhead(buffer []byte) (n int, err error) {
	info, err := in.file.Stat()
	if err != nil {
		return 0, err
	}
	err = rawfd.Use(in.file, func(fd int) (err error) {
		switch info.Mode().Type() {
		case 0:
			offset, _ := in.file.Seek(0, io.SeekCurrent)
			n, err = unix.Pread(fd, buffer, offset)
		case fs.ModeSocket:
			n, _, err = unix.Recvfrom(fd, buffer, unix.MSG_PEEK)
		case fs.ModeNamedPipe:
			n, err = peekPipe(fd, buffer)
		default:
			err = errors.ErrUnsupported
		}
		return err
	})
	return n, err
}

// consume drops the first n bytes of what was peeked.
func (in *input) consume(n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	n = min(n, len(in.pending))
	if !in.taken {
		_, _ = io.CopyN(io.Discard, in.file, int64(n))
	}
	in.pending = in.pending[n:]
}

func (in *input) close() { in.closed.Store(true) }
