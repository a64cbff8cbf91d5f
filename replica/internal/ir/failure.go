package ir

import "fmt"

// Cause sorts failures by what went wrong. Package replica derives an error's class from it.
type Cause string

// The causes.
const (
	Misuse        Cause = "misuse"
	OutOfMemory   Cause = "out_of_memory"
	FloatingPoint Cause = "floating_point"
	Timeout       Cause = "timeout"
	Link          Cause = "link"
	Host          Cause = "host" // a callback, a custom op or a dump
)

// Failure is an error of the compiler or the machine.
type Failure struct {
	Cause  Cause
	Source string // the user's line, if one op is at fault
	Err    error
}

// Failf formats a failure.
func Failf(cause Cause, source, format string, args ...any) error {
	return &Failure{Cause: cause, Source: source, Err: fmt.Errorf(format, args...)}
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }
