package console

import "golang.org/x/sys/unix"

// peekPipe copies what is in a pipe, and leaves it there.
func peekPipe(fd int, buffer []byte) (int, error) {
	var copied [2]int
	if err := unix.Pipe2(copied[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	defer unix.Close(copied[0])
	defer unix.Close(copied[1])
	n, err := unix.Tee(fd, copied[1], len(buffer), unix.SPLICE_F_NONBLOCK)
	if n <= 0 {
		return 0, err
	}
	return unix.Read(copied[0], buffer)
}
