package nn

import "github.com/polaunch/polaunch/internal/kernel"

// PartialsBlock is the number of terms after which half partials are rounded.
const PartialsBlock = 32

// MatMul computes a product on all threads. Unless the format of partials is zero,
// its running sums are of that half type: they are rounded to the nearest value after
// each [PartialsBlock] terms, before bias and ReLU.
func (e *Engine) MatMul(p kernel.Product, partials kernel.Rounding) {
	k := &e.tasks.product
	*k = productTask{p, kernel.Rounding{Format: partials.Format, Overflow: partials.Overflow}, false}
	k.byRows = len(e.threads) > 1 && e.set.CutsRows(&k.Product)
	const leastTerms = 1 << 17 // about four microseconds
	n, across, align := p.C.Cols, p.C.Rows, 64
	if k.byRows {
		n, across, align = p.C.Rows, p.C.Cols, 2
	}
	e.split(k, n, align*ceilDiv(leastTerms, max(1, align*across*p.A.Cols)))
}

type productTask struct {
	kernel.Product
	partials kernel.Rounding
	byRows   bool
}

func (k *productTask) run(t *thread, lo, hi int) {
	var p kernel.Product
	if k.byRows {
		p = k.Slice(lo, hi, 0, k.C.Cols)
	} else {
		p = k.Slice(0, k.C.Rows, lo, hi)
	}
	if k.partials.Format == 0 {
		t.MatMul(p, &t.scratch)
	} else {
		t.halfPartials(p, k.partials)
	}
}

func (t *thread) halfPartials(p kernel.Product, r kernel.Rounding) {
	terms := func(lo, hi int) (a, b kernel.Matrix) {
		return p.A.Slice(0, p.A.Rows, lo, hi), p.B.Slice(lo, hi, 0, p.B.Cols)
	}
	for lo := 0; lo < p.A.Cols; lo += PartialsBlock {
		a, b := terms(lo, min(lo+PartialsBlock, p.A.Cols))
		t.MatMul(kernel.Product{C: p.C, A: a, B: b, Accumulate: p.Accumulate}, &t.scratch)
		p.Accumulate = true
		for i := range p.C.Rows {
			t.Round(p.C.Row(i), p.C.Row(i), r)
		}
	}
	p.A, p.B = terms(0, 0) // only the bias and ReLU are left
	t.MatMul(p, &t.scratch)
}
