package collective

import (
	"context"
	"fmt"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/internal/cast"
)

// largestBuffer is far below the address space, and above any host's memory.
const largestBuffer = 1 << 44

// Alloc returns n zeroed elements in the host's shared memory. When all ranks of
// a host pass such buffers, or parts of them, they use each other's in place and
// copy nothing. A buffer serves any group of the world. It is not garbage
// collected: it lasts until Free, or until the process ends.
func Alloc[T Element](g *Group, n int) ([]T, error) {
	var b []byte
	err := g.world.allocate(typeOf[T](), n, func(bytes int) (err error) {
		b, err = g.world.arena.Alloc(bytes, g.ranks[g.rank])
		return err
	})
	return cast.Slice[T](b), err
}

// AllocCommon is Alloc for data that all ranks have alike, such as weights. It is
// a collective operation, and gives the ranks that share memory one and the same
// buffer, which lasts until each has freed it.
//
// Each rank may write its own slice and then call AllGather, which copies only
// what comes from other hosts. A rank must not write what another may still be
// reading; an operation on the group in between, but for Send or Recv, makes sure
// of that. No other operation may have a common buffer for its result.
func AllocCommon[T Element](ctx context.Context, g *Group, n int) ([]T, error) {
	// The first operation finds out which ranks share memory.
	w, sizes := g.world, []int64{int64(n), -int64(n)}
	if err := AllReduce(ctx, g, sizes, Max); err != nil {
		return nil, err
	}
	if sizes[0] != -sizes[1] {
		return nil, g.misuse("AllocCommon", fmt.Sprintf("the ranks ask for %d to %d elements", -sizes[1], sizes[0]))
	}
	localRanks, offsets := g.localRanks(), make([]int64, g.Size())
	err := w.allocate(typeOf[T](), n, func(bytes int) (err error) {
		off := 0
		if g.rank == localRanks[0] {
			off, err = w.arena.ReserveCommon(bytes)
		}
		offsets[g.rank] = int64(off)
		return err
	})
	if err != nil {
		return nil, w.giveUp(err)
	}
	if err := AllGather(ctx, g, offsets, nil); err != nil {
		return nil, err
	}
	var b []byte
	err = w.allocate(typeOf[T](), n, func(bytes int) (err error) {
		b, err = w.arena.Hold(int(offsets[localRanks[0]]), bytes, len(localRanks))
		return err
	})
	return cast.Slice[T](b), err
}

// allocate checks a request, and unless it is empty calls take while the arena cannot be unmapped.
func (w *World) allocate(typ arith.Type, n int, take func(bytes int) error) error {
	w.mu.RLock()
	defer w.mu.RUnlock()
	switch {
	case n < 0 || n > largestBuffer/typ.Size():
		return fmt.Errorf("cannot allocate %d %v elements", n, typ)
	case w.unmapped:
		return errClosed
	case n == 0:
		return nil
	}
	return take(n * typ.Size())
}

// Free releases a buffer from Alloc or AllocCommon, which must not be used afterwards. It does
// nothing for a slice that does not start with such a buffer's first element.
func Free[T Element](g *Group, buffer []T) { g.world.arena.Free(bytesOf(buffer)) }
