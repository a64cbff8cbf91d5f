package collective

import (
	"errors"
	"fmt"
	"math/bits"
	"unsafe"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/collective/internal/shm"
)

// A form tells apart the uses of one schedule.
type form uint8

const (
	plain    form = iota
	varying       // AllToAllV's data
	counting      // AllToAllV's exchange of counts
	message       // Send and Recv, as a broadcast between two
	joining       // Connect's barrier
)

// A call is an operation's arguments, with the types erased.
type call struct {
	op                schedule.Op
	form              form
	typ               arith.Type
	reduction         Reduction
	root              int
	in, out           []byte
	counts, outCounts []int
}

// check validates the arguments of a rank, and returns schedule.Call's Count.
func (c *call) check(rank, size int) (count int, err error) {
	in, out := len(c.in)/c.typ.Size(), len(c.out)/c.typ.Size()
	switch {
	case c.reduction > Xor:
		return 0, fmt.Errorf("there is no %v", c.reduction)
	case c.reduction >= And && c.typ.Float():
		return 0, fmt.Errorf("the bitwise %v needs integers, not %v", c.reduction, c.typ)
	case c.root < 0 || c.root >= size:
		return 0, fmt.Errorf("the root %d is not one of the group's %d ranks", c.root, size)
	}
	switch c.op {
	case schedule.ReduceScatter, schedule.AllGather:
		return in, checkCounts("counts", c.counts, in, size)
	case schedule.Gather:
		return in, c.checkRoot(rank, size, "dst", c.out, c.in)
	case schedule.Scatter:
		return out, c.checkRoot(rank, size, "src", c.in, c.out)
	case schedule.AllToAll:
		if overlap(c.in, c.out) {
			return 0, errOverlap
		}
		if c.form != varying && in != out {
			return 0, fmt.Errorf("src has %d elements and dst has %d", in, out)
		}
		if err := checkCounts("dstCounts", c.outCounts, out, size); err != nil {
			return 0, err
		}
		return in / size, checkCounts("srcCounts", c.counts, in, size)
	}
	return in, nil
}

var errOverlap = errors.New("src and dst overlap")

// checkRoot checks the root's whole buffer against its own part, which may be
// its place in the whole.
func (c *call) checkRoot(rank, size int, name string, whole, part []byte) error {
	switch {
	case rank != c.root:
	case len(whole) != size*len(part):
		return fmt.Errorf("the root's %s has %d elements, not %d for each of %d ranks",
			name, len(whole)/c.typ.Size(), len(part)/c.typ.Size(), size)
	case overlap(whole, part) && &whole[rank*len(part)] != &part[0]:
		return errOverlap
	}
	return nil
}

func checkCounts(name string, counts []int, elements, size int) error {
	if counts == nil {
		if elements%size != 0 {
			return fmt.Errorf("%d elements cannot be cut into %d equal slices", elements, size)
		}
		return nil
	}
	if len(counts) != size {
		return fmt.Errorf("%s has %d entries for %d ranks", name, len(counts), size)
	}
	total := 0
	for i, n := range counts {
		if n < 0 || n > elements {
			return fmt.Errorf("%s[%d] is %d, and the buffer has %d elements", name, i, n, elements)
		}
		total += n
	}
	if total != elements {
		return fmt.Errorf("%s add up to %d, and the buffer has %d elements", name, total, elements)
	}
	return nil
}

func overlap(a, b []byte) bool {
	start := func(s []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }
	return len(a) > 0 && len(b) > 0 && start(a) < start(b)+uintptr(len(b)) && start(b) < start(a)+uintptr(len(a))
}

// sign sets the digest of everything in a call that ranks must agree on.
func sign(h *shm.Call, configDigest uint64, counts []int) {
	kind := uint64(h.Op)<<56 | uint64(h.Form)<<48 | uint64(h.Type)<<40 | uint64(h.Reduction)<<32 | uint64(h.Root)
	sum := mix(mix(mix(configDigest, h.Seq), kind), uint64(h.Count))
	for i, n := range counts {
		if int64(n*len(counts)) != h.Count { // equal counts are the same as none
			sum = mix(mix(sum, uint64(i)), uint64(n))
		}
	}
	h.Signature = sum
}

func mix(sum, value uint64) uint64 {
	return bits.RotateLeft64((sum^value)*0x9e3779b97f4a7c15, 29) * 0xbf58476d1ce4e5b9
}

// describe writes a call as in "reduce #3 (sum of 1024 float32, root 0)".
func describe(h shm.Call) string {
	op := schedule.Op(h.Op)
	what := fmt.Sprintf("%d %v", h.Count, arith.Type(h.Type))
	switch {
	case form(h.Form) == joining:
		return "connect"
	case form(h.Form) == message:
		return fmt.Sprintf("send/recv #%d (%s)", h.Seq, what)
	case form(h.Form) == counting:
		return fmt.Sprintf("alltoallv #%d (counts)", h.Seq)
	case form(h.Form) == varying:
		return fmt.Sprintf("alltoallv #%d (up to %s a pair)", h.Seq, what)
	case op == schedule.Barrier:
		return fmt.Sprintf("barrier #%d", h.Seq)
	case op.Reduces():
		what = fmt.Sprintf("%v of %s", Reduction(h.Reduction), what)
	case op == schedule.AllToAll || op == schedule.Gather || op == schedule.Scatter:
		what += " a rank"
	}
	if op.Rooted() {
		what += fmt.Sprintf(", root %d", h.Root)
	}
	return fmt.Sprintf("%v #%d (%s)", op, h.Seq, what)
}
