package wire

import "golang.org/x/sys/unix"

// PID returns the process that opened this link through a [Door], as this process numbers it.
// The number that it claims is another process's if a container has given it a pid namespace.
func (p *Peer) PID(claimed int) int {
	s, ok := p.stream.(*socket)
	if !ok {
		return claimed
	}
	pid := claimed
	if conn, err := s.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			if maker, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && maker.Pid > 0 {
				pid = int(maker.Pid)
			}
		})
	}
	return pid
}
