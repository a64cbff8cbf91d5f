package wire

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A Door lets a child process, and those that it starts, open links to their
// agent. The child inherits one end of a socket, and knocks by sending a new
// socket through it. So there is no listener for a stranger to find, no secret
// in the environment, and each link ends with the very process that opened it.
type Door struct {
	// Outside is the end that the child inherits. Close it once the child has started.
	Outside *os.File
	inside  *socket
	inode   uint64
}

// NewDoor returns a door that nobody has knocked on.
func NewDoor() (*Door, error) {
	in, out, err := socketPair()
	if err != nil {
		return nil, err
	}
	d := &Door{Outside: out, inode: inode(int(out.Fd()))}
	if d.inside, err = newSocket(in); err != nil {
		_ = out.Close()
		return nil, err
	}
	return d, nil
}

// Address is what [Knock] needs in a child that has Outside as descriptor fd.
func (d *Door) Address(fd int) string { return fmt.Sprintf("%d:%d", fd, d.inode) }

// Accept waits for a knock. It fails once the door is closed, or nobody holds its outside.
func (d *Door) Accept() (io.ReadWriteCloser, error) {
	for {
		if files, ok := takeFiles(d.inside, 1); ok {
			return newSocket(files[0])
		}
		if _, err := d.inside.Read(make([]byte, 1)); err != nil {
			return nil, err
		}
	}
}

// Close shuts the door. Links that it opened go on.
func (d *Door) Close() { _ = d.inside.Close() }

// Knock opens a link through the inherited door with the given address.
func Knock(address string) (io.ReadWriteCloser, error) {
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
