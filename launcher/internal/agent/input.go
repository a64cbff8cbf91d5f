package agent

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// input is the pipe to the instance that gets the user's input. The agent keeps both
// ends, to see how much the instance has read.
type input struct {
	read, write *os.File
}

// feed passes input on until ctx ends, a piece at a time. The console keeps each piece
// until the instance has read it, so whatever is left over stays the user's.
func (p input) feed(ctx context.Context, console *wire.Peer) {
	defer p.read.Close()
	defer p.write.Close()
	defer context.AfterFunc(ctx, func() { _ = p.write.SetWriteDeadline(time.Now()) })()
	for ctx.Err() == nil {
		next, err := wire.Ask[control.PeekInput](ctx, console, control.PeekInput{})
		if err != nil || len(next.Data) == 0 {
			return
		}
		written, _ := p.write.Write(next.Data)
		// Nothing announces that a pipe has become empty.
		for pause := 50 * time.Microsecond; p.unread() > 0 && ctx.Err() == nil; pause = min(2*pause, 50*time.Millisecond) {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
		if _, err := console.Call(context.WithoutCancel(ctx), control.ConsumeInput{Bytes: written - p.unread()}); err != nil {
			return
		}
	}
}

func (p input) unread() int {
	n, _ := unix.IoctlGetInt(int(p.read.Fd()), proc.UnreadBytes)
	return n
}
