package agent

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/python"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// heartbeat tells the launcher of the instances every tick, until the launcher is out of reach.
func (a *agent) heartbeat(launcher *wire.Peer, launcherGossip string) {
	tick := a.job.Tick()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	answered := make(chan struct{}, 1)
	answered <- struct{}{}
	var silent time.Duration
	for {
		select {
		case <-ticker.C:
		case <-launcher.Done():
			return
		}
		if a.paused.Load() {
			silent = 0
		}
		heartbeat := a.current.Load().progress(tick, a.paused.Load())
		select {
		case <-answered:
			silent = 0
			go func() {
				_, _ = launcher.Call(a.ctx, heartbeat)
				answered <- struct{}{}
			}()
		default:
			silent += tick
		}
		if silent >= a.job.HangTimeout/2 {
			if !a.reachable(launcherGossip) && len(answered) == 0 {
				return
			}
			silent = 0
		}
	}
}

// reachable tells a launcher that is merely stopped or starved from one that is
// cut off: its kernel still accepts connections.
func (a *agent) reachable(launcherGossip string) bool {
	// If the launcher gave this host up during an outage, writing finds that out.
	a.link(linkBoot).Notify(control.Heartbeat{})
	ctx, cancel := context.WithTimeout(a.ctx, a.job.HangTimeout/2)
	defer cancel()
	for ctx.Err() == nil {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", launcherGossip)
		if err == nil {
			_ = conn.Close()
			return true
		}
		if a.addr.IsLoopback() { // where nothing can be cut off, but a stopped launcher's backlog fills
			return !errors.Is(err, syscall.ECONNREFUSED)
		}
		select { // a link that is down fails at once, and may yet come back
		case <-ctx.Done():
		case <-time.After(a.job.Tick()):
		}
	}
	return false
}

func (t *attempt) progress(tick time.Duration, paused bool) control.Heartbeat {
	if t == nil {
		return control.Heartbeat{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	heartbeat := control.Heartbeat{Attempt: t.Attempt, Gone: t.ctx.Err() != nil}
	for _, in := range t.instances {
		if in.ended.Load() {
			continue
		}
		if paused || in.responsive() {
			in.silent = 0
		} else {
			in.silent += tick
		}
		heartbeat.Instances = append(heartbeat.Instances, control.InstanceProgress{
			Instance: in.Index, Step: in.counters.Step.Load(), Samples: in.counters.Samples.Load(),
			Joined: in.link != nil, Suspended: in.suspended.Load(), Silent: in.silent, Ranks: in.ranks,
		})
	}
	return heartbeat
}

// responsive reports whether the instance has given a sign of life since the last
// tick, and asks for the next. The attempt's lock is held.
func (in *instance) responsive() bool {
	if in.link == nil {
		return !in.suspended.Load()
	}
	if in.probing {
		return proc.Busy(in.joined.PID())
	}
	in.probing = true
	go func(link *wire.Peer) {
		activity, _ := wire.Ask[control.Activity](in.attempt.ctx, link, control.Probe{})
		in.attempt.mu.Lock()
		defer in.attempt.mu.Unlock()
		in.probing, in.ranks = false, activity.Ranks
	}(in.link)
	return true
}

// probe asks an instance what it is doing. Python's stacks take the place of Go's.
func (t *attempt) probe(index int, probe control.Probe) (activity control.Activity, err error) {
	var link *wire.Peer
	var stacks *python.StackReader
	t.each(func(in *instance) {
		if in.Index == index && !in.ended.Load() {
			if activity.Suspended = in.suspended.Load(); !activity.Suspended {
				link, stacks = in.link, in.stacks
			}
		}
	})
	var text, line string
	if stacks != nil && probe.Stacks {
		text, line = stacks.Read()
	}
	if probe.Stacks = probe.Stacks && text == ""; link != nil {
		activity, err = wire.Ask[control.Activity](t.ctx, link, probe)
	}
	if text != "" {
		activity.Stacks, activity.Line, err = text, line, nil
	}
	return activity, err
}
