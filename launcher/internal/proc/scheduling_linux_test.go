package proc

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
)

func TestOnlyTheCommandThatAsksGetsTimerSlack(t *testing.T) {
	r := reaper()
	slackOf := func(asked time.Duration) string {
		read, write, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer read.Close()
		c := Command{Path: "/bin/cat", Args: []string{"cat", "/proc/self/timerslack_ns"}, Files: []*os.File{nil, write}, TimerSlack: asked}
		if _, err := r.Run(t.Context(), c); err != nil {
			t.Fatal(err)
		}
		_ = write.Close()
		return string(must.Get(io.ReadAll(read)))
	}
	usual := slackOf(0)
	for range 10 { // whichever thread starts it
		if asked, next := slackOf(3*time.Millisecond), slackOf(0); asked != "3000000\n" || next != usual {
			t.Fatalf("the command has a slack of %q, and the next has %q in place of %q", asked, next, usual)
		}
	}
}
