package failure

import (
	"fmt"

	"github.com/polaunch/polaunch/internal/fault"
)

// maxRepeats is how often a program may fail by itself at one step.
const maxRepeats = 3

// Policy is the restart policy, with what it remembers of earlier attempts.
type Policy struct {
	MaxRestarts int
	// Builtin says that the program gives its errors a kind, so one with none is no accident.
	Builtin bool

	spent    int   // restarts since the last progress
	furthest int64 // step of any attempt
	lastStep int64 // of the last failure that was the program's own
	repeats  int   // at lastStep
}

// Decision is whether to start another attempt.
type Decision struct {
	Restart bool
	// Reason says why not, where the failure does not make that plain.
	Reason string
}

// Decide judges an attempt that reached a step and then failed. It returns the
// policy for the next attempt.
func (p Policy) Decide(cause Failure, reached int64) (Decision, Policy) {
	reportedPlain := cause.Kind == fault.Plain && cause.Message != ""
	if p.MaxRestarts == 0 || cause.Kind == fault.Input || cause.Kind == fault.Permanent || p.Builtin && reportedPlain {
		return Decision{}, p
	}
	if reached > p.furthest {
		p.furthest, p.spent = reached, 0
	}
	if !cause.External && cause.Kind != fault.HostBroken && cause.Step > 0 {
		if cause.Step != p.lastStep {
			p.lastStep, p.repeats = cause.Step, 0
		}
		if p.repeats++; p.repeats == maxRepeats {
			return Decision{Reason: fmt.Sprintf("it has failed %d times after step %d", maxRepeats, cause.Step)}, p
		}
	}
	if p.spent == p.MaxRestarts {
		return Decision{Reason: fmt.Sprintf("--max-restarts %d is used up", p.MaxRestarts)}, p
	}
	p.spent++
	return Decision{Restart: true}, p
}
