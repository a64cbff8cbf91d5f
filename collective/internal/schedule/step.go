package schedule

// A Buffer is one of a rank's memory areas.
type Buffer uint8

// The buffers. In and Out are the same memory except in an exchange.
const (
	In    Buffer = iota // the caller's input
	Out                 // the caller's output
	Stage               // scratch that the node can see, of the caller's type
	Acc                 // scratch that the node can see, of the wide type
	Temp                // private scratch, of the wide type
)

// Wide reports whether b holds partial results, and not the caller's type.
func (b Buffer) Wide() bool { return b >= Acc }

// A Ref is a run of elements in a buffer of a rank in this node.
type Ref struct {
	Buf      Buffer
	Place    int // the rank's index in its node
	Off, Len int
}

// A Kind is what a step does.
type Kind uint8

// The kinds of step.
const (
	Sync    Kind = iota // wait until all ranks of the node reach their next Sync
	Copy                // copy Src[0] to Dst[0]
	Combine             // reduce Src in canonical order, and write each Dst
	Send                // send Src, joined, to Peer
	Recv                // fill Dst from Peer's next Send with the same slot
)

// A Step is one action of one rank.
type Step struct {
	Kind     Kind
	Final    bool // a Combine that has all ranks' values: a mean divides here
	Peer     int
	Dst, Src []Ref
}

// A Batch is a run of steps that belong to one chunk.
type Batch struct {
	Steps []Step
	// Slot picks one of the copies of Stage, Acc and Temp. Chunks take them in
	// turn, so a rank may fill one while its peers still read the last.
	Slot int
	Temp int // elements of Temp in use
}

// depth is the number of parts that a chunk's steps are cut into, and so the
// number of chunks under way at once. Each part ends with sends, which cross
// the network while the other chunks' parts run.
const depth = 3

// A program collects one chunk's steps. Its memory is reused.
type program struct {
	steps []Step
	refs  []Ref
	taken int // refs before this index belong to steps
	ends  [depth]int
	parts int
	temp  int
}

func (b *program) reset() { *b = program{steps: b.steps[:0], refs: b.refs[:0]} }

// endPart ends every part up to the given one that is still open.
func (b *program) endPart(part int) {
	for ; b.parts <= part; b.parts++ {
		b.ends[b.parts] = len(b.steps)
	}
}

func (b *program) part(i int) []Step {
	if i == 0 {
		return b.steps[:b.ends[0]]
	}
	return b.steps[b.ends[i-1]:b.ends[i]]
}

// add appends r to the list of refs that the next take returns.
func (b *program) add(r Ref) { b.refs = append(b.refs, r) }

// join is add for a message, where neighbouring runs can be one.
func (b *program) join(r Ref) {
	switch last := len(b.refs) - 1; {
	case r.Len == 0:
	case last >= b.taken && b.refs[last].precedes(r):
		b.refs[last].Len += r.Len
	default:
		b.add(r)
	}
}

func (r Ref) precedes(next Ref) bool {
	return r.Buf == next.Buf && r.Place == next.Place && r.Off+r.Len == next.Off
}

func (b *program) take() []Ref {
	list := b.refs[b.taken:]
	b.taken = len(b.refs)
	return list
}

func (b *program) list(r Ref) []Ref {
	b.add(r)
	return b.take()
}

func (b *program) sync()       { b.steps = append(b.steps, Step{Kind: Sync}) }
func (b *program) send(to int) { b.steps = append(b.steps, Step{Kind: Send, Peer: to, Src: b.take()}) }
func (b *program) recv(from int) {
	b.steps = append(b.steps, Step{Kind: Recv, Peer: from, Dst: b.take()})
}

func (b *program) copy(dst, src Ref) {
	if dst.Len == 0 || dst == src {
		return
	}
	if n := len(b.steps); n > 0 {
		if last := &b.steps[n-1]; last.Kind == Copy && last.Dst[0].precedes(dst) && last.Src[0].precedes(src) {
			last.Dst[0].Len += dst.Len
			last.Src[0].Len += src.Len
			return
		}
	}
	b.steps = append(b.steps, Step{Kind: Copy, Dst: b.list(dst), Src: b.list(src)})
}

// combine reduces the refs added since the last take.
func (b *program) combine(dst []Ref, final bool) {
	if src := b.take(); dst[0].Len > 0 {
		b.steps = append(b.steps, Step{Kind: Combine, Final: final, Dst: dst, Src: src})
	}
}

// reduce is combine for a few sources and one destination.
func (b *program) reduce(dst Ref, final bool, srcs ...Ref) {
	list := b.list(dst)
	b.refs = append(b.refs, srcs...)
	b.combine(list, final)
}
