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

func TestInstancesAndAgentsAreSeenAndThenMissed(t *testing.T) {
	job := control.Settings{Secret: secret.New(), HangTimeout: time.Second}
	events := make(chan Event, 100)
	launcher := start(t, job, Options{Name: "launcher", Notify: func(e Event) { events <- e }})
	<-events // itself

	info := control.MemberInfo{Attempt: 2, Instance: 5, Replicas: 3, TCP: "[::1]:9", Digest: "abc"}
	instance := start(t, job, Options{Name: InstanceName(2, 5), Info: &info})
	if err := instance.Join(t.Context(), launcher.Addr()); err != nil {
		t.Fatal(err)
	}
	seen := <-events
	if seen.Info == nil || *seen.Info != info || launcher.list.NumMembers() != 1 || instance.list.NumMembers() != 1 {
		t.Errorf("got %+v, and lists of %d and %d", seen, launcher.list.NumMembers(), instance.list.NumMembers())
	}
	for try := 0; !launcher.Answers(seen.Name, seen.Addr); try++ {
		if try == 1000 {
			t.Fatal("the instance answers no ping")
		}
	}
	instance.Close()
	if launcher.Answers(seen.Name, seen.Addr) {
		t.Error("an instance that has gone answers")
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
