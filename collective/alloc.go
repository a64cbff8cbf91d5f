package collective

import (
	"fmt"

	"github.com/polaunch/polaunch/collective/internal/arith"
)

// largestBuffer is far below the address space, and above any host's memory.
const largestBuffer = 1 << 44

// Alloc returns n zeroed elements in the host's shared memory. When all ranks of
// a host pass such buffers, or parts of them, they use each other's in place and
// copy nothing. A buffer serves any group of the world. It is not garbage
// collected: it lasts until Free, or until the process ends.
func Alloc[T Element](g *Group, n int) ([]T, error) {
	w, typ := g.world, typeOf[T]()
	w.mu.RLock()
	defer w.mu.RUnlock()
	switch {
	case n < 0 || n > largestBuffer/typ.Size():
		return nil, fmt.Errorf("cannot allocate %d %v elements", n, typ)
	case w.unmapped:
		return nil, errClosed
	case n == 0:
		return []T{}, nil
	}
	b, err := w.arena.Alloc(n * typ.Size())
	return arith.View[T](b), err
}

// Free releases a buffer from Alloc, which must not be used afterwards. It does
// nothing for a slice that does not start with such a buffer's first element.
func Free[T Element](g *Group, buffer []T) { g.world.arena.Free(bytesOf(buffer)) }
