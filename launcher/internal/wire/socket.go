package wire

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/rawfd"
)

// maxFiles is the most that one message may carry.
const maxFiles = 8

// socket is a Unix stream that also passes open files. They arrive no later than
// the first byte of their message, so a queue matches the two.
type socket struct {
	*net.UnixConn
	control  []byte
	received []*os.File
}

// socketPair returns the two ends of a new Unix stream.
func socketPair() (a, b *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// Pair returns a new Unix stream for a protocol of the caller's: one end to keep, and one to hand on.
func Pair() (near *net.UnixConn, far *os.File, err error) {
	end, far, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	s, err := newSocket(end)
	if err != nil {
		_ = far.Close()
		return nil, nil, err
	}
	return s.UnixConn, far, nil
}

// AddressOf tells a child that has a socket as descriptor fd how to recognise it.
func AddressOf(end *os.File, fd int) string { return fmt.Sprintf("%d:%d", fd, inode(int(end.Fd()))) }

// newSocket takes over one end of a [socketPair].
func newSocket(end *os.File) (*socket, error) {
	defer end.Close()
	conn, err := net.FileConn(end)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		_ = conn.Close()
		return nil, errors.New("not a Unix socket")
	}
	return &socket{UnixConn: unixConn, control: make([]byte, unix.CmsgSpace(4*maxFiles))}, nil
}

func (s *socket) Read(p []byte) (int, error) {
	n, controlLen, _, _, err := s.ReadMsgUnix(p, s.control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(s.control[:controlLen])
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			s.received = append(s.received, os.NewFile(uintptr(fd), "passed file"))
		}
	}
	return n, err
}

func writePacket(stream io.Writer, data []byte, files []*os.File) error {
	if s, ok := stream.(*socket); ok && len(files) > 0 {
		if _, _, err := s.WriteMsgUnix(data[:1], rights(files...), nil); err != nil {
			return err
		}
		data = data[1:]
	}
	_, err := stream.Write(data)
	return err
}

func rights(files ...*os.File) []byte {
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd())
	}
	return unix.UnixRights(fds...)
}

func takeFiles(stream io.Reader, n int) ([]*os.File, bool) {
	if n == 0 {
		return nil, true
	}
	s, ok := stream.(*socket)
	if !ok || n < 0 || n > len(s.received) {
		return nil, false
	}
	files := s.received[:n:n]
	s.received = s.received[n:]
	return files, true
}

func duplicate(files []*os.File) ([]*os.File, error) {
	var copies []*os.File
	for _, f := range files {
		var copied int
		err := rawfd.Use(f, func(fd int) (err error) {
			copied, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			return err
		})
		if err != nil {
			return copies, err
		}
		copies = append(copies, os.NewFile(uintptr(copied), f.Name()))
	}
	return copies, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
