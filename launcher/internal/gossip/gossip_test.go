package gossip

import (
	"context"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

func start(t *testing.T, s control.Settings, o Options) *Member {
	t.Helper()
	o.Addr = "127.0.0.1"
	m, err := Start(s, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m
}

func TestGuestsAndMembersAreSeenAndThenMissed(t *testing.T) {
	job := control.Settings{Secret: secret.New(), HangTimeout: time.Second}
	events := make(chan Event, 100)
	launcher := start(t, job, Options{Name: "launcher", Notify: func(e Event) { events <- e }})
	<-events // itself

	card := Card{Attempt: 2, Instance: 5, Replicas: 3, TCP: "[::1]:9", Digest: "abc"}
	guest := start(t, job, Options{Name: InstanceName(2, 5), Card: &card})
	if err := guest.Join(t.Context(), launcher.Addr()); err != nil {
		t.Fatal(err)
	}
	seen := <-events
	if seen.Card == nil || *seen.Card != card || launcher.list.NumMembers() != 1 || guest.list.NumMembers() != 1 {
		t.Errorf("got %+v, and lists of %d and %d", seen, launcher.list.NumMembers(), guest.list.NumMembers())
	}
	for try := 0; !launcher.Answers(seen); try++ {
		if try == 1000 {
			t.Fatal("the guest answers no ping")
		}
	}
	guest.Close()
	if launcher.Answers(seen) {
		t.Error("a guest that has gone answers")
	}

	agent := start(t, job, Options{Name: "agent"})
	if err := agent.Join(t.Context(), launcher.Addr()); err != nil {
		t.Fatal(err)
	}
	await := func(want Event) {
		for <-events != want {
		}
	}
	await(Event{Name: "agent", Alive: true})
	agent.Close()
	await(Event{Name: "agent"})
}

func TestAStrangerCannotJoin(t *testing.T) {
	launcher := start(t, control.Settings{Secret: secret.New()}, Options{Name: "launcher"})
	stranger := start(t, control.Settings{Secret: secret.New()}, Options{Name: "stranger"})
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := stranger.Join(ctx, launcher.Addr()); err == nil || launcher.list.NumMembers() != 1 {
		t.Errorf("got %v, and %d members", err, launcher.list.NumMembers())
	}
}
