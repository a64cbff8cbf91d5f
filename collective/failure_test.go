package collective

import (
	"bytes"
	"context"
	"errors"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
)

func wantError(t *testing.T, err error, kind fault.Kind, texts ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind {
		t.Errorf("got the %v error %v, want a %v one with %q", fault.KindOf(err), err, kind, texts)
		return
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q lacks %q", err, text)
		}
	}
}

type operation func(g *Group) error

func allReduceOf[T Element](n int, r Reduction) operation {
	return func(g *Group) error { return AllReduce(background, g, make([]T, n), r) }
}

func broadcastFrom(root int) operation {
	return func(g *Group) error { return Broadcast(background, g, make([]int32, 4), root) }
}

func gatherTo(root int) operation {
	return func(g *Group) error { return Gather(background, g, make([]byte, g.Size()), make([]byte, 1), root) }
}

func allGatherBy(counts ...int) operation {
	return func(g *Group) error { return AllGather(background, g, make([]byte, 6), counts) }
}

func barrier(g *Group) error { return g.Barrier(background) }

func TestRanksThatDisagreeAllLearnWhoCalledWhat(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		most, odd operation
		want      []string
	}{
		"operation": {allReduceOf[float32](4, Sum), barrier, []string{"allreduce #1 (sum of 4 float32)", "barrier #1"}},
		"length":    {allReduceOf[float32](0, Sum), allReduceOf[float32](1<<20, Sum), []string{"of 0 float32", "of 1048576 float32"}},
		"type":      {allReduceOf[Float16](4, Sum), allReduceOf[BFloat16](4, Sum), []string{"4 float16", "4 bfloat16"}},
		"reduction": {allReduceOf[int64](4, Sum), allReduceOf[int64](4, Max), []string{"sum of", "max of"}},
		"root":      {broadcastFrom(0), broadcastFrom(3), []string{"root 0", "root 3"}},
		"two roots": {gatherTo(0), gatherTo(3), []string{"root 0", "root 3"}},
		"counts":    {allGatherBy(), allGatherBy(2, 0, 1, 1, 1, 1), []string{"with other counts"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachSetup(t, func(t *testing.T, s setup) {
				for _, err := range s.start(t).errors(func(g *Group) error {
					if g.Rank() == 3 {
						return c.odd(g)
					}
					return c.most(g)
				}) {
					wantError(t, err, fault.Permanent, append(c.want, "rank 3 on host")...)
				}
			})
		})
	}
}

// No message shows this mismatch, because both ranks begin by receiving.
func TestRanksThatWaitForEachOtherDisagreeToo(t *testing.T) {
	t.Parallel()
	c := setup{transport: TCP, hosts: [][]int{{1}, {1}}}.start(t)
	for _, err := range c.errors(func(g *Group) error { return gatherTo(g.Rank())(g) }) {
		wantError(t, err, fault.Permanent, "rank 0 on host0 called gather #1 (1 byte a rank, root 0); rank 1 on host1 called")
	}
}

func TestAllToAllVCountsThatDisagree(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		for _, err := range s.start(t).errors(func(g *Group) error {
			send := make([]int, 6)
			if g.Rank() == 1 {
				send[4] = 2
			}
			return AllToAllV(background, g, nil, make([]int, 6), make([]int64, sum(send)), send)
		}) {
			wantError(t, err, fault.Permanent, "sends 2 elements to rank 4", "which expects 0")
		}
	})
}

func TestMembersWithDifferentAlgorithmsCannotConnect(t *testing.T) {
	t.Parallel()
	s := setup{transport: TCP, hosts: [][]int{{1, 1}, {1}}, adjust: func(c *Config) { c.Algorithm = algorithms[c.Index/2] }}
	_, errs := connectAll(t, s.configs(t))
	for _, err := range errs {
		wantError(t, err, fault.Permanent, "rank 2 on host1 called connect with another algorithm")
	}
}

func TestABadCallFailsEveryRank(t *testing.T) {
	data := make([]float32, 6)
	for want, bad := range map[string]operation{
		"the root 2 is not one":     broadcastFrom(2),
		"there is no Reduction(9)":  allReduceOf[byte](1, 9),
		"counts has 1 entries":      allGatherBy(6),
		"counts[0] is -1":           allGatherBy(-1, 7),
		"counts add up to 5":        allGatherBy(2, 3),
		"into 2 equal slices":       func(g *Group) error { return ReduceScatter(background, g, data[:3], nil, Sum) },
		"src and dst overlap":       func(g *Group) error { return AllToAll(background, g, data[:4], data[2:]) },
		"src has 4 elements":        func(g *Group) error { return AllToAll(background, g, data[:2], data[2:]) },
		"the root's dst has 3":      func(g *Group) error { return Gather(background, g, data[:3], data[5:], 0) },
		"the root's src has 0":      func(g *Group) error { return Scatter(background, g, data, nil, 0) },
		"0 is not another of the g": func(g *Group) error { return Send(background, g, data, 0) },
	} {
		errs := setup{hosts: [][]int{{1, 1}}}.start(t).errors(func(g *Group) error { return []operation{bad, barrier}[g.Rank()](g) })
		wantError(t, errs[0], fault.Permanent, "by rank 0", want)
		wantError(t, errs[1], fault.Peer, want)
	}
}

