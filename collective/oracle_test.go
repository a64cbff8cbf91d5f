package collective

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/x448/float16"

	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/must"
)

var background = context.Background()

// A trial is one operation, with inputs that any rank can work out.
type trial struct {
	Op        schedule.Op
	Length    int // of the buffer, or of the longest slice
	Uneven    bool
	Reduction Reduction
	Root      int
	Shared    uint64 // bit r: rank r's buffers come from Alloc
	Seed      uint64
	// Exact picks values whose sums do not depend on the order.
	Exact bool
}

type number interface {
	float32 | float64 | int8 | int16 | int32 | int64 | byte
}

// A codec converts between an element type and the type it is reduced in.
type codec[T Element, W number] struct {
	widen  func(T) W
	narrow func(W) T
}

func same[T interface {
	Element
	number
}]() codec[T, T] {
	identity := func(x T) T { return x }
	return codec[T, T]{identity, identity}
}

var (
	halves = codec[Float16, float32]{
		func(x Float16) float32 { return float16.Frombits(uint16(x)).Float32() },
		func(x float32) Float16 { return Float16(float16.Fromfloat32(x).Bits()) },
	}
	brainHalves = codec[BFloat16, float32]{
		func(x BFloat16) float32 { return math.Float32frombits(uint32(x) << 16) },
		func(x float32) BFloat16 {
			bits := math.Float32bits(x)
			return BFloat16((bits + 0x7fff + bits>>16&1) >> 16)
		},
	}
)

// checkers run a trial on one rank, for each element type.
var checkers = map[string]func(*Group, trial) error{
	"float32": same[float32]().check, "float64": same[float64]().check,
	"int32": same[int32]().check, "int64": same[int64]().check, "byte": same[byte]().check,
	"int8": same[int8]().check, "int16": same[int16]().check,
	"float16": halves.check, "bfloat16": brainHalves.check,
}

// value returns element i of a rank's input.
func (c codec[T, W]) value(tr trial, rank, i int) T {
	x := mix(mix(tr.Seed, uint64(rank)), uint64(i)) >> 32
	if isInteger := W(1)/2 == 0; isInteger {
		return c.narrow(W(x))
	}
	if tr.Exact {
		return c.narrow(W(1 + x%2))
	}
	return c.narrow(W(float64(int32(x)) / (1 << 30)))
}

// tree is the canonical reduction, written the slow way.
func tree[W number](values []W, r Reduction) W {
	size := len(values)
	for len(values) > 1 {
		next := values[:0]
		for pair := range slices.Chunk(values, 2) {
			a, b := pair[0], pair[len(pair)-1]
			if len(pair) == 2 {
				a = [...]W{Sum: a + b, Mean: a + b, Product: a * b, Min: min(a, b), Max: max(a, b)}[r]
			}
			next = append(next, a)
		}
		values = next
	}
	if r == Mean {
		return values[0] / W(size)
	}
	return values[0]
}

// slice returns the length of a rank's slice, or of what it sends to another.
func (tr trial) slice(from, to int) int {
	if !tr.Uneven {
		return tr.Length
	}
	r := rand.New(rand.NewPCG(tr.Seed, uint64(from<<16|to)))
	return r.IntN(tr.Length+1) * min(r.IntN(3), 1)
}

