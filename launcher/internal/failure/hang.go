package failure

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// maxLate bounds the instances that a diagnosis describes. Only the first shows its stacks.
const maxLate = 8

// Late is an instance that the others have waited for in vain.
type Late struct {
	plan.Instance
	control.Activity
}

// Hang turns the failure of an instance that waited too long into a diagnosis:
// who has not arrived, what each last did, and where the first of them is now.
func Hang(waited Failure, late []Late) Failure {
	if len(late) == 0 {
		return waited
	}
	var text strings.Builder
	for _, in := range late[:min(len(late), maxLate)] {
		fmt.Fprintf(&text, "\n  instance %d on %s has not arrived", in.Index, in.Host)
		for _, r := range in.Ranks {
			fmt.Fprintf(&text, "\n    rank %d %s", r.Rank, lastDid(r))
		}
		if in.Line != "" {
			fmt.Fprintf(&text, "\n    it is at %s", in.Line)
		}
	}
	if more := len(late) - maxLate; more > 0 {
		fmt.Fprintf(&text, "\n  nor have %d more", more)
	}
	waited.Message += text.String()
	threads := "goroutines"
	if late[0].Line != "" {
		threads = "threads"
	}
	waited.Detail = fmt.Sprintf("the %s of instance %d, which has not arrived:\n%s", threads, late[0].Index, withoutBackground(late[0].Stacks))
	return waited
}

// background matches the goroutines that every instance has, whatever it is doing.
var background = lazyregexp.New(`created by (github.com/hashicorp/memberlist|github.com/nats-io|\S+/launcher/internal/wire|os/signal)`)

func withoutBackground(stacks string) string {
	goroutines := strings.Split(strings.TrimSpace(stacks), "\n\n")
	return strings.Join(slices.DeleteFunc(goroutines, background().MatchString), "\n\n")
}

func lastDid(r control.Rank) string {
	elapsed := r.Elapsed.Round(100 * time.Millisecond)
	switch {
	case r.Calls == 0:
		return "has begun no collective"
	case r.Active:
		return fmt.Sprintf("has been in %s for %v", r.Op, elapsed)
	}
	return fmt.Sprintf("left %s %v ago", r.Op, elapsed)
}
