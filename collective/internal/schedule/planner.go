package schedule

// A Call is what the ranks of a group ask for. All give the same, Pairs aside.
type Call struct {
	Op Op
	// Count is the elements in the buffer. In an exchange it is those that go
	// from one rank to another, or the most between any two.
	Count int
	// Counts cut the buffer of a reduce-scatter or all-gather. Nil cuts evenly.
	Counts []int
	// Pairs describes an all-to-all whose counts vary.
	Pairs          []Pair
	Root           int
	Size, WideSize int // bytes in an element, and in a partial result
	Levels         Levels
}

// equals is false for calls with lists, which their caller may since have changed.
func (c *Call) equals(d *Call) bool {
	return c.Op == d.Op && c.Count == d.Count && c.Root == d.Root && c.Size == d.Size && c.WideSize == d.WideSize &&
		c.Levels == d.Levels && c.Counts == nil && d.Counts == nil && c.Pairs == nil && d.Pairs == nil
}

// A Pair says what an all-to-all moves between this rank and another.
type Pair struct {
	SendOff, SendLen int // in this rank's In
	RecvOff, RecvLen int // in this rank's Out
	PeerOff          int // where the other rank's In has what this one receives
}

// A Planner makes one rank's steps for one call after another, a batch at a
// time. Once warm it allocates nothing, and its memory does not grow with the
// length of the buffer.
type Planner struct {
	layout            *Layout
	rank, node, place int
	local, nodes      int // ranks in this node; nodes in the group

	call      Call
	choice    choice
	partition *partition
	offsets   []int // of each rank's slice in a reduce-scatter or all-gather
	direct    bool  // the node's ranks use each other's In and Out in place

	// built says that programs[0] is the whole of this call, from an equal call before it.
	built    bool
	entering bool
	chunks   int // in this call, or -1 before they are counted
	earlier  int // chunks of earlier calls, which decide the slot
	cursor   int // tick*depth + part; a tick runs part i of chunk tick-i

	current Batch
	*program
	programs [depth]program
	spans    []span
	trees    [][]subtree // by column
	summed   []span      // by column: what its trees are sums of, in halving
}

// A span is a run of the caller's buffer, and its position in a chunk's scratch.
type span struct{ off, len, pos int }

// NewPlanner returns a planner for one rank of a layout.
func NewPlanner(l *Layout, rank int) *Planner {
	node := l.Node[rank]
	return &Planner{
		layout: l, rank: rank, node: node, place: l.Place[rank], local: len(l.Ranks[node]), nodes: len(l.Ranks),
		offsets: make([]int, len(l.Node)+1), spans: make([]span, len(l.Node)),
		trees: make([][]subtree, l.widest), summed: make([]span, l.widest),
	}
}

// Begin starts a call. The last one must have been run to its end.
func (p *Planner) Begin(c *Call) {
	p.earlier += max(p.chunks, 0)
	p.cursor = 0
	// Planning a small call takes as long as running it, and programs repeat their calls.
	if p.built = p.choice.staged && p.chunks == 1 && p.nodes == 1 && c.Op.Reduces() && c.equals(&p.call); p.built {
		return
	}
	p.call, p.choice, p.chunks = *c, p.layout.choose(c), -1
	p.entering = p.local > 1 && !p.choice.staged
	p.partition = &p.layout.byRank
	if !p.choice.levels[0].Canonical() {
		p.partition = &p.layout.byNode
	}
	if c.Op != ReduceScatter && c.Op != AllGather {
		return
	}
	for r := range p.spans {
		if c.Counts == nil {
			p.offsets[r+1] = p.offsets[r] + c.Count/len(p.spans)
		} else {
			p.offsets[r+1] = p.offsets[r] + c.Counts[r]
		}
	}
}

// Algorithm names the schedule of the last call.
func (p *Planner) Algorithm() string { return p.choice.name(p.layout) }

var entry = []Step{{Kind: Sync}}

// Sharing says what the ranks of a node can reach of each other's In and Out.
type Sharing uint8

// The kinds of sharing.
const (
	Private Sharing = iota // nothing, so data goes through Stage
	Shared                 // all of them
	Common                 // all of them, and every rank's Out is the same memory
)