func (tr trial) counts(size int, count func(rank int) int) (counts []int, total int) {
	for rank := range size {
		counts, total = append(counts, count(rank)), total+count(rank)
	}
	return counts, total
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func (c codec[T, W]) buffer(g *Group, tr trial, n int) (data []T, free func()) {
	whole := make([]T, n+1)
	if tr.Shared>>g.Rank()&1 == 1 {
		whole = must.Get(Alloc[T](g, n+1))
	}
	data = whole[1:] // not aligned, and not the start of its allocation
	for i := range data {
		data[i] = c.value(tr, g.Rank(), i)
	}
	return data, func() { Free(g, whole) }
}

func (c codec[T, W]) check(g *Group, tr trial) error {
	check := c.checkInPlace
	if tr.Op == schedule.AllToAll || tr.Op == schedule.Gather || tr.Op == schedule.Scatter {
		check = c.checkExchange
	}
	if err := check(g, tr); err != nil {
		return fmt.Errorf("rank %d, %+v by %s: %w", g.Rank(), tr, g.Algorithm(), err)
	}
	return nil
}

func (c codec[T, W]) checkInPlace(g *Group, tr trial) (err error) {
	counts, n := tr.counts(g.Size(), func(rank int) int { return tr.slice(rank, 0) })
	if tr.Op != schedule.ReduceScatter && tr.Op != schedule.AllGather {
		n = tr.Length
	}
	data, free := c.buffer(g, tr, n)
	defer free()
	want, column := slices.Clone(data), make([]W, g.Size())
	reduce := func(lo, hi int) {
		for i := lo; i < hi; i++ {
			for rank := range column {
				column[rank] = c.widen(c.value(tr, rank, i))
			}
			want[i] = c.narrow(tree(column, tr.Reduction))
		}
	}
	take := func(rank, lo, hi int) {
		for i := lo; i < hi; i++ {
			want[i] = c.value(tr, rank, i)
		}
	}
	given := counts
	if !tr.Uneven && g.Rank()%2 == 0 {
		given = nil
	}
	switch tr.Op {
	case schedule.AllReduce:
		reduce(0, n)
		err = AllReduce(background, g, data, tr.Reduction)
	case schedule.Reduce:
		if g.Rank() == tr.Root {
			reduce(0, n)
		}
		err = Reduce(background, g, data, tr.Reduction, tr.Root)
	case schedule.ReduceScatter:
		reduce(sum(counts[:g.Rank()]), sum(counts[:g.Rank()+1]))
		err = ReduceScatter(background, g, data, given, tr.Reduction)
	case schedule.AllGather:
		for rank := range counts {
			take(rank, sum(counts[:rank]), sum(counts[:rank+1]))
		}
		err = AllGather(background, g, data, given)
	case schedule.Broadcast:
		take(tr.Root, 0, n)
		err = Broadcast(background, g, data, tr.Root)
	default:
		err = g.Barrier(background)
	}
	return compare(data, want, err)
}

func (c codec[T, W]) checkExchange(g *Group, tr trial) (err error) {
	count := func(from, to int) int {
		switch {
		case tr.Op == schedule.AllToAll:
			return tr.slice(from, to)
		case tr.Op == schedule.Gather && to == tr.Root, tr.Op == schedule.Scatter && from == tr.Root:
			return tr.Length
		}
		return 0
	}
	srcCounts, srcLen := tr.counts(g.Size(), func(to int) int { return count(g.Rank(), to) })
	dstCounts, dstLen := tr.counts(g.Size(), func(from int) int { return count(from, g.Rank()) })
	src, freeSrc := c.buffer(g, tr, srcLen)
	defer freeSrc()
	dst, freeDst := c.buffer(g, tr, dstLen)
	defer freeDst()
	var want []T
	for from, n := range dstCounts {
		_, start := tr.counts(g.Rank(), func(to int) int { return count(from, to) })
		for i := range n {
			want = append(want, c.value(tr, from, start+i))
		}
	}
	switch {
	case tr.Op == schedule.Gather:
		err = Gather(background, g, dst, src, tr.Root)
	case tr.Op == schedule.Scatter:
		err = Scatter(background, g, dst, src, tr.Root)
	case tr.Uneven:
		err = AllToAllV(background, g, dst, dstCounts, src, srcCounts)
	default:
		err = AllToAll(background, g, dst, src)
	}
	return compare(dst, want, err)
}

// compare returns err, or else the first element whose bits are wrong.
func compare[T Element](got, want []T, err error) error {
	if err != nil || bytes.Equal(bytesOf(got), bytesOf(want)) {
		return err
	}
	for i := range want {
		if !bytes.Equal(bytesOf(got[i:i+1]), bytesOf(want[i:i+1])) {
			return fmt.Errorf("element %d of %d is %v, not %v", i, len(want), got[i], want[i])
		}
	}
	return fmt.Errorf("%d elements, not %d", len(got), len(want))
}
