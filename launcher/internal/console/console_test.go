package console

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

func begin(o Options, instances int) (*Console, *bytes.Buffer) {
	var out bytes.Buffer
	var p control.OpenStreams
	for i := range instances {
		p.Instances = append(p.Instances, plan.Instance{Index: i, Host: "h"})
	}
	o.Stdout = &out
	c := New(o)
	if err := c.OpenLogs("job", zerolog.Nop()); err != nil {
		panic(err)
	}
	if _, err := c.open(nil, p); err != nil {
		panic(err)
	}
	return c, &out
}

func say(c *Console, instance int, text string) {
	c.write(control.Chunk{Instance: instance, Stream: 1, Data: []byte(text)})
}

func TestLinesStayWholeAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, out := begin(Options{Tag: true}, 3)
		c.screens[0].patience = time.Hour
		var want [3][]string
		var unsent [3]string
		for i := range want {
			want[i] = rapid.SliceOf(rapid.StringMatching(`[a-z ]{0,9}\n`)).Draw(t, "lines")
			unsent[i] = strings.Join(want[i], "")
		}
		for unsent != [3]string{} {
			if i := rapid.IntRange(0, 2).Draw(t, "writer"); unsent[i] != "" {
				n := rapid.IntRange(1, len(unsent[i])).Draw(t, "bytes")
				say(c, i, unsent[i][:n])
				unsent[i] = unsent[i][n:]
			}
		}
		var got [3][]string
		for line := range strings.Lines(out.String()) {
			i := line[3] - '0'
			got[i] = append(got[i], strings.TrimPrefix(line, fmt.Sprintf("[h:%d] ", i)))
		}
		for i := range want {
			if !slices.Equal(got[i], want[i]) {
				t.Fatalf("instance %d wrote %q, and the screen has %q", i, want[i], out)
			}
		}
	})
}

func TestOneInstancesBytesPassUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, out := begin(Options{}, 1)
		chunks := rapid.SliceOf(rapid.StringMatching("[a\r\n\x00]{1,5}")).Draw(t, "chunks")
		for _, chunk := range chunks {
			say(c, 0, chunk)
		}
		if want := strings.Join(chunks, ""); out.String() != want {
			t.Fatalf("got %q, want %q", out, want)
		}
	})
}

func TestStreamsThatEndInOnePlaceShareAPipe(t *testing.T) {
	c, _ := begin(Options{Show: func(instance, _, stream int) bool { return instance == 0 || stream == 1 }}, 0)
	c.screens[1] = c.screens[0]
	streams, err := c.open(nil, control.OpenStreams{Instances: []plan.Instance{{Index: 0}, {Index: 1}}})
	if err != nil || !streams.Instances[0].Merged || streams.Instances[1].Merged {
		t.Errorf("got %+v, %v", streams, err)
	}
}

func TestAPromptShowsAtOnceAndYieldsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, out := begin(Options{Tag: true}, 2)
		defer c.Close("")
		shown := func() string {
			c.screens[0].mu.Lock()
			defer c.screens[0].mu.Unlock()
			return out.String()
		}
		say(c, 0, "(Pdb) ")
		say(c, 1, "waiting\n")
		if got := shown(); got != "[h:0] (Pdb) " {
			t.Errorf("at first: %q", got)
		}
		time.Sleep(filePatience)
		synctest.Wait()
		if got := shown(); got != "[h:0] (Pdb) \n[h:1] waiting\n" {
			t.Errorf("later: %q", got)
		}
	})
}

func TestCarriageReturns(t *testing.T) {
	for _, c := range []struct {
		terminal bool
		first    string
		want     string
	}{
		{false, "a\r\n\r\n", "[h:0] a\r\n\r\n[h:1] line\n"},
		{false, "\r10%\r20%", "\r[h:0] 10%\r[h:0] 20%\n[h:1] line\n"},
		{true, "10%\r", "[h:0] 10%\r\r" + eraseLine + "[h:1] line\n"},
	} {
		console, out := begin(Options{Tag: true}, 2)
		console.screens[0].terminal = c.terminal
		say(console, 0, c.first)
		say(console, 1, "line\n")
		if out.String() != c.want {
			t.Errorf("got %q, want %q", out, c.want)
		}
	}
}

func TestHiddenOutputStillReachesTheLog(t *testing.T) {
	dir := t.TempDir()
	c, out := begin(Options{LogDir: dir, Show: func(instance, _, _ int) bool { return instance == 0 }}, 2)
	say(c, 1, "result\n")
	c.write(control.Chunk{Instance: 1, Stream: 2, Data: []byte("1%\r2%\nerror\n")})
	c.write(control.Chunk{Attempt: 7, Instance: 0, Stream: 1, Data: []byte("of another attempt\n")})
	c.Close("")
	log, _ := os.ReadFile(filepath.Join(dir, "job", "attempt-0", "instance-1.log"))
	if out.Len() > 0 || string(log) != "result\n1%\r2%\nerror\n" {
		t.Errorf("screen %q, log %q", out, log)
	}
}

func TestTheUsersInputKeepsItsDeadlinesAndMayBeClosed(t *testing.T) {
	stdin, feed, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer feed.Close()
	in := newInput(stdin)
	must.Get(feed.WriteString("a"))
	if got := in.peek(); string(got) != "a" {
		t.Fatalf("got %q", got)
	}
	in.consume(1)
	_ = stdin.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := stdin.Read(make([]byte, 1)); !os.IsTimeout(err) {
		t.Errorf("got %v, want a timeout", err)
	}
	go stdin.Close()
	if got := in.peek(); len(got) != 0 {
		t.Errorf("got %q from a closed file", got)
	}
}
