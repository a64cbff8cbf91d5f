package agent

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// readLate starts to forward a stream that holds some output, and whose deadline has passed.
func readLate(t *testing.T, open func() (near, far *os.File, err error), output []byte) (pieces <-chan piece, far *os.File) {
	testenv.Linux(t)
	near, far, err := open()
	if err != nil {
		testenv.Missing(t, "a stream: "+err.Error())
	}
	t.Cleanup(func() { _ = far.Close() })
	must.Get(far.Write(output))
	_ = near.SetReadDeadline(time.Now())
	f := &forwarder{pieces: make(chan piece)}
	go f.read(&stream{file: near, ended: make(chan struct{}), delivered: make(chan struct{})}, control.Chunk{})
	return f.pieces, far
}

func TestOutputThatIsUnreadAtTheDeadlineArrives(t *testing.T) {
	for name, open := range map[string]func() (near, far *os.File, err error){"pipe": os.Pipe, "terminal": openTerminal} {
		t.Run(name, func(t *testing.T) {
			var got []byte
			want := bytes.Repeat([]byte("line\n"), 1000)
			pieces, _ := readLate(t, open, want)
			for p := <-pieces; p.delivered == nil; p = <-pieces {
				got = append(got, p.Data...)
			}
			if !bytes.Equal(got, want) {
				t.Errorf("got %d bytes of %d", len(got), len(want))
			}
		})
	}
}

func TestAStreamThatIsNeverEmptyEnds(t *testing.T) {
	more := make([]byte, readSize)
	pieces, far := readLate(t, os.Pipe, more)
	for got := 0; got < maxUnread; got += readSize {
		must.Get(far.Write(more))
		if p := <-pieces; len(p.Data) != readSize {
			t.Fatalf("a piece of %d bytes follows %d", len(p.Data), got)
		}
	}
	if p := <-pieces; p.delivered == nil {
		t.Error("the stream goes on")
	}
}
