package ops

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Convolutions and pools take images with the spatial axes first, as in [height, width, batch, channels].
// Each position is then a dense matrix of samples by channels, and any geometry comes down to a list of links.

// A link says that a tap of the window at an output position falls on an input position. Taps in the padding have none.
type link struct{ out, tap, in int32 }

// maxLinks bounds the memory of an op's list.
const maxLinks = 1 << 26

// SlidingShape gives the spatial extents of the result, for an operand whose shape starts with those of in.
func SlidingShape(s ir.Sliding, in ir.Shape) (ir.Shape, error) {
	axes := len(s.Size)
	if axes == 0 || len(in) < axes || len(s.Strides) != axes || len(s.Dilations) != axes || len(s.Before) != axes || len(s.After) != axes {
		return nil, fmt.Errorf("a window of size %v needs as many strides, dilations, paddings and axes to slide along", s.Size)
	}
	out, links := make(ir.Shape, axes), 1
	for i, size := range s.Size {
		if min(size, s.Strides[i], s.Dilations[i], s.Before[i]+1, s.After[i]+1) < 1 || max(size, s.Strides[i], s.Dilations[i], s.Before[i], s.After[i]) > maxLinks {
			return nil, fmt.Errorf("the window %+v is out of range", s)
		}
		room := in[i] + s.Before[i] + s.After[i] - (size-1)*s.Dilations[i] - 1
		if s.Ceil {
			room += s.Strides[i] - 1
		}
		if room < 0 {
			return nil, fmt.Errorf("a window of size %v does not fit an image of %v", s.Size, in[:axes])
		}
		if out[i] = room/s.Strides[i] + 1; s.Ceil && out[i] > 1 && (out[i]-1)*s.Strides[i] >= in[i]+s.Before[i] {
			out[i]--
		}
		if links = min(links*size, maxLinks+1) * min(out[i], maxLinks+1); links > maxLinks {
			return nil, fmt.Errorf("a window of size %v on an image of %v makes more than 2^26 pairs of a position and a tap", s.Size, in[:axes])
		}
	}
	return out, nil
}

// geometry lists an op's links, in the order of the taps for any one output position.
type geometry struct {
	links           []link
	ins, outs, taps int // how many there are
}

func newGeometry(s ir.Sliding, in, out ir.Shape) geometry {
	g := geometry{links: []link{{}}, ins: 1, outs: 1, taps: 1}
	for axis, size := range s.Size {
		var longer []link
		for _, l := range g.links {
			for o := range out[axis] {
				for tap := range size {
					if i := o*s.Strides[axis] - s.Before[axis] + tap*s.Dilations[axis]; i >= 0 && i < in[axis] {
						longer = append(longer, link{l.out*int32(out[axis]) + int32(o), l.tap*int32(size) + int32(tap), l.in*int32(in[axis]) + int32(i)})
					}
				}
			}
		}
		g = geometry{longer, g.ins * in[axis], g.outs * out[axis], g.taps * size}
	}
	return g
}

// sources lists, for each position that an op writes, the pairs of a position that it reads and a tap.
// Going backward, it writes the input's positions and reads the output's.
func (g geometry) sources(backward bool) [][]kernel.Pair {
	if backward {
		return g.group(g.ins, func(l link) (int, kernel.Pair) { return int(l.in), kernel.Pair{A: l.out, B: l.tap} })
	}
	return g.group(g.outs, func(l link) (int, kernel.Pair) { return int(l.out), kernel.Pair{A: l.in, B: l.tap} })
}

func (g geometry) group(n int, place func(link) (int, kernel.Pair)) [][]kernel.Pair {
	lists := make([][]kernel.Pair, n)
	for _, l := range g.links {
		i, pair := place(l)
		lists[i] = append(lists[i], pair)
	}
	return lists
}

// A stretch is neighbouring positions whose sources are neighbours too, so that together they are one taller matrix.
type stretch struct {
	first, length int
	pairs         []kernel.Pair // of the first
}

func stretches(sources [][]kernel.Pair, longest int) (all []stretch) {
	for i, pairs := range sources {
		if i > 0 {
			last := &all[len(all)-1]
			follows := func(p, q kernel.Pair) bool { return p.B == q.B && p.A == q.A+int32(last.length) }
			if last.length < longest && slices.EqualFunc(pairs, last.pairs, follows) {
				last.length++
				continue
			}
		}
		all = append(all, stretch{i, 1, pairs})
	}
	return all
}
