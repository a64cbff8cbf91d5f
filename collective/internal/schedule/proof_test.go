package schedule

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/polaunch/polaunch/internal/race"
)

// length returns what one rank sends to another in an exchange.
func (j job) length(from, to int) int {
	switch {
	case j.pair != nil:
		return j.pair(from, to)
	case j.Op == AllToAll, j.Op == Gather && to == j.Root, j.Op == Scatter && from == j.Root:
		return j.Count
	}
	return 0
}

// begin gives a rank fresh buffers, as its caller would.
func (m *machine) begin(r *runner) {
	j := m.jobs[r.job]
	r.in = make([]cell, j.Count)
	r.out = r.in
	if j.Op.pairs() {
		var pairs []Pair
		var sent, received int
		for other := range m.Node {
			pair := Pair{sent, j.length(r.rank, other), received, j.length(other, r.rank), 0}
			for before := range r.rank {
				pair.PeerOff += j.length(other, before)
			}
			pairs, sent, received = append(pairs, pair), sent+pair.SendLen, received+pair.RecvLen
		}
		if r.in, r.out = make([]cell, sent), make([]cell, received); j.pair != nil {
			j.Pairs = pairs
		}
		for other, pair := range pairs {
			for i := range pair.SendLen {
				r.in[pair.SendOff+i].symbol = leaf(r.rank, other<<16+i)
			}
		}
	} else {
		for i := range r.in {
			r.in[i].symbol = leaf(r.rank, i)
		}
	}
	if r.Begin(&j.Call); j.sharing == Common {
		for i, s := range m.expected(r, j) { // each rank has written its slice
			r.in[i].symbol = s
		}
	}
	if j.radix >= 0 {
		r.choice, r.entering = choice{shape: leaderBased, staged: true, radix: j.radix}, false
	}
	if j.halves {
		r.choice, r.entering = choice{shape: halving}, r.local > 1
	}
	r.running, r.compared, r.heard, r.batch, r.next = true, false, 1<<r.rank, &Batch{}, 0
}

// end checks a rank's result, and takes its buffers back.
func (m *machine) end(r *runner) {
	j := m.jobs[r.job]
	if r.heard != m.everyone() {
		panic(fmt.Sprintf("it finished having heard only from %b", r.heard))
	}
	for i, want := range m.expected(r, j) {
		got := r.out[i].symbol
		if want.divided && !max(j.Levels[0], j.Levels[1]).Canonical() {
			if _, known := m.results[r.job][got.index]; !known {
				m.results[r.job][got.index] = got
			}
			want.order = m.results[r.job][got.index].order // any, if all ranks have it
		}
		if got != want {
			panic(fmt.Sprintf("element %d is %+v, not %+v", i, got, want))
		}
	}
	for _, buffer := range [][]cell{r.in, r.out} {
		for i := range buffer {
			buffer[i].touch(r, true)
		}
	}
	r.job++
}

func (m *machine) expected(r *runner, j job) (want []symbol) {
	var leaves []symbol
	for rank := range m.Node {
		leaves = append(leaves, leaf(rank, 0))
		for i := 0; j.Op.pairs() && i < j.length(rank, r.rank); i++ {
			want = append(want, leaf(rank, r.rank<<16+i))
		}
	}
	sum := canonical(leaves)
	sum.divided = len(leaves) > 1
	for i, owner := 0, 0; !j.Op.pairs() && i < j.Count; i++ {
		for (j.Op == ReduceScatter || j.Op == AllGather) && i >= r.offsets[owner+1] {
			owner++
		}
		switch sum.index = int32(i); {
		case j.Op == AllReduce, j.Op == Reduce && r.rank == j.Root, j.Op == ReduceScatter && r.rank == owner:
			want = append(want, sum)
		case j.Op == AllGather:
			want = append(want, leaf(owner, i))
		case j.Op == Broadcast:
			want = append(want, leaf(j.Root, i))
		default:
			want = append(want, leaf(r.rank, i))
		}
	}
	return want
}

// layouts returns one node, a node for each rank, uneven blocks and a shuffle.
func layouts(r *rand.Rand, ranks int) []*Layout {
	one, each, blocks, shuffled := make([]int, ranks), make([]int, ranks), make([]int, ranks), make([]int, ranks)
	nodes := 2 + r.IntN(6)
	for rank := 1; rank < ranks; rank++ {
		each[rank], blocks[rank], shuffled[rank] = rank, blocks[rank-1], r.IntN(nodes)
		if r.IntN(ranks) < nodes {
			blocks[rank]++
		}
	}
	return []*Layout{NewLayout(one, one), NewLayout(each, each), NewLayout(blocks, blocks), NewLayout(shuffled, shuffled)}
}

