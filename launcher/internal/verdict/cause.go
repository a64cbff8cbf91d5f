package verdict

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/phrase"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// NoInstance is the Instance of a failure of a host, or of the job as a whole.
const NoInstance = -1

// Failure is one thing that went wrong in an attempt.
type Failure struct {
	Instance int
	Host     string // empty if it is the job's as a whole
	At       time.Time
	Kind     fault.Kind
	Code     int
	Step     int64
	// What says what happened, as in "exited with code 3". It is empty if the
	// instance has said so itself, in Message.
	What, Message string
	// External says that it was done to the program, not by it.
	External bool
	// Tail holds the instance's last lines on standard error.
	Tail []string
	// Detail is a diagnosis, shown above the cause.
	Detail string
}

// echo matches what Gloo, NCCL and PyTorch's store say when another rank has gone,
// and what our own collectives say, for a program that prints its errors itself.
var echo = regexp.MustCompile(`(?i)connection (closed|reset) by (remote )?peer|remote process exited|ncclRemoteError|DistNetworkError|` +
	`lost ranks? \d|ranks? \S+ on \S+ (gave up|did not arrive)`)

// OfExit describes an instance's end, given the failure that it reported, if any.
// It returns false if the instance succeeded, or merely did as it was asked.
func OfExit(exit control.Exited, reported *control.Failure, tail []string) (Failure, bool) {
	f := Failure{Code: exit.Code, Step: exit.Step, Tail: tail}
	switch {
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
		return f, false
	case exit.Signal != 0:
		f.What = "was killed by " + SignalName(exit.Signal)
		if f.External = exit.Signal == syscall.SIGKILL || exit.Signal == syscall.SIGTERM; f.External {
			f.Kind = fault.Recoverable
			return f, true
		}
	default:
		f.What = fmt.Sprint("exited with code ", exit.Code)
		if exit.Recorded != "" {
			f.What += ", after " + exit.Recorded
		}
	}
	if slices.ContainsFunc(tail, echo.MatchString) {
		f.Kind = fault.Peer
	}
	return f, true
}

// SignalName writes a signal as in SIGKILL.
func SignalName(sig syscall.Signal) string {
	return cmp.Or(unix.SignalName(sig), fmt.Sprint("signal ", int(sig)))
}

// RootCause picks the earliest failure that is not the echo of another, or else the earliest.
func RootCause(failures []Failure) Failure {
	return slices.MinFunc(failures, func(a, b Failure) int {
		if isEcho := a.Kind == fault.Peer; isEcho != (b.Kind == fault.Peer) {
			if isEcho {
				return 1
			}
			return -1
		}
		return a.At.Compare(b.At)
	})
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

// Report is the last thing that a failed job prints: the cause, its last lines,
// and the victims, who are the instances that ended badly after it.
func Report(cause Failure, victims []int, hosts int) string {
	if cause.Kind == fault.Input && cause.Message != "" {
		if hosts == 1 { // where all instances see the same files
			return cause.Message
		}
		return cause.Headline()
	}
	var text strings.Builder
	text.WriteString(cause.Headline())
	if len(cause.Tail) > 0 {
		text.WriteString("; its last lines on stderr:\n  | " + strings.Join(cause.Tail, "\n  | "))
	}
	if len(victims) > 0 {
		fmt.Fprintf(&text, "\n  %s ended as a result", Instances(victims))
	}
	return text.String()
}

// Instances names rising indexes, as in "instances 0-2,5".
func Instances(indexes []int) string { return phrase.Numbered("instance", indexes) }
