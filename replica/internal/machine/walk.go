package machine

import (
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// A walk pairs each element of a dense tensor with one of a strided tensor. Broadcasts (stride 0),
// reductions, transposes and windows are all walks. It goes a run at a time: the innermost axis,
// after merging the axes that follow each other in memory.
type walk struct {
	extents, strides []int // of the outer axes, innermost first
	run, stride      int
}

func newWalk(dense ir.Shape, strides []int) *walk {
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
	return &walk{extents: extents[1:], strides: steps[1:], run: extents[0], stride: steps[0]}
}

// broadcastWalk pairs a dense tensor with a small one that broadcasts to it.
func broadcastWalk(small, dense ir.Shape) *walk {
	strides := make([]int, len(dense))
	for axis, stride := range small.Strides() {
		if small[axis] > 1 {
			strides[len(dense)-len(small)+axis] = stride
		}
	}
	return newWalk(dense, strides)
}

// offset is where, in the strided tensor, the run that starts at the dense element i starts.
func (w *walk) offset(i int) (offset int) {
	i /= w.run
	for axis, extent := range w.extents {
		offset += i % extent * w.strides[axis]
		i /= extent
	}
	return offset
}

func (w *walk) gather(dense, strided []float32) {
	for i := 0; i < len(dense); i += w.run {
		run, from := dense[i:i+w.run], strided[w.offset(i):]
		if w.stride == 1 {
			copy(run, from)
			continue
		}
		for j := range run {
			run[j] = from[j*w.stride]
		}
	}
}

func (w *walk) scatter(strided, dense []float32) {
	for i := 0; i < len(dense); i += w.run {
		run, to := dense[i:i+w.run], strided[w.offset(i):]
		if w.stride == 1 {
			copy(to, run)
			continue
		}
		for j, x := range run {
			to[j*w.stride] = x
		}
	}
}

func (w *walk) addInto(s kernel.Set, strided, dense []float32) {
	for i := 0; i < len(dense); i += w.run {
		run, to := dense[i:i+w.run], strided[w.offset(i):]
		switch w.stride {
		case 0:
			to[0] += s.Sum(run)
		case 1:
			s.Add(to[:w.run], to[:w.run], run)
		default:
			for j, x := range run {
				to[j*w.stride] += x
			}
		}
	}
}

func (w *walk) maxInto(strided, dense []float32) {
	for i := 0; i < len(dense); i += w.run {
		to := strided[w.offset(i):]
		for j, x := range dense[i : i+w.run] {
			to[j*w.stride] = max(to[j*w.stride], x)
		}
	}
}
