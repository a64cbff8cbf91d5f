package replica

import (
	"errors"
	"fmt"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Class says what can be done about an [Error].
type Class int

// The classes. Under the launcher, a recoverable error restarts the job,
// and an unrecoverable one also takes the host out of use.
const (
	Plain Class = iota
	Recoverable
	Unrecoverable
)

// Action is what a real device would need before it could be used again.
// On the simulated one, detaching and attaching performs any of them.
type Action string

// The actions of recoverable errors.
const (
	IPUReset       Action = "IPU_RESET"
	LinkReset      Action = "LINK_RESET"
	PartitionReset Action = "PARTITION_RESET"
	FullReset      Action = "FULL_RESET"
)

// Error is a failure to build, compile or run a graph.
type Error struct {
	// Type is one of misuse, out_of_memory, floating_point, timeout, link and host,
	// or the word that an injected error was given.
	Type string
	// Message counts steps from 1, as a run's metrics do.
	Message string
	// Location is the file and line that built the op at fault, if one is.
	Location string
	Class    Class
	Action   Action // only if Recoverable

	cause error
}

func (e *Error) Error() string {
	text := e.Message
	if e.Location != "" {
		text = e.Location + ": " + text
	}
	switch {
	case e.Class == Unrecoverable:
		text += " (unrecoverable: take this host out of use)"
	case e.Action != "" && e.Type != string(ir.Link):
		text += fmt.Sprintf(" (recoverable by %s)", e.Action)
	}
	return text
}

// Unwrap returns the cause, in the form from which the launcher reads the exit code and whether to restart.
func (e *Error) Unwrap() error {
	cause := e.cause
	if cause == nil {
		cause = errors.New(e.Message)
	}
	kind := fault.KindOf(cause)
	switch {
	case kind != fault.Plain:
	case e.Class == Unrecoverable:
		kind = fault.HostBroken
	case e.Class == Recoverable:
		kind = fault.Recoverable
	case e.Type == string(ir.FloatingPoint):
		kind = fault.Permanent
	case e.Type == string(ir.Misuse), e.Type == string(ir.OutOfMemory):
		kind = fault.Input
	}
	return fault.Mark(kind, cause)
}

func misuse(location, format string, args ...any) error {
	return publicError(ir.Failf(ir.Misuse, location, format, args...))
}

// publicError turns a failure of the compiler or the machine into an [*Error].
// One that a callback returned keeps its type, class and action.
func publicError(err error) error {
	f, ok := errors.AsType[*ir.Failure](err)
	if !ok {
		return err
	}
	e := &Error{Type: string(f.Cause), Message: err.Error(), Location: f.Source, cause: f.Err}
	if inner, ok := errors.AsType[*Error](f.Err); ok {
		e.Type, e.Class, e.Action, e.Message = inner.Type, inner.Class, inner.Action, inner.Message
	} else if f.Cause == ir.Timeout {
		e.Class, e.Action = Recoverable, IPUReset
	} else if f.Cause == ir.Link {
		e.Class, e.Action = Recoverable, LinkReset
	}
	return e
}
