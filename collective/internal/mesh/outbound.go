package mesh

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// An outbound is a socket that says when a write has to wait.
type outbound struct {
	net.Conn
	raw     syscall.RawConn
	blocked func()
	vectorWriter
}

// mostParts is the kernel's limit for one gathering write.
const mostParts = 1024

func (o *outbound) Write(b []byte) (int, error) { return len(b), o.writeAll([][]byte{b}) }

func (o *outbound) writeAll(parts [][]byte) (failure error) {
	err := o.raw.Write(func(fd uintptr) (done bool) {
		for len(parts) > 0 {
			n, err := o.writeNow(fd, parts[:min(len(parts), mostParts)])
			switch {
			case errors.Is(err, unix.EAGAIN):
				o.blocked()
				return false
			case errors.Is(err, unix.EINTR):
				continue
			case err != nil:
				failure = os.NewSyscallError("write", err)
				return true
			}
			for len(parts) > 0 && n >= len(parts[0]) {
				n, parts = n-len(parts[0]), parts[1:]
			}
			if n > 0 {
				parts[0] = parts[0][n:]
			}
		}
		return true
	})
	return errors.Join(err, failure)
}

type tcpLink struct {
	conn   net.Conn
	write  func(parts [][]byte) error
	length []byte
	parts  [][]byte
}

func (*tcpLink) MaxFrame() int { return largestFrame }

func (l *tcpLink) Write(parts [][]byte, _ bool) error {
	l.length = binary.AppendUvarint(l.length[:0], uint64(total(parts)))
	l.parts = append(append(l.parts[:0], l.length), parts...)
	return l.write(l.parts)
}

// Absent reads the direction that carries nothing, where only an end can come.
func (l *tcpLink) Absent(ctx context.Context) bool {
	deadline, _ := ctx.Deadline()
	_ = l.conn.SetReadDeadline(deadline) // fails only on a closed connection, as the read will
	_, err := l.conn.Read(make([]byte, 1))
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
