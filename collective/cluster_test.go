package collective

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/polaunch/polaunch/internal/broker"
	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/secret"
)

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// A setup describes a test's world: for each host, its members' numbers of ranks.
type setup struct {
	transport Transport
	hosts     [][]int
	direct    bool // with Auto, members listen too
	adjust    func(*Config)
}

func (s setup) String() string { return fmt.Sprint(s.transport, s.hosts, s.direct) }

// setups has a world of six ranks for each way that data can move.
var setups = []setup{
	{transport: Auto, hosts: [][]int{{6}}},
	{transport: Auto, hosts: [][]int{{1, 2, 1, 2}}},
	{transport: Auto, hosts: [][]int{{1}, {2, 1}, {1, 1}}},
	{transport: Auto, direct: true, hosts: [][]int{{2}, {2}, {1, 1}}},
	{transport: NATS, hosts: [][]int{{1, 2, 1, 1, 1}}},
	{transport: TCP, hosts: [][]int{{1, 2}, {1}, {1, 1}}},
}

func eachSetup(t *testing.T, f func(t *testing.T, s setup)) {
	together(t, setups, f)
}

// together runs a subtest for each case, all at once. They mostly wait for
// deadlines, and t.Parallel would run only one for each core.
func together[T any](t *testing.T, cases []T, f func(*testing.T, T)) {
	var all sync.WaitGroup
	for _, c := range cases {
		all.Go(func() { t.Run(fmt.Sprint(c), func(t *testing.T) { f(t, c) }) })
	}
	all.Wait()
}

// configs makes what each member needs: real shared memory, servers and listeners.
func (s setup) configs(t tester) []Config {
	key := secret.New()
	var members []Member
	var configs []Config
	for h, host := range s.hosts {
		memory := must.Get(memfile.New("test"))
		t.Cleanup(func() { memory.Close() })
		url := ""
		for _, ranks := range host {
			c := Config{Job: "test", Secret: key, Index: len(members), SharedMemory: memory, Transport: s.transport, OpTimeout: time.Minute}
			if s.adjust != nil {
				s.adjust(&c)
			}
			c.NATSOptions = append(c.NATSOptions, key.NATSOption())
			if c.Encrypt {
				c.NATSOptions = append(c.NATSOptions, nats.Secure(key.TLS()))
			}
			m := Member{Host: fmt.Sprint("host", h), Ranks: ranks}
			if s.transport == TCP || s.direct {
				c.Listener = must.Get(net.Listen("tcp", "127.0.0.1:0"))
				m.TCPAddr = c.Listener.Addr().String()
			}
			if url == "" && (s.transport == NATS || s.transport != TCP && len(s.hosts) > 1) {
				server := must.Get(broker.Start(broker.Options{Secret: key, TLS: c.Encrypt}))
				t.Cleanup(server.Close)
				url = server.URL()
			}
			m.NATSURL = url
			members, configs = append(members, m), append(configs, c)
		}
	}
	for i := range configs {
		configs[i].Members = members
	}
	return configs
}

// A cluster is all the members of a world, in this process.
type cluster []*World

func (s setup) start(t tester) cluster {
	t.Helper()
	c, errs := connectAll(t, s.configs(t))
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("connect: %v", err)
	}
	return c
}

func connectAll(t tester, configs []Config) (cluster, []error) {
	c, errs := make(cluster, len(configs)), make([]error, len(configs))
	var all sync.WaitGroup
	for i, config := range configs {
		all.Go(func() { c[i], errs[i] = Connect(background, config) })
	}
	all.Wait()
	t.Cleanup(func() {
		for _, w := range c {
			if w != nil {
				all.Go(func() { w.Close() })
			}
		}
		all.Wait()
	})
	return c, errs
}

func (c cluster) size() int { return c[0].Group(0).Size() }

// errors calls f for every rank and returns each one's error. Unlike Each, it
// aborts nothing itself.
func (c cluster) errors(f func(g *Group) error) []error {
	errs := make([]error, c.size())
	var all sync.WaitGroup
	for _, w := range c {
		for _, g := range w.roots {
			all.Go(func() { errs[g.Rank()] = f(g) })
		}
	}
	all.Wait()
	return errs
}

func (c cluster) each(t tester, f func(g *Group) error) {
	t.Helper()
	errs := make([]error, len(c))
	var all sync.WaitGroup
	for i, w := range c {
		all.Go(func() { errs[i] = w.Each(f) })
	}
	all.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

func TestMain(m *testing.M) {
	if role := os.Getenv(childVariable); role != "" {
		os.Exit(runChild(role))
	}
	os.Exit(m.Run())
}
