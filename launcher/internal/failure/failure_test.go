package failure

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

func TestOfExit(t *testing.T) {
	killed := control.Exited{Code: 137, Signal: syscall.SIGKILL}
	askedAndKilled := control.Exited{Code: 137, Signal: syscall.SIGKILL, Asked: true}
	gloo := []string{"RuntimeError: [gloo/pair.cc:534] Connection closed by peer [10.0.0.2]:4321"}
	for name, c := range map[string]struct {
		exit     control.Exited
		reported *control.Failure
		tail     []string
		failed   bool
		kind     fault.Kind
		code     int
	}{
		"success":                   {},
		"an exit code":              {exit: control.Exited{Code: 2}, failed: true, code: 2},
		"killed":                    {exit: killed, tail: gloo, failed: true, kind: fault.Recoverable, code: 137},
		"killed by us":              {exit: askedAndKilled},
		"Gloo's echo":               {exit: control.Exited{Code: 1}, tail: gloo, failed: true, kind: fault.Peer, code: 1},
		"killed after its report":   {exit: askedAndKilled, reported: &control.Failure{Kind: fault.Input, Message: "bad"}, failed: true, kind: fault.Input, code: 2},
		"cancelled as it was asked": {exit: control.Exited{Code: 1, Asked: true}, reported: &control.Failure{Message: "step 3: context canceled"}},
	} {
		c.exit.Stderr, _ = ReadStderr([]byte(strings.Join(c.tail, "\n")), 0)
		f, failed := OfExit(c.exit, c.reported)
		if failed != c.failed || failed && (f.Kind != c.kind || f.Code != c.code) {
			t.Errorf("%s: got %+v, %v", name, f, failed)
		}
	}
}

func TestRootCauseIsNeverAnEcho(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		failures := rapid.Permutation([]Failure{
			{Instance: 0, At: time.Unix(1, 0), Kind: fault.Peer},
			{Instance: 1, At: time.Unix(2, 0)},
			{Instance: 2, At: time.Unix(3, 0), Kind: fault.Input},
			{Instance: 3, At: time.Unix(4, 0), Kind: fault.Peer},
		}).Draw(t, "order of arrival")
		if got := RootCause(failures).Instance; got != 1 {
			t.Fatalf("blamed instance %d", got)
		}
	})
}

func TestReport(t *testing.T) {
	cause := Failure{Instance: 2, Host: "b", What: "exited with code 3", Step: 40, Tail: []string{"one", "two"}}
	want := "instance 2 on b exited with code 3 after step 40; its last lines on stderr:\n  | one\n  | two\n  instances 0-1,3 ended as a result"
	if got := Report(cause, []int{0, 1, 3}, 2); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	input := Failure{Instance: 2, Host: "b", Kind: fault.Input, Message: "train.csv is missing"}
	if one, many := Report(input, []int{0}, 1), Report(input, []int{0}, 2); one != input.Message || !strings.Contains(many, "on b") {
		t.Errorf("on one host %q, on many %q", one, many)
	}
}

func TestPolicy(t *testing.T) {
	kill := func(step int64) Failure { return Failure{Kind: fault.Recoverable, External: true, Step: step} }
	crash := func(step int64) Failure { return Failure{Step: step} }
	for name, c := range map[string]struct {
		policy Policy
		causes []Failure // all but the last are retried
	}{
		"no restarts":               {Policy{}, []Failure{kill(5)}},
		"bad input":                 {Policy{MaxRestarts: 3}, []Failure{{Kind: fault.Input}}},
		"a trap":                    {Policy{MaxRestarts: 3}, []Failure{{Kind: fault.Permanent}}},
		"a built-in's plain error":  {Policy{MaxRestarts: 3, Builtin: true}, []Failure{crash(1), {Message: "disk full"}}},
		"a program's plain error":   {Policy{MaxRestarts: 1}, []Failure{{Message: "oops"}, {Message: "oops"}}},
		"a program with no steps":   {Policy{MaxRestarts: 2}, []Failure{crash(0), crash(0), crash(0)}},
		"progress renews":           {Policy{MaxRestarts: 1}, []Failure{kill(5), kill(6), kill(9), kill(8)}},
		"a crash at one step":       {Policy{MaxRestarts: 9}, []Failure{crash(4), crash(5), crash(5), crash(5)}},
		"kills only use the budget": {Policy{MaxRestarts: 4}, []Failure{kill(5), kill(5), kill(5), kill(5), kill(5)}},
	} {
		policy := c.policy
		for i, cause := range c.causes {
			var decision Decision
			if decision, policy = policy.Decide(cause, cause.Step); decision.Restart != (i < len(c.causes)-1) {
				t.Errorf("%s: failure %d gave %+v", name, i, decision)
			}
		}
	}
}
