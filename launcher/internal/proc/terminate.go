package proc

import (
	"context"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// inBackground reports whether a script started the process with &.
func (p process) inBackground() bool {
	return p.ignored.has(syscall.SIGINT) && p.ignored.has(syscall.SIGQUIT)
}

var shells = []string{"sh", "ash", "bash", "dash", "ksh", "ksh93", "mksh", "zsh", "csh", "tcsh", "fish", "busybox"}

// Terminate asks the programs in the groups of these leaders to end, and returns when the
// groups are empty or ctx ends. No process gets the signal twice.
//
// The signal is meant for a program and not for its helpers, which it may need for a last
// save. So the signal goes down the tree of processes, through wrappers, and stops at a
// process that handles it. A shell's trap runs only after its foreground command, so that
// gets the signal too. A shell's background jobs get it after patience, unless the trap has
// dealt with them. Whatever outlives all who were told is told then.
func (r *Reaper) Terminate(ctx context.Context, leaders []int, sig syscall.Signal, patience time.Duration) {
	groups := map[int]*termination{}
	for _, leader := range leaders {
		groups[leader] = &termination{reaper: r, leader: leader, sig: sig, told: map[int]bool{}}
	}
	began := time.Now()
	r.await(ctx, func() bool {
		r.mu.Lock()
		r.forgetEndedGroups()
		r.mu.Unlock()
		maps.DeleteFunc(groups, func(leader int, _ *termination) bool { return !r.hasGroup(leader) })
		if len(groups) == 0 {
			return true
		}
		all := processes()
		for leader, t := range groups {
			if all == nil {
				r.SignalGroup(leader, sig)
			}
			t.advance(all, time.Since(began) > patience)
		}
		return all == nil
	})
}

// termination is the progress of [Reaper.Terminate] in one group.
type termination struct {
	reaper     *Reaper
	leader     int
	sig        syscall.Signal
	told       map[int]bool
	background []int
}

// advance holds the reaper's lock, so that no group is found empty before those beneath it are known.
func (t *termination) advance(all []process, impatient bool) {
	t.reaper.mu.Lock()
	defer t.reaper.mu.Unlock()
	members := slices.DeleteFunc(slices.Clone(all), func(p process) bool { return t.reaper.groups[p.group] != t.leader })
	has := func(pid int) bool { return slices.ContainsFunc(members, func(p process) bool { return p.pid == pid }) }
	waiting := slices.ContainsFunc(members, func(p process) bool { return t.told[p.pid] })
	for _, p := range members {
		outermost := p.pid == t.leader || !has(t.leader) && !has(p.parent)
		if outermost && !waiting || impatient && slices.Contains(t.background, p.pid) {
			t.tell(all, p)
		}
	}
	if !waiting && t.reaper.groups[t.leader] == t.leader {
		_ = syscall.Kill(-t.leader, syscall.SIGCONT)
	}
}

func (t *termination) tell(all []process, p process) {
	if t.told[p.pid] {
		return
	}
	t.told[p.pid] = true
	t.trackGroup(p)
	sig := t.sig
	if p.pid != t.leader && p.ignored.has(sig) { // as a background job ignores SIGINT
		sig = syscall.SIGTERM
	}
	handles, shell := p.caught.has(sig), slices.Contains(shells, programName(p.pid))
	p.Signal(sig)
	for _, child := range all {
		switch {
		case child.parent != p.pid:
		case !handles || shell && !child.inBackground():
			t.tell(all, child)
		case shell:
			t.trackGroup(child)
			t.background = append(t.background, child.pid)
		}
	}
}

// trackGroup gives the grace time to a program that its wrapper has put in another group, as timeout and setsid do.
func (t *termination) trackGroup(p process) {
	if p.group != syscall.Getpgrp() {
		t.reaper.groups[p.group] = t.leader
	}
}

// Deliver sends a signal such as SIGUSR1 to the outermost processes that handle it, beneath
// and including each of these from [Reaper.Start]. It would kill their wrappers and helpers.
// Where none handles it, the started process gets it.
func (r *Reaper) Deliver(pids []int, sig syscall.Signal) {
	all := processes()
	var deliver func(match func(process) bool) bool
	deliver = func(match func(process) bool) (handled bool) {
		for _, p := range all {
			switch {
			case !match(p):
			case p.caught.has(sig):
				_, handled = p.Signal(sig), true
			default:
				handled = deliver(func(child process) bool { return child.parent == p.pid }) || handled
			}
		}
		return handled
	}
	for _, pid := range pids {
		if r.hasGroup(pid) && !deliver(func(p process) bool { return p.pid == pid && p.parent == os.Getpid() }) {
			r.Signal(pid, sig)
		}
	}
}

func (r *Reaper) hasGroup(leader int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.groups[leader] == leader || slices.Contains(slices.Collect(maps.Values(r.groups)), leader)
}

// EndingSignals returns the signals that ask a job to end. Under nohup, SIGHUP stays ignored.
func EndingSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}
