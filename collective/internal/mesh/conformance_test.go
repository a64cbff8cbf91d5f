package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/polaunch/polaunch/internal/broker"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/secret"
)

const members = 3

func tcpTransports(_ *testing.T, encrypt bool) (carriers []Transport) {
	key, addresses := secret.New(), make([]string, members)
	for i := range addresses {
		c := &TCP{Self: i, Addresses: addresses, Listener: must.Get(net.Listen("tcp", "127.0.0.1:0")), Key: key}
		if addresses[i] = c.Listener.Addr().String(); encrypt {
			c.TLS = key.TLS()
		}
		carriers = append(carriers, c)
	}
	return carriers
}

func natsTransports(urls []string, options ...nats.Option) (carriers []Transport) {
	for i := range urls {
		carriers = append(carriers, &NATS{Self: i, URLs: urls, Subject: "test", Options: options})
	}
	return carriers
}

func embeddedTransports(t *testing.T, encrypt bool) []Transport {
	var urls []string
	key := secret.New()
	for range members {
		b := must.Get(broker.Start(broker.Options{Secret: key, TLS: encrypt}))
		t.Cleanup(b.Close)
		urls = append(urls, b.URL())
	}
	if encrypt {
		return natsTransports(urls, key.NATSOption(), nats.Secure(key.TLS()))
	}
	return natsTransports(urls, key.NATSOption())
}

// sharedServerTransports have too small a window to be paced.
func sharedServerTransports(t *testing.T) []Transport {
	carriers := embeddedTransports(t, false)
	for _, c := range carriers {
		c.(*NATS).NodesPerHost = 16
	}
	return carriers
}

// clusterTransports each use another server of one cluster, with a small payload limit.
func clusterTransports(t *testing.T) []Transport {
	var urls []string
	var servers []*natsserver.Server
	for range members {
		options := &natsserver.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, MaxPayload: 32 << 10, NoSystemAccount: true}
		options.Cluster = natsserver.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: -1, PoolSize: -1}
		for _, s := range servers {
			options.Routes = append(options.Routes, natsserver.RoutesFromStr("nats://"+s.ClusterAddr().String())...)
		}
		s := must.Get(natsserver.NewServer(options))
		s.Start()
		t.Cleanup(s.Shutdown)
		if !s.ReadyForConnections(time.Minute) {
			t.Fatal("the server did not start")
		}
		servers, urls = append(servers, s), append(urls, s.ClientURL())
	}
	return natsTransports(urls[:members:members], nats.IgnoreDiscoveredServers())
}

// A tap lets a test hold up what a transport receives, or lose what it sends.
type tap struct {
	Transport
	Receiver
	hold chan struct{} // if not nil, nothing arrives until it is closed
	held atomic.Bool
	lose atomic.Bool // the next frame that is written
}

func (p *tap) Listen(ctx context.Context, to Receiver) error {
	p.Receiver = to
	return p.Transport.Listen(ctx, p)
}

func (p *tap) wait() {
	if p.hold != nil {
		p.held.Store(true)
		<-p.hold
	}
}

func (p *tap) Deliver(frame []byte, pooled *buffer) {
	p.wait()
	p.Receiver.Deliver(frame, pooled)
}

func (p *tap) Stream(member int, frames io.Reader) {
	p.wait()
	p.Receiver.Stream(member, frames)
}

func (p *tap) Dial(ctx context.Context, member int) (Link, error) {
	link, err := p.Transport.Dial(ctx, member)
	return leakyLink{link, p}, err
}

type leakyLink struct {
	Link
	tap *tap
}

func (l leakyLink) Write(parts [][]byte, more bool) error {
	if l.tap.lose.Swap(false) {
		return nil
	}
	return l.Link.Write(parts, more)
}

type node struct {
	*Mesh
	tap    *tap
	broken chan error
	aborts chan string
}

// conform runs a test on each kind of transport. It gets meshes that are not listening yet.
func conform(t *testing.T, test func(t *testing.T, nodes []node)) {
	t.Parallel()
	for name, carriers := range map[string]func(*testing.T) []Transport{
		"tcp":           func(t *testing.T) []Transport { return tcpTransports(t, false) },
		"tls":           func(t *testing.T) []Transport { return tcpTransports(t, true) },
		"nats":          func(t *testing.T) []Transport { return embeddedTransports(t, false) },
		"natstls":       func(t *testing.T) []Transport { return embeddedTransports(t, true) },
		"shared server": sharedServerTransports,
		"cluster":       clusterTransports,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newNodes(t, carriers(t)))
		})
	}
}

