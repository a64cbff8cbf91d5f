package failure

import (
	"fmt"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

func TestAnInstanceWithNoAnswerMayBeStarting(t *testing.T) {
	got := Stacks([]Late{{Instance: plan.Instance{Host: "a"}}})
	if !strings.HasPrefix(got, "instance 0 on a:\nno answer: if it is still starting, ask again") || !strings.Contains(got, "built-in command") {
		t.Errorf("got:\n%s", got)
	}
}

func TestGoroutinesAtOnePlaceAreShownOnce(t *testing.T) {
	at := func(index int, function string) Late {
		stack := fmt.Sprintf("goroutine 1%d [sleep, 1%[1]d minutes]:\nmain.(*T).%s({0xc%[1]d, 0x2})\n\tmain.go:7 +0x1%[1]d\n", index, function)
		return Late{plan.Instance{Index: index, Host: "a"}, control.Activity{Stacks: stack}}
	}
	got := Stacks([]Late{at(0, "load"), at(1, "step"), at(2, "step")})
	want := "instances 1-2 on a:\ngoroutine [sleep]:\nmain.(*T).step\n\tmain.go:7\n\ninstance 0 on a:\ngoroutine [sleep]:\nmain.(*T).load\n\tmain.go:7\n"
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}
