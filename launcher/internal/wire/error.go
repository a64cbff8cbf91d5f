package wire

import (
	"errors"
	"syscall"

	"github.com/polaunch/polaunch/internal/fault"
)

// remoteError keeps what callers test an error for: its kind and its system error number.
type remoteError struct {
	Text  string
	Kind  fault.Kind
	Errno syscall.Errno
}

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Unwrap() error {
	if e.Errno == 0 {
		return nil
	}
	return e.Errno
}

func pack(err error) *remoteError {
	if err == nil {
		return nil
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return &remoteError{err.Error(), fault.KindOf(err), errno}
}

func (e *remoteError) unpack() error {
	if e == nil {
		return nil
	}
	return fault.Mark(e.Kind, e)
}
