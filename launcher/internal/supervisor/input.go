package supervisor

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/console"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// foregroundCheck is how often a job in the background tries its terminal again.
// The shell sends no signal when it brings a running job to the foreground.
const foregroundCheck = 250 * time.Millisecond

// feedInput passes standard input to an attempt's instance 0, no faster than it reads.
func (s *supervisor) feedInput(ctx context.Context, agent *wire.Peer) {
	if s.Program.Builtin {
		return
	}
	if s.stdin == nil {
		s.stdin = readInput(s.ctx, s.Stdin)
	}
	_, typed := console.Size(s.Stdin)
	go func(stdin <-chan []byte) {
		for {
			select {
			case data, open := <-stdin:
				if typed && bytes.HasSuffix(data, []byte("\n")) {
					s.console.Entered()
				}
				if _, err := agent.Call(ctx, control.Input{Data: data}); err != nil || !open {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}(s.stdin)
}

// readInput's goroutine outlives the job by one read, which cannot be interrupted.
func readInput(ctx context.Context, stdin *os.File) <-chan []byte {
	chunks := make(chan []byte)
	signal.Ignore(syscall.SIGTTIN) // in the background, a read then fails instead of stopping the job
	go func() {
		defer close(chunks)
		for ctx.Err() == nil {
			buffer := make([]byte, 64<<10)
			n, err := stdin.Read(buffer)
			if errors.Is(err, syscall.EIO) {
				time.Sleep(foregroundCheck)
				continue
			}
			if err != nil {
				return
			}
			select {
			case chunks <- buffer[:n]:
			case <-ctx.Done():
			}
		}
	}()
	return chunks
}
