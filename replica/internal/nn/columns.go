package nn

// AddColumnSums adds the rows of x, each as long as sums, to sums. That is a
// bias's gradient, and LayerNorm's too. Clear sums first for a plain sum.
func (e *Engine) AddColumnSums(sums, x []float32) {
	e.addColumns(columnsTask{sums: sums, x: x})
}

// AddLayerNormGainGrad adds the gradient of LayerNorm's gain to dgain.
func (e *Engine) AddLayerNormGainGrad(dgain, dy, x, stats []float32) {
	e.addColumns(columnsTask{sums: dgain, x: x, dy: dy, stats: stats})
}

func (e *Engine) addColumns(k columnsTask) {
	e.tasks.columns = k
	const align = 64 // so that threads write to different cache lines
	rows := len(k.x) / len(k.sums)
	e.split(&e.tasks.columns, len(k.sums), align*rowGrain(max(1, align*rows)))
}

type columnsTask struct{ sums, x, dy, stats []float32 }

// run sums rows in runs, which keeps the rounding error of a long batch small.
func (k *columnsTask) run(t *thread, lo, hi int) {
	const run = 64
	cols := len(k.sums)
	rows, partial := len(k.x)/cols, t.buffer(hi-lo)
	for top := 0; top < rows; top += run {
		clear(partial)
		for i := top; i < min(top+run, rows); i++ {
			if x := k.x[i*cols+lo:]; k.stats == nil {
				t.Add(partial, partial, x)
			} else {
				t.LayerNormGainGrad(partial, k.dy[i*cols+lo:], x, k.stats[2*i], k.stats[2*i+1])
			}
		}
		t.Add(k.sums[lo:hi], k.sums[lo:hi], partial)
	}
}