func newNodes(t *testing.T, carriers []Transport) (nodes []node) {
	for i, c := range carriers {
		n := node{tap: &tap{Transport: c}, broken: make(chan error, 100), aborts: make(chan string, members)}
		n.Mesh = New(Config{
			Self: i, Members: members, Transport: n.tap, Answer: bytes.ToUpper,
			Aborted: func(reason []byte) { n.aborts <- string(reason) },
			Broken:  func(_ int, err error) { n.broken <- err },
		})
		if transport, ok := c.(*NATS); ok {
			n.SpareCredit = transport.SpareCredit()
		}
		if i != 1 {
			n.AllowPolling()
		}
		t.Cleanup(n.Close)
		nodes = append(nodes, n)
	}
	return nodes
}

func listen(t *testing.T, nodes ...node) {
	for _, n := range nodes {
		if err := n.Listen(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

// message returns n bytes, cut into random parts.
func message(seed, n int) (whole []byte, parts [][]byte) {
	whole = make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(whole)
	for rest := whole; len(rest) > 0; {
		cut := min(rand.IntN(n+2), len(rest))
		parts, rest = append(parts, rest[:cut]), rest[cut:]
	}
	return whole, parts
}

func (n node) send(ctx context.Context, to, lane, size int) error {
	_, parts := message(size, size)
	return n.Send(ctx, to, Stream{Group: uint64(lane), From: uint32(n.Self)}, 7, parts)
}

func (n node) recv(ctx context.Context, from, lane, size int) error {
	want, _ := message(size, size)
	got, parts := message(size+1, size)
	err := n.Recv(ctx, from, Stream{Group: uint64(lane), From: uint32(from)}, 7, parts, nil)
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("a message of %d bytes changed", size)
	}
	return err
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestMessagesArriveWholeAndInOrder(t *testing.T) {
	payload := largestFrame - headerSize
	sizes := []int{0, 1, 0, readAhead, payload - 1, payload, payload + 1, maxWindow + 5, 3}
	conform(t, func(t *testing.T, nodes []node) {
		listen(t, nodes[1:]...)
		var all errgroup.Group
		for lane := range 4 {
			all.Go(func() (err error) {
				for _, size := range sizes {
					err = errors.Join(err, nodes[1+lane%2].send(t.Context(), 0, lane, size))
				}
				return err
			})
		}
		listen(t, nodes[0]) // late, and it reads nothing until all is sent
		check(t, all.Wait())
		for lane := range 4 {
			for _, size := range sizes {
				check(t, nodes[0].recv(t.Context(), 1+lane%2, lane, size))
			}
		}
	})
}

func TestBothEndsSendMoreThanASocketHolds(t *testing.T) {
	conform(t, func(t *testing.T, nodes []node) {
		listen(t, nodes...)
		var all errgroup.Group
		for i := range 4 {
			all.Go(func() (err error) {
				self, lane := i%2, i/2
				for _, size := range []int{8, 8, 6 << 20, 8} {
					err = errors.Join(err, nodes[self].send(t.Context(), 1-self, lane, size), nodes[self].recv(t.Context(), 1-self, lane, size))
				}
				return err
			})
		}
		check(t, all.Wait())
	})
}

func TestAnotherCallsMessageIsRefused(t *testing.T) {
	conform(t, func(t *testing.T, nodes []node) {
		listen(t, nodes...)
		check(t, nodes[0].send(t.Context(), 1, 0, 8), nodes[0].send(t.Context(), 1, 0, 8))
		for _, err := range []error{nodes[1].recv(t.Context(), 0, 0, 4), nodes[1].Recv(t.Context(), 0, Stream{}, 8, nil, nil)} {
			if !errors.Is(err, ErrDisagree) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestAskRevealsALostLastFrame(t *testing.T) {
	conform(t, func(t *testing.T, nodes []node) {
		listen(t, nodes...)
		for answered := false; !answered; {
			var reply []byte
			if reply, answered = nodes[1].Ask(t.Context(), 0, []byte("hello")); answered && string(reply) != "HELLO" {
				t.Fatalf("the answer is %q", reply)
			}
		}
		nodes[0].tap.lose.Store(true)
		check(t, nodes[0].send(t.Context(), 1, 0, 8))
		go nodes[1].Ask(t.Context(), 0, nil)
		if err := <-nodes[1].broken; !bytes.Contains([]byte(err.Error()), []byte("a frame was lost")) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWhatWasSentBeforeLeavingArrives(t *testing.T) {
	conform(t, func(t *testing.T, nodes []node) {
		listen(t, nodes...)
		check(t, nodes[0].send(t.Context(), 1, 0, 1<<20))
		nodes[0].Close()
		check(t, nodes[1].recv(t.Context(), 0, 0, 1<<20))
		if err := nodes[1].recv(t.Context(), 0, 0, 1); !errors.Is(err, ErrLeft) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAskFindsAMemberThatVanished(t *testing.T) {
	conform(t, func(t *testing.T, nodes []node) {
		listen(t, nodes...)
		check(t, nodes[1].send(t.Context(), 0, 0, 1))
		nodes[1].Joined()
		nodes[0].tap.Close(t.Context())
		for nodes[1].peer(0).present.Err() == nil {
			nodes[1].Ask(t.Context(), 0, nil)
		}
		if err := nodes[1].recv(t.Context(), 0, 0, 1); !errors.Is(err, ErrLost) {
			t.Errorf("got %v", err)
		}
	})
}

// A receiver that has stopped holds its sender back, and does not hold up an
// abort to the others.
func TestAbortEndsASendToAStoppedMember(t *testing.T) {
	conform(t, func(t *testing.T, nodes []node) {
		nodes[1].tap.hold = make(chan struct{})
		defer close(nodes[1].tap.hold)
		listen(t, nodes...)
		check(t, nodes[0].send(t.Context(), 2, 0, 1))
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- nodes[0].Send(ctx, 1, Stream{}, 0, slices.Repeat([][]byte{make([]byte, 1<<20)}, 200)) }()
		for !nodes[1].tap.held.Load() {
			time.Sleep(time.Millisecond)
		}
		go nodes[0].Abort([]byte("why"), []int{2})
		if reason := <-nodes[2].aborts; reason != "why" {
			t.Errorf("the reason is %q", reason)
		}
		if cancel(); <-ended == nil {
			t.Error("200 MiB went to a member that read none")
		}
	})
}

func TestTCPRefusesStrangers(t *testing.T) {
	for _, encrypt := range []bool{false, true} {
		carriers := tcpTransports(t, encrypt)
		nodes := newNodes(t, carriers)
		listen(t, nodes...)
		honest := carriers[0].(*TCP)
		stranger := &TCP{Addresses: honest.Addresses, Key: secret.New(), TLS: honest.TLS}
		if _, err := stranger.Dial(t.Context(), 1); !errors.Is(err, errUnauthenticated) {
			t.Errorf("with another key: %v", err)
		}
		conn := must.Get(net.Dial("tcp", honest.Addresses[1]))
		noise, _ := message(0, 5000)
		_, _ = conn.Write(noise)
		_, _ = io.Copy(io.Discard, conn) // until it is closed
		conn.Close()
		check(t, nodes[0].send(t.Context(), 1, 0, 8), nodes[1].recv(t.Context(), 0, 0, 8))
		if len(nodes[1].broken) > 0 {
			t.Error(<-nodes[1].broken)
		}
	}
}

func FuzzParseHeader(f *testing.F) {
	f.Add((&header{kind: answer, sender: 2, seq: 9, stream: Stream{1, 2, 3, 4}, value: 5}).append(nil))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if h, err := parseHeader(frame, members); err == nil && (h.sender >= members || must.Get(parseHeader(h.append(nil), members)) != h) {
			t.Errorf("%+v does not survive a round trip", h)
		}
	})
}

func TestAnUnreachableServerIsNamedWithoutItsPassword(t *testing.T) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	listener.Close()
	err := natsTransports([]string{"nats://user:hidden@" + address})[0].Listen(t.Context(), nil)
	if text := fmt.Sprint(err); !strings.Contains(text, address) || strings.Contains(text, "hidden") {
		t.Errorf("got %v", err)
	}
}
