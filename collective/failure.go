package collective

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/polaunch/polaunch/collective/internal/shm"
	"github.com/polaunch/polaunch/internal/fault"
)

// Abort fails every pending and later operation of the world. In this process
// they return err, and in the others an error that quotes it. Only a world's
// first failure counts.
func (w *World) Abort(err error) { _ = w.giveUp(cmp.Or(err, errors.New("aborted"))) }

// Err returns why the world has ended, as far as this process has heard, or nil.
func (w *World) Err() error { return context.Cause(w.ctx) }

// giveUp ends the world for a cause in this process, of which the others are
// victims. Like fail, it returns the world's first failure.
func (w *World) giveUp(err error) error {
	quoted := fault.Errorf(fault.Peer, "%s gave up: %w", w.nameMember(w.config.Index), err)
	return w.stop(err, quoted, true)
}

// fail ends the world with an error that reads the same in every process.
func (w *World) fail(err error) error { return w.stop(err, err, true) }

// adopt ends the world for a reason that another process has given.
func (w *World) adopt(reason []byte) {
	err := fault.Errorf(fault.Peer, "another process on this host has failed")
	if len(reason) > 0 {
		err = fault.Mark(fault.Kind(reason[0]), errors.New(string(reason[1:])))
	}
	_ = w.stop(err, err, false)
}

// stop ends the world with err. Unless forOthers is nil, it passes that to the node
// and to the members that this one has talked to; and, if first is set, to one
// member of every other node.
func (w *World) stop(err, forOthers error, first bool) error {
	w.ending.Do(func() {
		var reason []byte
		if forOthers != nil {
			reason = fmt.Appendf([]byte{byte(fault.KindOf(forOthers))}, "%v", forOthers)
			reason = reason[:min(len(reason), shm.FailureSize)]
			w.arena.Fail(reason)
		}
		w.end(err)
		w.arena.Leave(w.config.Index)
		w.arena.Stop()
		switch {
		case w.mesh == nil:
		case forOthers == nil:
			w.background.Go(w.mesh.Close)
		case first:
			w.background.Go(func() { w.mesh.Abort(reason, w.otherNodes()) })
		default:
			w.background.Go(func() { w.mesh.Abort(reason, nil) })
		}
	})
	return context.Cause(w.ctx)
}

// otherNodes returns the first member of each node but this one's.
func (w *World) otherNodes() []int {
	nodes := slices.Compact(slices.Sorted(slices.Values(w.nodes)))
	return slices.DeleteFunc(nodes, func(node int) bool { return node == w.nodes[w.config.Index] })
}

// err returns the world's failure, if it has one. It looks at the node's flag
// too, so the caller must be in an operation or be a background goroutine.
func (w *World) err() error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	if !w.arena.Failed() {
		return nil
	}
	for tries := 0; len(w.arena.Failure()) == 0 && tries < 1000; tries++ {
		time.Sleep(time.Millisecond)
	}
	w.adopt(w.arena.Failure())
	return context.Cause(w.ctx)
}
