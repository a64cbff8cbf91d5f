package collective

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/mesh"
	"github.com/polaunch/polaunch/collective/internal/shm"
	"github.com/polaunch/polaunch/internal/fault"
)

// A tagged message is announced by an envelope, and waits in a free channel until a
// receive matches that envelope. So nothing is buffered, and a pair of ranks has only
// as many channels as it has had tags in flight at once.

// AnySource lets [StartRecv] take a message from whichever rank sends first.
const AnySource = -1

type sendKey struct{ to, tag int }

// StartSend begins to send data to the rank to. It is done once a [StartRecv] with
// the same tag has taken the message, which must agree in type and length.
//
// Messages with one sender, receiver and tag keep their order. They are independent of
// the group's other operations, Send and Recv among them. Any goroutine may start one.
func StartSend[T Element](ctx context.Context, g *Group, data []T, to, tag int) *Pending {
	p, key := &Pending{done: make(chan struct{})}, sendKey{to, tag}
	g.childrenMu.Lock()
	defer g.childrenMu.Unlock()
	before := g.sends[key]
	g.sends[key] = p
	go func() {
		defer close(p.done)
		if before != nil {
			<-before.done
		}
		p.err = g.sendTagged(ctx, key, typeOf[T](), bytesOf(data))
		g.childrenMu.Lock()
		defer g.childrenMu.Unlock()
		if g.sends[key] == p {
			delete(g.sends, key)
		}
	}()
	return p
}

func (g *group) sendTagged(ctx context.Context, key sendKey, typ arith.Type, data []byte) error {
	if err := g.checkPeer(key.to); err != nil {
		return err
	}
	for number := 1; ; number++ {
		if c := g.channel(channelKey{g.rank, key.to, number}); c.inUse.TryLock() {
			defer c.inUse.Unlock()
			e := shm.Envelope{Group: g.id, Tag: int64(key.tag), From: int32(g.rank), To: int32(key.to), Channel: int32(number)}
			// Posting can wait, and the channel's operation has the deadline for that too.
			go g.world.post(g.world.memberOf[g.ranks[key.to]], e)
			return c.carry(ctx, typ, data)
		}
	}
}

// post hands an envelope to a member, unless the world ends first.
func (w *World) post(member int, e shm.Envelope) {
	if !w.inNode(member) {
		notice, _ := binary.Append(nil, binary.LittleEndian, e) // its size is fixed
		w.mesh.Notify(w.ctx, member, notice)
		return
	}
	posted := func() bool {
		w.mu.RLock()
		defer w.mu.RUnlock()
		return w.ctx.Err() != nil || w.arena.Post(member, e)
	}
	for pause := 100 * time.Microsecond; !posted(); pause = min(2*pause, w.tick()) {
		time.Sleep(pause)
	}
}

func (w *World) notified(notice []byte) {
	var e shm.Envelope
	if _, err := binary.Decode(notice, binary.LittleEndian, &e); err == nil {
		w.matcher.deliver(e)
	}
}

// A Receive is a tagged receive that has been started.
type Receive struct {
	group     *group
	ctx       context.Context
	typ       arith.Type
	data      []byte
	from, tag int

	matched, done chan struct{}
	source        int
	err           error
}

// StartRecv begins to fill data from the next message with the tag that the rank from,
// or [AnySource], sends with [StartSend]. Receives take messages in the order of their starts.
func StartRecv[T Element](ctx context.Context, g *Group, data []T, from, tag int) *Receive {
	w := g.world
	r := &Receive{
		group: g.group, ctx: ctx, typ: typeOf[T](), data: bytesOf(data), from: from, tag: tag,
		matched: make(chan struct{}), done: make(chan struct{}), source: from,
	}
	if from != AnySource || g.Size() == 1 {
		_ = g.checkPeer(from) // which ends the world, and so the receive
	}
	w.matcher.reading.Do(func() {
		w.background.Go(func() { w.arena.ReadInbox(w.config.Index, w.matcher.deliver) })
		context.AfterFunc(w.ctx, w.cancelReceives)
	})
	if w.matcher.add(r); w.ctx.Err() != nil {
		w.cancelReceives()
	} else if w.mesh != nil {
		w.mesh.ExpectNotice()
	}
	return r
}

func (w *World) cancelReceives() {
	w.matcher.cancel(func(*Receive) bool { return true }, context.Cause(w.ctx))
}

func (r *Receive) take(e shm.Envelope) {
	defer close(r.done)
	r.source = int(e.From)
	c := r.group.channel(channelKey{r.source, r.group.rank, int(e.Channel)})
	c.inUse.Lock() // the channel's last message may not have ended on this side
	defer c.inUse.Unlock()
	r.err = c.carry(r.ctx, r.typ, r.data)
}

// Done is closed when the receive is done.
func (r *Receive) Done() <-chan struct{} { return r.done }

// Wait returns the sender's rank once the data is there. Only time in Wait counts
// toward the timeout, so a receive may be started long before its message is due.
func (r *Receive) Wait() (source int, err error) {
	g, w := r.group, r.group.world
	tick := w.tick()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for waited, checked := time.Duration(0), time.Duration(0); ; {
		select {
		case <-r.matched:
			<-r.done
			return r.source, r.err
		case <-r.ctx.Done():
			_ = w.giveUp(fmt.Errorf("%v: %w", r, context.Cause(r.ctx)))
			<-r.done
		case <-ticker.C:
			if waited += tick; waited >= g.opTimeout() {
				late := w.tabulate(g.rankStates(r.senders()), rankState.lateness)
				_ = w.fail(fault.Errorf(fault.Peer, "%v timed out after %v: %s", r, g.opTimeout(), late))
			} else if waited >= checked+checkEvery {
				checked = waited
				r.checkSenders()
			}
		}
	}
}

func (r *Receive) String() string {
	return fmt.Sprintf("recv by %s (%d %v, tag %d)", r.group.world.nameRanks(r.group.ranks[r.group.rank]), len(r.data)/r.typ.Size(), r.typ, r.tag)
}

// senders returns the world ranks that may send the message, in ascending order.
func (r *Receive) senders() []int {
	g := r.group
	if r.from != AnySource {
		return []int{g.ranks[r.from]}
	}
	return slices.Sorted(slices.Values(slices.Delete(slices.Clone(g.ranks), g.rank, g.rank+1)))
}

// checkSenders ends the world if all that could send the message have gone.
func (r *Receive) checkSenders() {
	w, senders := r.group.world, r.senders()
	var why error
	for _, rank := range senders {
		if why = r.group.gone(rank); why == nil {
			return
		}
	}
	select {
	case <-r.matched: // the sender left after its message was taken
	default:
		_ = w.fail(fault.Errorf(fault.Peer, "%v lost %s: %w", r, w.nameRanks(senders...), why))
	}
}

// gone returns why a world rank will send nothing more, or nil.
func (g *group) gone(rank int) error {
	w := g.world
	member := w.memberOf[rank]
	if !w.inNode(member) {
		g.rankStates([]int{rank}) // asking is what finds a member absent
		return w.mesh.Gone(member)
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	switch {
	case w.unmapped || w.arena.Failed(): // the world has a cause already
	case w.arena.Left(member):
		return mesh.ErrLeft
	case w.arena.Dead(member):
		return errDied
	}
	return nil
}
