package update

import (
	"cmp"

	"github.com/polaunch/polaunch/internal/kernel"
)

const (
	// blockLen is the grain of every cut, in elements. A norm has one sum for each block.
	blockLen = kernel.SquaresBlock

	defaultBucketBytes = 10 << 20
)

// bucket is a run of blocks that one collective reduces. Its shares differ by
// at most a block, and the longer ones go round the members from bucket to
// bucket, so that the members' totals differ by at most a block too. They go
// backwards from the last member, who makes up for a model's short last block.
type bucket struct {
	split       int
	first, end  int // blocks of the flat buffers
	members     int
	firstLonger int   // the first member whose share is a longer one
	tensors     []int // those with a block in the bucket
}

// start returns the first block of a member's share, which ends at start(member+1).
func (b bucket) start(member int) int {
	each, longer := (b.end-b.first)/b.members, (b.end-b.first)%b.members
	wrapped := max(0, b.firstLonger+longer-b.members)
	return b.first + member*each + min(member, wrapped) + min(max(member-b.firstLonger, 0), longer)
}

// place appends one split's tensors to the flat buffers, and cuts them into buckets.
func (p *Plan) place(split int) {
	first := p.blocks
	var tensors []int
	for i := range p.tensors {
		if t := &p.tensors[i]; t.split == split {
			t.firstBlock = p.blocks
			p.blocks += ceilDiv(t.Len, blockLen)
			tensors = append(tensors, i)
		}
	}
	blockBytes := blockLen * bytesOf(p.cfg.Optimizer.AccumulatorType)
	limit := max(1, cmp.Or(p.cfg.BucketBytes, defaultBucketBytes)/blockBytes)
	members := p.splits[split].Size
	for end := p.blocks; end > first; end -= limit {
		b := bucket{split: split, first: max(first, end-limit), end: end, members: members}
		b.firstLonger = (members - (p.blocks-b.first)%members) % members
		for p.tensors[tensors[len(tensors)-1]].firstBlock >= end {
			tensors = tensors[:len(tensors)-1]
		}
		from := len(tensors) - 1
		for p.tensors[tensors[from]].firstBlock > b.first {
			from--
		}
		b.tensors = tensors[from:]
		p.buckets = append(p.buckets, b)
	}
}

// span is a run of one tensor's elements that starts on a block.
type span struct {
	tensor      int
	group       int // whose value, for a per-replica variable
	offset, len int
}

// owned returns a rank's shares of all buckets. Over all ranks they cover each
// element of each group's value once.
func (p *Plan) owned(rank int) []span {
	var spans []span
	for _, b := range p.buckets {
		group, member := p.splits[b.split].find(rank)
		for _, i := range b.tensors {
			t := &p.tensors[i]
			from := max(0, (b.start(member)-t.firstBlock)*blockLen)
			to := min(t.Len, (b.start(member+1)-t.firstBlock)*blockLen)
			if from < to {
				spans = append(spans, span{tensor: i, group: group, offset: from, len: to - from})
			}
		}
	}
	return spans
}

// held returns the elements that a rank updates, and so keeps state for.
func (p *Plan) held(rank int) []span {
	if p.cfg.Shard {
		return p.owned(rank)
	}
	spans := make([]span, len(p.tensors))
	for i, t := range p.tensors {
		group, _ := p.splits[t.split].find(rank)
		spans[i] = span{tensor: i, group: group, len: t.Len}
	}
	return spans
}

// of returns a span's part of a flat buffer.
func (p *Plan) of(flat []float32, s span) []float32 {
	from := p.tensors[s.tensor].firstBlock*blockLen + s.offset
	return flat[from : from+s.len : from+s.len]
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