// Next returns the next batch, which is valid until the next call, or nil at
// the end. Sharing is Private until a Sync has run, at which the ranks learn it.
func (p *Planner) Next(sharing Sharing) *Batch {
	// A common buffer is gathered as soon as all ranks have arrived, so that Sync ends a batch.
	gathers := p.call.Op == AllGather && p.nodes == 1
	if gathers && sharing == Common {
		return nil
	}
	if p.entering {
		p.entering = false
		p.current = Batch{Steps: entry}
		return &p.current
	}
	if p.chunks < 0 {
		p.direct = p.local == 1 || sharing != Private && !p.choice.staged
		p.chunks = p.countChunks()
	}
	if (p.nodes == 1 || p.chunks == 1) && (!gathers || !p.choice.staged) { // nothing to overlap
		if p.cursor == p.chunks {
			return nil
		}
		p.cursor++
		if !p.built {
			p.build(p.cursor-1, &p.programs[0])
		}
		return p.batch(p.cursor-1, p.steps)
	}
	for p.cursor < (p.chunks+depth-1)*depth {
		part := p.cursor % depth
		chunk := p.cursor/depth - part
		p.cursor++
		if chunk < 0 || chunk >= p.chunks {
			continue
		}
		p.program = &p.programs[chunk%depth]
		if part == 0 {
			p.build(chunk, p.program)
		}
		return p.batch(chunk, p.part(part))
	}
	return nil
}

func (p *Planner) batch(chunk int, steps []Step) *Batch {
	b := &p.current
	b.Steps, b.Slot, b.Temp = steps, (p.earlier+chunk)&(p.layout.Slots()-1), p.program.temp
	return b
}

// chunkLen is the elements in a full chunk.
func (p *Planner) chunkLen() int { return p.layout.chunkBytes() / p.call.WideSize }

func (p *Planner) countChunks() int {
	ranks := len(p.layout.Node)
	switch {
	case ranks == 1 && p.choice.shape != exchange:
		return 0
	case p.choice.shape == leaderBased, p.nodes == 1 && p.direct && p.choice.levels[0].Canonical():
		return 1
	}
	size := p.chunkLen()
	if p.choice.shape == exchange {
		return max(1, ceilDiv(p.call.Count, max(1, size/ranks)))
	}
	total := p.call.Count
	if p.call.Op == ReduceScatter && p.nodes > 1 {
		// The owner of a long slice holds a partial of it from every subtree.
		for _, n := range p.call.Counts {
			total = max(total, n*len(p.partition.trees)/2)
		}
	}
	return max(1, ceilDiv(total, size))
}

func (p *Planner) build(chunk int, b *program) {
	p.program = b
	p.reset()
	switch p.choice.shape {
	case leaderBased:
		p.leaderBased()
	case stripes:
		p.stripes(chunk)
	case halving:
		p.halving(chunk)
	case exchange:
		p.exchange(chunk)
	}
	p.endPart(depth - 1)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// share returns the i'th of n nearly equal parts of [0, total).
func share(total, i, n int) (off, length int) {
	each := ceilDiv(total, n)
	off = min(i*each, total)
	return off, min(each, total-off)
}

// slice returns a rank's part of a reduce-scatter or all-gather.
func (p *Planner) slice(rank int) span {
	return span{p.offsets[rank], p.offsets[rank+1] - p.offsets[rank], p.offsets[rank]}
}

// input returns where this rank can read a span of a place's input.
func (p *Planner) input(place int, s span) Ref {
	if p.direct || place == p.place {
		return Ref{In, place, s.off, s.len}
	}
	return p.stage(place, s)
}

func (*Planner) out(place int, s span) Ref   { return Ref{Out, place, s.off, s.len} }
func (*Planner) stage(place int, s span) Ref { return Ref{Stage, place, s.pos, s.len} }
func (*Planner) acc(place int, s span) Ref   { return Ref{Acc, place, s.pos, s.len} }

// temp reserves n elements of this chunk's private scratch.
func (p *Planner) temp(n int) Ref {
	p.program.temp += n
	return Ref{Temp, p.place, p.program.temp - n, n}
}

// syncNode is a Sync, unless this rank is alone in its node.
func (p *Planner) syncNode() {
	if p.local > 1 {
		p.sync()
	}
}