// newJob makes a call of about so many chunks. Its elements are so large that a
// chunk holds one for each rank. With no chunks it is small, and may be empty.
func newJob(r *rand.Rand, l *Layout, op Op, levels Levels, chunks int) job {
	ranks := len(l.Node)
	j := job{Call: Call{Op: op, Root: r.IntN(ranks), Levels: levels, Size: l.chunkBytes() / ranks}, sharing: Sharing(r.IntN(2)), radix: -1}
	each := chunks
	if j.Count = chunks*ranks - r.IntN(2); chunks == 0 {
		j.Size, j.Count, each = 4, r.IntN(ranks+2), r.IntN(2)
	}
	if j.WideSize = j.Size; op.Reduces() && r.IntN(2) == 0 {
		j.Size /= 2
	}
	if !op.Rooted() {
		j.Root = 0
	}
	uneven := r.IntN(2) == 0
	switch {
	case op == Barrier:
		j.Count, j.Levels = 0, Levels{}
	case op.pairs():
		if j.Count = each; uneven && op == AllToAll {
			j.pair = func(from, to int) int { return (from*7 + to*3) % (each + 1) }
		}
	case (op == ReduceScatter || op == AllGather) && uneven:
		for j.Count = 0; len(j.Counts) < ranks; j.Count += j.Counts[len(j.Counts)-1] {
			j.Counts = append(j.Counts, r.IntN(2*each+1))
		}
	case op == ReduceScatter || op == AllGather:
		j.Count = each * ranks
	}
	return j
}

func prove(t *testing.T, r *rand.Rand, l *Layout, jobs []job) *machine {
	t.Helper()
	r.Shuffle(len(jobs), func(a, b int) { jobs[a], jobs[b] = jobs[b], jobs[a] })
	m := newMachine(l, jobs)
	if err := m.run(); err != nil {
		t.Fatal(err)
	}
	return m
}

// forRanks runs a seeded test for each size of group.
func forRanks(t *testing.T, most int, f func(t *testing.T, r *rand.Rand, l *Layout)) {
	if race.Enabled { // there is nothing concurrent to find
		most = min(most, 3)
	}
	for ranks := 1; ranks <= most; ranks++ {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(uint64(ranks), uint64(most)))
			for _, l := range layouts(r, ranks) {
				f(t, r, l)
			}
		})
	}
}

// Calls run back to back, so that one's scratch can collide with the next one's.
func TestEveryAlgorithmUpTo64Ranks(t *testing.T) {
	forRanks(t, 64, func(t *testing.T, r *rand.Rand, l *Layout) {
		var jobs []job
		for op := range NumOps {
			jobs = append(jobs, newJob(r, l, op, Levels{}, 0))
			for a := Pairwise; a < NumAlgorithms && op != Barrier && (a.Canonical() || !op.pairs()); a++ {
				jobs = append(jobs, newJob(r, l, op, Levels{a, a}, 1))
			}
			for _, radix := range []int{0, 2, 4, 16} {
				if j := newJob(r, l, op, Levels{}, 0); !op.pairs() && (radix > 0 || !op.Rooted()) && len(l.Ranks) > 1 {
					j.radix = radix
					jobs = append(jobs, j)
				}
			}
		}
		prove(t, r, l, jobs)
	})
}

func TestHalvingKeepsTheCanonicalSumOnAnyLayout(t *testing.T) {
	forRanks(t, 40, func(t *testing.T, r *rand.Rand, l *Layout) {
		var jobs []job
		for i := 0; i < 6 && len(l.Ranks) > 1; i++ {
			jobs = append(jobs, newJob(r, l, AllReduce, Levels{}, []int{0, 1, 5}[i%3]), newJob(r, l, Op(i), Levels{}, 1))
			jobs[2*i].halves = true
		}
		if m := prove(t, r, l, jobs); m.lead > depth {
			t.Errorf("nodes %v: a sender was %d chunks ahead", l.Node, m.lead)
		}
	})
}

func TestEveryPairOfLevelsInChunks(t *testing.T) {
	forRanks(t, 9, func(t *testing.T, r *rand.Rand, l *Layout) {
		var jobs []job
		for op := range Barrier {
			for pair := range NumAlgorithms * NumAlgorithms {
				levels := Levels{pair / NumAlgorithms, pair % NumAlgorithms}
				if !op.pairs() || levels[0].Canonical() && levels[1].Canonical() {
					jobs = append(jobs, newJob(r, l, op, levels, r.IntN(3)), newJob(r, l, op, levels, 2+r.IntN(5)))
				}
			}
		}
		prove(t, r, l, jobs)
	})
}

func TestACommonBufferIsGatheredByOneSync(t *testing.T) {
	forRanks(t, 9, func(t *testing.T, r *rand.Rand, l *Layout) {
		var jobs []job
		for i := 0; i < 24 && len(l.Ranks) == 1; i++ {
			jobs = append(jobs, newJob(r, l, AllGather, Levels{Algorithm(r.IntN(int(NumAlgorithms)))}, i%3))
			jobs[i].sharing = Sharing(r.IntN(3))
		}
		prove(t, r, l, jobs)
	})
}

func TestNoSenderRunsFarAhead(t *testing.T) {
	forRanks(t, 6, func(t *testing.T, r *rand.Rand, l *Layout) {
		var jobs []job
		for op := range Barrier {
			for a := Auto; a < NumAlgorithms && (a.Canonical() || !op.pairs()); a++ {
				jobs = append(jobs, newJob(r, l, op, Levels{Auto, a}, 30))
			}
		}
		if m := prove(t, r, l, jobs); m.lead > depth {
			t.Errorf("nodes %v: a sender was %d chunks ahead", l.Node, m.lead)
		}
	})
}
