package mesh

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/polaunch/polaunch/internal/must"
)

type collector struct {
	Receiver
	frames []string
}

func (c *collector) Deliver(frame []byte, _ *buffer) { c.frames = append(c.frames, string(frame)) }

func TestTheBypassTakesFramesAndLeavesTheRest(t *testing.T) {
	others := []string{
		"PING\r\n", "MSG mine 1 reply 0\r\n\r\n", "MSG other 2 14\r\nMSG mine 1 0\r\n\r\n",
		"HMSG inbox 2 16 16\r\nNATS/1.0 503\r\n\r\n\r\n", "INFO " + strings.Repeat("long ", readAhead) + "\r\n",
	}
	frames := &collector{}
	stream := strings.NewReader(strings.Join(others, "MSG mine 1 6\r\nPONG\r\n\r\n"))
	s, to := newBypass(nil, nil, "mine"), Receiver(frames)
	s.in.from = iotest.OneByteReader(stream)
	s.open.Store(true)
	s.to.Store(&to)
	if got := string(must.Get(io.ReadAll(s))); got != strings.Join(others, "") {
		t.Errorf("the client got %q", got)
	}
	if !slices.Equal(frames.frames, slices.Repeat([]string{"PONG\r\n"}, len(others)-1)) {
		t.Errorf("the frames are %q", frames.frames)
	}
}

func TestFramesGoPastTheClientUnlessEncrypted(t *testing.T) {
	const size = 1 << 20
	for _, encrypt := range []bool{false, true} {
		carriers := embeddedTransports(t, encrypt)
		nodes := newNodes(t, carriers)
		listen(t, nodes...)
		check(t, nodes[0].send(t.Context(), 1, 0, size), nodes[1].recv(t.Context(), 0, 0, size))
		from, to := carriers[0].(*NATS), carriers[1].(*NATS)
		out := must.Get(from.connect(t.Context(), to.URLs[1])).conn.Stats().OutBytes
		in := must.Get(to.connect(t.Context(), to.URLs[1])).conn.Stats().InBytes
		if (out >= size) != encrypt || (in >= size) != encrypt {
			t.Errorf("encrypted: %v, and the clients sent %d bytes and received %d", encrypt, out, in)
		}
	}
}

// A server may send anything. What is not a frame must reach the client unchanged.
func FuzzShortcut(f *testing.F) {
	f.Add("PING\r\nMSG mine 1 4\r\nabcd\r\nHMSG inbox 2 2 2\r\nab\r\nMSG mine\r\n")
	f.Add("MSG \r\nMSG mine 1 -1\r\n")
	f.Fuzz(func(t *testing.T, stream string) {
		frames := &collector{}
		s, to := newBypass(nil, nil, "mine"), Receiver(frames)
		s.in.from = strings.NewReader(stream)
		s.open.Store(true)
		s.to.Store(&to)
		if got, _ := io.ReadAll(s); len(frames.frames) == 0 && !strings.HasPrefix(stream, string(got)) {
			t.Errorf("the client got %q", got)
		}
	})
}