func awaitActive(w *World) {
	for !w.Status()[0].Active {
		runtime.Gosched()
	}
}

func TestACancelledContextFailsEveryRank(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		c := s.start(t)
		ctx, cancel := context.WithCancel(t.Context())
		errs := c.errors(func(g *Group) error {
			switch g.Rank() {
			case 0:
				return g.Barrier(ctx)
			case 5: // arrives only after the end
				awaitActive(c[0])
				cancel()
				<-g.world.ctx.Done()
			}
			return barrier(g)
		})
		for rank, err := range errs {
			if rank >= len(c[0].roots) {
				wantError(t, err, fault.Peer, "gave up", "context canceled")
			} else if !errors.Is(err, context.Canceled) {
				t.Errorf("rank %d: %v", rank, err)
			}
		}
	})
}

func TestAMemberThatLeavesFailsThoseWhoWait(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		c := s.start(t)
		last := c[len(c)-1]
		last.Close()
		for rank, err := range c.errors(barrier) {
			if rank < last.roots[0].Rank() {
				wantError(t, err, fault.Peer, "lost rank", "5 on host")
			} else if !errors.Is(err, errClosed) {
				t.Errorf("rank %d: %v", rank, err)
			}
		}
	})
}

func TestLeavingAfterTheLastCallHarmsNobody(t *testing.T) {
	t.Parallel()
	for _, transport := range []Transport{Auto, NATS, TCP} {
		setup{transport: transport, hosts: [][]int{{1, 1}, {1}, {1}}}.start(t).each(t, func(g *Group) error {
			defer g.world.Close()
			return Broadcast(background, g, make([]byte, 3<<20), 3)
		})
	}
}

func TestATimeoutNamesWhoIsMissing(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		c := s.start(t)
		c.each(t, barrier)
		for _, err := range c.errors(func(g *Group) error {
			if g.Rank() == 4 {
				<-g.world.ctx.Done()
			} else if g.Rank() == 0 {
				g.world.SetOpTimeout(time.Second)
			}
			return allReduceOf[float32](8, Mean)(g)
		}) {
			wantError(t, err, fault.Peer, "allreduce #2 (mean of 8 float32) timed out after 1s", "rank 4 on host", "did not arrive, and last finished barrier #1")
		}
	})
}

func TestALongWaitIsLoggedAndThenEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		w := must.Get(Connect(t.Context(), Config{Members: []Member{{Host: "a", Ranks: 4}}, Logger: zerolog.New(zerolog.SyncWriter(&log))}))
		start := time.Now()
		err := w.Each(func(g *Group) error {
			if g.Rank() >= 2 {
				return nil
			}
			return barrier(g)
		})
		w.Close()
		wantError(t, err, fault.Peer, "barrier #1 timed out after 30m0s: ranks 2-3 on a did not arrive")
		if waited := time.Since(start); waited.Round(time.Second) != 30*time.Minute {
			t.Errorf("it ended after %v", waited)
		}
		if strings.Count(log.String(), "barrier #1 has waited for 1m0s: ranks 2-3 on a did not arrive") != 1 {
			t.Errorf("the log is\n%s", &log)
		}
	})
}

// A leakyDialer's connections lose one large NATS message, once armed.
type leakyDialer struct{ countdown *atomic.Int32 }

type leakyConn struct {
	net.Conn
	leakyDialer
}

func (d leakyDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return leakyConn{conn, d}, err
}

func (c leakyConn) Write(b []byte) (int, error) {
	if len(b) > 1000 && c.countdown.Add(-1) == 0 {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func TestALostFrameFailsEveryRank(t *testing.T) {
	t.Parallel()
	for name, n := range map[string]int{"the only one": 1000, "one of many": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var countdown atomic.Int32
			c := setup{hosts: [][]int{{1}, {1, 1}}, adjust: func(c *Config) {
				c.NATSOptions = []nats.Option{nats.SetCustomDialer(leakyDialer{&countdown})}
			}}.start(t)
			countdown.Store(1)
			for _, err := range c.errors(func(g *Group) error {
				if err := checkers["int32"](g, trial{Length: n}); err != nil {
					return err
				}
				return barrier(g) // a rank that got all its frames fails here
			}) {
				wantError(t, err, fault.Peer, "a frame was lost")
			}
		})
	}
}
