package collective

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/secret"
)

func TestBadConfigsAreRefused(t *testing.T) {
	one, two := []Member{{Ranks: 1}}, []Member{{Host: "a", Ranks: 1}, {Host: "b", Ranks: 1}}
	for want, c := range map[string]Config{
		"not among the 0 members": {},
		"member 0 has 0 ranks":    {Members: []Member{{}}},
		"unknown transport":       {Members: one, Transport: "udp"},
		"did you mean ring":       {Members: one, Algorithm: "rign"},
		"sse":                     {Members: one, Kernels: "sse"},
		"is negative":             {Members: one, OpTimeout: -1},
		"Config.SharedMemory":     {Members: slices.Concat(one, one)},
		"Config.Secret":           {Members: two},
		"has no NATSURL":          {Members: two, Secret: []byte("s")},
		"Config.Listener":         {Members: two, Secret: []byte("s"), Transport: TCP},
	} {
		_, err := Connect(t.Context(), c)
		wantError(t, err, fault.Input, want)
	}
}

func TestAnOpenNATSServerNeedsNoOptionsAndEncryptRefusesIt(t *testing.T) {
	t.Parallel()
	open := must.Get(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true}))
	open.Start()
	defer open.Shutdown()
	if !open.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	members := []Member{{Host: "a", Ranks: 1, NATSURL: open.ClientURL()}, {Host: "b", Ranks: 1, NATSURL: open.ClientURL()}}
	first, second := Config{Secret: []byte("s"), Members: members}, Config{Secret: []byte("s"), Members: members, Index: 1}
	worlds, errs := connectAll(t, []Config{first, second})
	must.Do(t, errors.Join(errs...))
	worlds.each(t, barrier)

	first.Encrypt = true
	if _, err := Connect(t.Context(), first); !errors.Is(err, nats.ErrSecureConnWanted) {
		t.Errorf("got %v", err)
	}
}

func TestUsedSharedMemoryIsRefused(t *testing.T) {
	configs := setup{hosts: [][]int{{1, 1}}}.configs(t)
	connectAll(t, configs)
	_, err := Connect(t.Context(), configs[0])
	wantError(t, err, fault.Input, "each world needs an empty file")
}

func TestTwoAttemptsOnOneServerNeverMeet(t *testing.T) {
	t.Parallel()
	first := setup{transport: NATS, hosts: [][]int{{1, 1}}}.configs(t)
	second := slices.Clone(first)
	second[0].Job, second[1].Job = "test.>", "test.>"
	worlds, errs := connectAll(t, slices.Concat(first, second))
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	worlds.each(t, func(g *Group) error {
		return checkers["int64"](g, trial{Length: 50_000, Seed: hash(g.world.config.Job)})
	})
}

func TestEachReturnsTheFirstErrorAndEndsTheOtherRanks(t *testing.T) {
	w, cause := must.Get(Local(3)), errors.New("no data")
	defer w.Close()
	if err := w.Each(func(g *Group) error {
		if g.Rank() == 1 {
			return cause
		}
		return barrier(g)
	}); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

func TestInstancesOnOneServerShareItsMemory(t *testing.T) {
	for n := 2; n <= 16; n++ {
		c := Config{Secret: secret.New(), Transport: NATS, Members: slices.Repeat([]Member{{Host: "a", Ranks: 1}}, n)}
		s := newTopology(&c)
		if held := n * (n - 1) * s.newNATS(&c).Window(); held > 32<<20 {
			t.Errorf("%d instances may leave %d MiB with their server", n, held>>20)
		}
	}
}
