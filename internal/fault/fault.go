// Package fault gives an error a class. The class travels with the error from
// where it happens to the launcher, which derives from it the exit code, the
// root cause and whether to start another attempt.
//
// It imports only the standard library.
package fault

import (
	"errors"
	"fmt"
	"syscall"
)

// Kind is the class of an error. The values cross the wire: add new ones last.
type Kind int

const (
	// Plain is an error that nobody has classified.
	Plain Kind = iota
	// Input is a bad flag, config or file. It exits with code 2 and is never retried.
	Input
	// Permanent would happen again in every attempt, like a floating-point trap.
	Permanent
	// Recoverable may go away in a new attempt on the same hosts.
	Recoverable
	// HostBroken may go away in a new attempt without the host that raised it.
	HostBroken
	// Peer is the echo of another rank's failure, and so never the root cause.
	Peer
)

var names = [...]string{"plain", "input", "permanent", "recoverable", "host broken", "peer"}

func (k Kind) String() string {
	if k < 0 || int(k) >= len(names) {
		return fmt.Sprintf("kind %d", int(k))
	}
	return names[k]
}

// ExitCode is what a process exits with after an error of this kind.
func (k Kind) ExitCode() int {
	if k == Input {
		return 2
	}
	return 1
}

type marked struct {
	error
	kind Kind
}

func (m *marked) Unwrap() error { return m.error }

// Mark returns err, with the same text, as an error of the given kind.
// It returns nil if err is nil.
func Mark(kind Kind, err error) error {
	if err == nil {
		return nil
	}
	return &marked{err, kind}
}

// Errorf is [fmt.Errorf] for an error of the given kind.
func Errorf(kind Kind, format string, args ...any) error {
	return Mark(kind, fmt.Errorf(format, args...))
}

// Inputf is [fmt.Errorf] for an error of kind [Input].
func Inputf(format string, args ...any) error {
	return Errorf(Input, format, args...)
}

// KindOf returns the outermost kind in err's chain, or [Plain] if it has none.
func KindOf(err error) Kind {
	if m, ok := errors.AsType[*marked](err); ok {
		return m.kind
	}
	return Plain
}

// Stopped is the error of work that ended early because a signal asked it to.
// The process exits with 128 plus the signal's number.
type Stopped struct {
	Signal syscall.Signal
	Err    error
}

func (s *Stopped) Error() string { return s.Err.Error() }

func (s *Stopped) Unwrap() error { return s.Err }
