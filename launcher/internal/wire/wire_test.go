package wire

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/polaunch/polaunch/internal/broker"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/secret"
)

type connector func(t *testing.T, handle func(Message)) *Peer

func overSocket(t *testing.T, handle func(Message)) *Peer {
	a, b, err := socketPair()
	if err != nil {
		t.Fatal(err)
	}
	NewPeer(must.Get(newSocket(b)), handle)
	return NewPeer(must.Get(newSocket(a)), nil)
}

func overLines(_ *testing.T, handle func(Message)) *Peer {
	farIn, nearOut := io.Pipe()
	nearIn, farOut := io.Pipe()
	NewPeer(Lines(farIn, farOut), handle)
	return NewPeer(Lines(io.MultiReader(strings.NewReader("Welcome!\nno new mail "), nearIn), nearOut), nil)
}

func overNATS(t *testing.T, handle func(Message)) *Peer {
	c := Credentials{Secret: secret.New(), TLS: true}
	server := must.Get(broker.Start(broker.Options{Secret: c.Secret, TLS: c.TLS}))
	t.Cleanup(server.Close)
	addr := server.Addr().String()
	if err := Listen(t.Context(), addr, c, "test", func(s io.ReadWriteCloser) { NewPeer(s, handle) }); err != nil {
		t.Fatal(err)
	}
	return NewPeer(must.Get(Dial(t.Context(), addr, c, "test")), nil)
}

func onEveryStream(t *testing.T, handle func(Message), test func(*testing.T, *Peer)) {
	for name, connect := range map[string]connector{"socket": overSocket, "lines": overLines, "NATS": overNATS} {
		t.Run(name, func(t *testing.T) {
			p := connect(t, handle)
			defer p.Close()
			test(t, p)
		})
	}
}

func TestConcurrentCallsGetTheirOwnReplies(t *testing.T) {
	onEveryStream(t, func(m Message) { go m.Reply(m.Body, nil) }, func(t *testing.T, p *Peer) {
		var wg sync.WaitGroup
		for i, size := range []int{1, 2, frameSize - 20, frameSize, 3 * frameSize} {
			wg.Go(func() {
				sent := bytes.Repeat([]byte{byte(i)}, size)
				if got, err := Ask[[]byte](t.Context(), p, sent); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("%d bytes came back as %d: %v", size, len(got), err)
				}
			})
		}
		wg.Wait()
	})
}

type parcel struct {
	Label int
	Data  []byte
}

func (p parcel) WithoutBulk() (any, []byte) { return parcel{Label: p.Label}, p.Data }
func (p parcel) WithBulk(bulk []byte) any   { return parcel{p.Label, bulk} }

func TestBulkStaysWithItsMessage(t *testing.T) {
	gob.Register(parcel{})
	onEveryStream(t, func(m Message) { m.Reply(m.Body, nil) }, func(t *testing.T, p *Peer) {
		sizes := []int{1, 0, 5000, frameSize, 0, 3*frameSize + 1, 2}
		var replies []func(context.Context) (Message, error)
		for i, size := range sizes {
			data := bytes.Repeat([]byte{byte(i + 1)}, size)
			replies = append(replies, p.Start(parcel{i, data}))
			clear(data) // which is the caller's again
		}
		for i, size := range sizes {
			got, err := Expect[parcel](replies[i](t.Context()))
			if err != nil || got.Label != i || !bytes.Equal(got.Data, bytes.Repeat([]byte{byte(i + 1)}, size)) {
				t.Errorf("parcel %d of %d bytes came back as %d of %d: %v", i, size, got.Label, len(got.Data), err)
			}
		}
	})
}

func TestErrorsKeepTheirKindAndNumber(t *testing.T) {
	_, missing := os.Open("no such file")
	onEveryStream(t, func(m Message) { m.Reply(nil, fault.Mark(fault.Input, missing)) }, func(t *testing.T, p *Peer) {
		_, err := p.Call(t.Context(), "open")
		if fault.KindOf(err) != fault.Input || !errors.Is(err, fs.ErrNotExist) || err.Error() != missing.Error() {
			t.Errorf("got %v of kind %v", err, fault.KindOf(err))
		}
	})
}

func TestHangingUpEndsCalls(t *testing.T) {
	onEveryStream(t, func(m Message) { m.Peer().Close() }, func(t *testing.T, p *Peer) {
		if _, err := p.Call(t.Context(), "anything"); !errors.Is(err, ErrClosed) || fault.KindOf(err) != fault.Peer {
			t.Errorf("got %v", err)
		}
	})
}

func TestSendingDoesNotWaitForAFrozenPeer(t *testing.T) {
	frozen := make(chan struct{})
	defer close(frozen)
	p := overSocket(t, func(Message) { <-frozen })
	defer p.Close()
	for range 64 {
		p.Notify(make([]byte, 64<<10))
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := p.Call(ctx, "anything"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestFilesStayWithTheirMessages(t *testing.T) {
	p := overSocket(t, func(m Message) { m.Reply(nil, nil, m.Files...); closeAll(m.Files) })
	defer p.Close()
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			sent := must.Get(os.CreateTemp(t.TempDir(), ""))
			defer sent.Close()
			reply := must.Get(p.Call(t.Context(), make([]byte, i*10_000), sent))
			defer closeAll(reply.Files)
			if len(reply.Files) != 1 || !os.SameFile(must.Get(sent.Stat()), must.Get(reply.Files[0].Stat())) {
				t.Errorf("call %d got another file back", i)
			}
		})
	}
	wg.Wait()
}

func TestAFileThatIsClosedMeanwhileArrivesOrFailsTheCall(t *testing.T) {
	for range 20 {
		p := overSocket(t, func(m Message) { m.Reply(nil, nil, m.Files...); closeAll(m.Files) })
		sent := must.Get(os.CreateTemp(t.TempDir(), ""))
		want := must.Get(sent.Stat())
		go sent.Close()
		reply, err := p.Call(t.Context(), "file", sent)
		if err == nil && !os.SameFile(want, must.Get(reply.Files[0].Stat())) {
			t.Error("another file arrived")
		}
		closeAll(reply.Files)
		p.Close()
	}
}

func TestAListenerAcceptsManyLinks(t *testing.T) {
	listener := must.Get(NewListener())
	defer listener.Close()
	defer listener.Child.Close()
	for range 2 {
		p := NewPeer(must.Get(DialInherited(AddressOf(listener.Child, int(listener.Child.Fd())))), nil)
		inside := NewPeer(must.Get(listener.Accept()), func(m Message) { m.Reply("hello", nil) })
		if pid := inside.PID(-1); pid != -1 {
			t.Errorf("got process %d: an agent that takes itself for an instance would signal itself", pid)
		}
		if got := must.Get(Ask[string](t.Context(), p, "knock")); got != "hello" {
			t.Errorf("got %q", got)
		}
		p.Close()
	}
	if _, err := DialInherited(AddressOf(listener.Child, int(os.Stdout.Fd()))); err == nil || !strings.Contains(err.Error(), "not inherited") {
		t.Errorf("another descriptor gave %v", err)
	}
}

func TestDialNeedsTheSecret(t *testing.T) {
	server := must.Get(broker.Start(broker.Options{Secret: secret.New()}))
	defer server.Close()
	if _, err := Dial(t.Context(), server.Addr().String(), Credentials{Secret: secret.New()}, "test"); err == nil {
		t.Error("another secret was admitted")
	}
}
