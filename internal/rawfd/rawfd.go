// Package rawfd lends a file's descriptor to a system call.
//
// [os.File.Fd] will do only for a file that no other goroutine closes and that needs no deadline:
// Fd makes the file's reads and writes block, and a Close can give the number to another file.
//
// It imports only the standard library.
package rawfd

import "os"

// Use calls do with the file's descriptor, which stays open until do returns. It fails for a file that is nil or closed.
func Use(f *os.File, do func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) { err = do(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
