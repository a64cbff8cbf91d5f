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

func TestAMemberIsSeenAndThenMissed(t *testing.T) {
	job := control.Settings{Secret: secret.New(), HangTimeout: time.Second}
	events := make(chan Event, 100)
	launcher := start(t, job, Options{Name: "launcher", Notify: func(e Event) { events <- e }})
	<-events // itself

	card := Card{Attempt: 2, Instance: 5, Replicas: 3, TCP: "[::1]:9", Digest: "abc"}
	member := start(t, job, Options{Name: InstanceName(2, 5), Card: &card})
	if err := member.Join(t.Context(), launcher.Addr()); err != nil {
		t.Fatal(err)
	}
	if e := <-events; !e.Alive || e.Card == nil || *e.Card != card {
		t.Errorf("got %+v", e)
	}
	member.Close()
	if e := <-events; e.Alive || e.Name != InstanceName(2, 5) {
		t.Errorf("got %+v", e)
	}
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
