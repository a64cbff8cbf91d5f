package wire

import (
	"os"

	"golang.org/x/sys/unix"
)

// PID returns the process that opened this link through a [Listener], as this process numbers it.
// The number that it claims is another process's if a container has given it a pid namespace.
func (p *Peer) PID(claimed int) int {
	s, ok := p.stream.(*socket)
	if !ok {
		return claimed
	}
	pid := claimed
	if conn, err := s.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			// Older releases of gVisor answer with whoever asks.
			maker, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			if err == nil && maker.Pid > 0 && int(maker.Pid) != os.Getpid() {
				pid = int(maker.Pid)
			}
		})
	}
	return pid
}
