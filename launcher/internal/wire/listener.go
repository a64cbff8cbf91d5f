package wire

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A Listener lets a child process, and those that it starts, open links to their
// agent. The child inherits one end of a socket, and dials by sending a new
// socket through it. So there is no listener for a stranger to find, no secret
// in the environment, and each link ends with the very process that opened it.
type Listener struct {
	// Child is the end that the child inherits. Close it once the child has started.
	Child  *os.File
	inside *socket
}

// NewListener returns a listener for one child.
func NewListener() (*Listener, error) {
	in, out, err := socketPair()
	if err != nil {
		return nil, err
	}
	l := &Listener{Child: out}
	if l.inside, err = newSocket(in); err != nil {
		_ = out.Close()
		return nil, err
	}
	return l, nil
}

// Accept waits for a link. It fails once the listener is closed, or no process holds Child.
func (l *Listener) Accept() (io.ReadWriteCloser, error) {
	for {
		if files, ok := takeFiles(l.inside, 1); ok {
			return newSocket(files[0])
		}
		if _, err := l.inside.Read(make([]byte, 1)); err != nil {
			return nil, err
		}
	}
}

// Close refuses further links. Those that are open go on.
func (l *Listener) Close() { _ = l.inside.Close() }

// DialInherited opens a link through the inherited listener, given its [AddressOf].
func DialInherited(address string) (io.ReadWriteCloser, error) {
	var fd int
	var want uint64
	if _, err := fmt.Sscanf(address, "%d:%d", &fd, &want); err != nil || inode(fd) != want {
		return nil, fmt.Errorf("descriptor %d was not inherited: a wrapper between polaunch and this program must leave it open", fd)
	}
	unix.CloseOnExec(fd)
	mine, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := unix.Sendmsg(fd, []byte{0}, rights(theirs), nil, 0); err != nil {
		_ = mine.Close()
		return nil, fmt.Errorf("%w: %w", ErrClosed, err)
	}
	return newSocket(mine)
}

func inode(fd int) uint64 {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return ^uint64(0)
	}
	return stat.Ino
}
