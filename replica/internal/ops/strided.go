package ops

import (
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// strided pairs each element of a dense tensor with one of a strided view. Broadcasts (stride 0),
// reductions, transposes and windows are all such views. It goes a run at a time: the innermost axis,
// after merging the axes that follow each other in memory.
type strided struct {
	extents, strides []int // of the outer axes, innermost first
	run, stride      int
}

func newStrided(dense ir.Shape, strides []int) *strided {
	extents, steps := []int{1}, []int{1}
	for axis := len(dense) - 1; axis >= 0; axis-- {
		switch last := len(extents) - 1; {
		case dense[axis] == 1:
		case extents[last] == 1:
			extents[last], steps[last] = dense[axis], strides[axis]
		case strides[axis] == extents[last]*steps[last]:
			extents[last] *= dense[axis]
		default:
			extents, steps = append(extents, dense[axis]), append(steps, strides[axis])
		}
	}
	return &strided{extents: extents[1:], strides: steps[1:], run: extents[0], stride: steps[0]}
}

// broadcasting pairs a dense tensor with a small one that broadcasts to it.
func broadcasting(small, dense ir.Shape) *strided {
	strides := make([]int, len(dense))
	for axis, stride := range small.Strides() {
		if small[axis] > 1 {
			strides[len(dense)-len(small)+axis] = stride
		}
	}
	return newStrided(dense, strides)
}

// offset is where dense element i lies in the view.
func (s *strided) offset(i int) int {
	offset := i % s.run * s.stride
	i /= s.run
	for axis, extent := range s.extents {
		offset += i % extent * s.strides[axis]
		i /= extent
	}
	return offset
}

// gather fills dense with the view's elements from the first'th on.
func (s *strided) gather(dense, view []float32, first int) {
	for n := s.run - first%s.run; len(dense) > 0; n = s.run {
		run, from := dense[:min(n, len(dense))], view[s.offset(first):]
		if s.stride == 1 {
			copy(run, from)
		} else {
			for j := range run {
				run[j] = from[j*s.stride]
			}
		}
		dense, first = dense[len(run):], first+len(run)
	}
}

// read returns up to len(scratch) of the view's elements from the first'th on: long runs where they lie, else in scratch.
func (s *strided) read(scratch, view []float32, first int) []float32 {
	const shortestRun = 32
	if s.stride == 1 && (s.run >= shortestRun || len(s.extents) == 0) {
		return view[s.offset(first):][:min(len(scratch), s.run-first%s.run)]
	}
	s.gather(scratch, view, first)
	return scratch
}

func (s *strided) scatter(view, dense []float32) {
	for i := 0; i < len(dense); i += s.run {
		run, to := dense[i:i+s.run], view[s.offset(i):]
		if s.stride == 1 {
			copy(to, run)
			continue
		}
		for j, x := range run {
			to[j*s.stride] = x
		}
	}
}

func (s *strided) addInto(set kernel.Set, view, dense []float32) {
	for i := 0; i < len(dense); i += s.run {
		run, to := dense[i:i+s.run], view[s.offset(i):]
		switch s.stride {
		case 0:
			to[0] += set.Sum(run)
		case 1:
			set.Add(to[:s.run], to[:s.run], run)
		default:
			for j, x := range run {
				to[j*s.stride] += x
			}
		}
	}
}

func (s *strided) maxInto(view, dense []float32) {
	for i := 0; i < len(dense); i += s.run {
		to := view[s.offset(i):]
		for j, x := range dense[i : i+s.run] {
			to[j*s.stride] = max(to[j*s.stride], x)
		}
	}
}
