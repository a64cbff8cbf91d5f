package agent

import (
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/polaunch/polaunch/internal/rawfd"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// openTerminal is [os.Pipe] for a pseudoterminal: reads of the near end obey deadlines.
func openTerminal() (near, far *os.File, err error) {
	blocking, far, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	_, _ = term.MakeRaw(int(far.Fd())) // or each line would gain a carriage return
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = far.Close()
		return nil, nil, err
	}
	_ = unix.SetNonblock(fd, true) // fails only on a closed descriptor
	near = os.NewFile(uintptr(fd), blocking.Name())
	if near.SetReadDeadline(time.Time{}) != nil { // Go cannot poll it, so a read would fail instead of waiting
		_ = unix.SetNonblock(fd, false)
	}
	return near, far, nil
}

// resizeTerminal does nothing to a terminal that is closed, as that of an ended instance is.
func resizeTerminal(near *os.File, size control.Resize) {
	_ = rawfd.Use(near, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Columns), Row: uint16(size.Rows)})
	})
}
