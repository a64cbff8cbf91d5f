package failure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// NoInstance is the Instance of a failure of a host, or of the job as a whole.
const NoInstance = -1

// Failure is one thing that went wrong in an attempt.
type Failure struct {
	Instance int
	Host     string // empty if it is the job's as a whole
	Hostname string // what that host calls itself
	At       time.Time
	Kind     fault.Kind
	Code     int
	Step     int64
	// What says what happened, as in "exited with code 3". It is empty if the
	// instance has said so itself, in Message.
	What, Message string
	// External says that it was done to the program, not by it.
	External bool
	// Suspected says that the instance printed an exception, but was stopped before it had exited.
	Suspected bool
	// Tail holds the instance's last lines on standard error.
	Tail []string
	// Detail is a diagnosis, shown above the cause.
	Detail string
}

// OfExit describes an instance's end, given the failure that it reported, if any.
// It returns false if the instance succeeded, or merely did as it was asked.
func OfExit(exit control.Exited, reported *control.Failure) (Failure, bool) {
	f := Failure{Code: exit.Code, Step: exit.Step, Tail: exit.Lines}
	switch {
	case exit.MPI.Aborted:
		f.What, f.Code = fmt.Sprint("called MPI_Abort with code ", exit.MPI.Code), exit.MPI.Code&0xff
		if exit.MPI.Code == 0 { // which is how some programs end on purpose
			f.Kind = fault.Permanent
		} else if f.Code == 0 { // a multiple of 256 is no success
			f.Code = 1
		}
		return f, !exit.Asked
	case exit.Code == 0 && exit.MPI.Open && !exit.Asked:
		f.What, f.Code = "exited without calling MPI_Finalize", 1
		return f, true
	case exit.Code == 0:
		return f, false
	case reported != nil:
		f.Kind, f.Message, f.Tail = reported.Kind, reported.Message, nil
		if exit.Asked && exit.Signal != 0 {
			f.Code = reported.Kind.ExitCode()
		}
		obeyed := strings.HasSuffix(f.Message, "context canceled") || strings.HasSuffix(f.Message, "signal received")
		return f, !exit.Asked || f.Kind != fault.Peer && !obeyed
	case exit.Asked:
		f.What, f.Code, f.Suspected = "was stopped while it was exiting, after "+exit.Exception, 1, true
		return f, exit.Exception != ""
	case exit.Signal != 0:
		f.What = "was killed by " + signalName(exit.Signal)
		if f.External = exit.Signal == syscall.SIGKILL || exit.Signal == syscall.SIGTERM; f.External {
			f.Kind = fault.Recoverable
			return f, true
		}
	default:
		f.What = fmt.Sprint("exited with code ", exit.Code)
	}
	if exit.Exception != "" {
		f.What += ", after " + exit.Exception
	}
	if exit.Echo {
		f.Kind = fault.Peer
	}
	return f, true
}

// signalName writes a signal as in SIGKILL.
func signalName(sig syscall.Signal) string {
	return cmp.Or(unix.SignalName(sig), fmt.Sprint("signal ", int(sig)))
}

// StoppedBy is the outcome of a job that a signal has ended.
func StoppedBy(sig syscall.Signal) control.Outcome {
	return control.Outcome{Code: 128 + int(sig), Report: "stopped by " + signalName(sig)}
}

// RootCause picks the earliest failure that is not the echo of another, or else the earliest.
// One that is only suspected stands between the two.
func RootCause(failures []Failure) Failure {
	doubt := func(f Failure) int {
		switch {
		case f.Kind == fault.Peer:
			return 2
		case f.Suspected:
			return 1
		}
		return 0
	}
	return slices.MinFunc(failures, func(a, b Failure) int { return cmp.Or(doubt(a)-doubt(b), a.At.Compare(b.At)) })
}

// Headline says in one sentence what happened to whom.
func (f Failure) Headline() string {
	who := "host " + f.Host
	switch {
	case f.Host == "":
		return f.Message
	case f.Instance != NoInstance:
		who = fmt.Sprintf("instance %d on %s", f.Instance, f.Host)
	}
	text := who + " " + cmp.Or(f.What, "failed")
	if f.Step > 0 {
		text += fmt.Sprint(" after step ", f.Step)
	}
	if f.Message != "" {
		text += ": " + f.Message
	}
	return text
}

// Machine is a line with the name that the host's machine has for itself, if that is another.
func (f Failure) Machine() string {
	if f.Hostname == "" || strings.HasPrefix(f.Host+".", f.Hostname+".") {
		return ""
	}
	return fmt.Sprintf("\n  %s is the machine %s", f.Host, f.Hostname)
}

// Report is the last thing that a failed job prints: the cause, its last lines,
// and the victims, who are the instances that ended badly after it.
func Report(cause Failure, victims []int, hosts int) string {
	if cause.Kind == fault.Input && cause.Message != "" {
		if hosts == 1 { // where all instances see the same files
			return cause.Message
		}
		return cause.Headline() + cause.Machine()
	}
	var text strings.Builder
	text.WriteString(cause.Headline())
	if len(cause.Tail) > 0 {
		text.WriteString("; its last lines on stderr:\n  | " + strings.Join(cause.Tail, "\n  | "))
	}
	if len(victims) > 0 {
		fmt.Fprintf(&text, "\n  %s ended as a result", plural.Numbered("instance", victims))
	}
	return text.String() + cause.Machine()
}
