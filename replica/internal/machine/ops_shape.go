package machine

import "github.com/polaunch/polaunch/replica/internal/ir"

func (m *Machine) bindMovement(op *ir.Op) kernelFunc {
	switch op.Kind {
	case ir.Reshape, ir.Detach, ir.Init:
		return plain(func(l *lane) {
			if op.Zeroed {
				clear(l.out())
			}
		})
	case ir.Expand:
		return gathering(broadcastWalk(m.shape(op.In[0]), m.shape(op.Out[0])))
	case ir.Transpose:
		strides, permuted := m.shape(op.In[0]).Strides(), make([]int, len(op.Axes))
		for i, axis := range op.Axes {
			permuted[i] = strides[axis]
		}
		return gathering(newWalk(m.shape(op.Out[0]), permuted))
	case ir.Concat:
		return m.bindConcat(op)
	case ir.Slice:
		return m.bindWindow(op, op.Out[0], func(l *lane, w *walk, start int) { w.gather(l.out(), l.in(0)[start:]) })
	case ir.Update:
		return m.bindWindow(op, op.In[1], updateWindow)
	default:
		return nil
	}
}

func gathering(w *walk) kernelFunc { return plain(func(l *lane) { w.gather(l.out(), l.in(0)) }) }

func (m *Machine) bindConcat(op *ir.Op) kernelFunc {
	strides, axis := m.shape(op.Out[0]).Strides(), op.Axes[0]
	walks, starts := make([]*walk, len(op.In)), make([]int, len(op.In)+1)
	for i, v := range op.In {
		walks[i], starts[i+1] = newWalk(m.shape(v), strides), starts[i]+m.shape(v)[axis]*strides[axis]
	}
	return plain(func(l *lane) {
		for i, w := range walks {
			w.scatter(l.out()[starts[i]:], l.in(i))
		}
	})
}

// bindWindow finds the element of the first operand at which a window starts, and hands it to use.
func (m *Machine) bindWindow(op *ir.Op, window ir.ID, use func(l *lane, w *walk, start int)) kernelFunc {
	whole, sizes := m.shape(op.In[0]), m.shape(window)
	strides := whole.Strides()
	w := newWalk(sizes, strides)
	return func(l *lane) error {
		start := 0
		for i, axis := range op.Axes {
			var offset int
			if op.Offsets != nil {
				offset = op.Offsets[i]
			} else {
				offset = int(Ints(l.in(len(op.In) - 1))[i])
			}
			if offset < 0 || offset+sizes[axis] > whole[axis] {
				return l.failf(ir.Misuse, "a window of size %d at offset %d does not lie within axis %d of %v",
					sizes[axis], offset, axis, whole)
			}
			start += offset * strides[axis]
		}
		use(l, w, start)
		return nil
	}
}

func updateWindow(l *lane, w *walk, start int) {
	dst := l.out()
	if src := l.in(0); &dst[0] != &src[0] {
		copy(dst, src)
	}
	if l.op.Adds {
		w.addInto(l.engine.Set(), dst[start:], l.in(1))
	} else {
		w.scatter(dst[start:], l.in(1))
	}
}
