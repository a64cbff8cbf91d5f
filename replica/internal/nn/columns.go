package nn

// AddColumnSums adds the rows of x, each as long as sums, to sums. That is a
// bias's gradient, and LayerNorm's too. Clear sums first for a plain sum.
func (e *Engine) AddColumnSums(sums, x []float32) {
	e.addColumns(sums, columnsTask{x: x})
}

// AddLayerNormGainGrad adds the gradient of LayerNorm's gain to dgain.
func (e *Engine) AddLayerNormGainGrad(dgain, dy, x, stats []float32) {
	e.addColumns(dgain, columnsTask{x: x, dy: dy, stats: stats})
}

// rowRun rows are summed at a time, and the runs' sums are then added in order.
// That keeps the rounding error of a long batch small, and gives threads whole
// rows without letting their number decide the order.
const rowRun = 64

func (e *Engine) addColumns(sums []float32, k columnsTask) {
	k.cols = len(sums)
	runs := ceilDiv(len(k.x), rowRun*k.cols)
	k.partials = e.threads[0].buffer(runs * k.cols)
	e.tasks.columns = k
	e.split(&e.tasks.columns, runs, rowGrain(rowRun*k.cols))
	for run := range runs {
		e.set.Add(sums, sums, row(k.partials, run, k.cols))
	}
}

type columnsTask struct {
	partials, x []float32
	dy, stats   []float32 // nil for a plain sum
	cols        int
}

func (k *columnsTask) run(t *thread, lo, hi int) {
	clear(k.partials[lo*k.cols : hi*k.cols])
	for i := lo * rowRun; i < min(hi*rowRun, len(k.x)/k.cols); i++ {
		if partial, x := row(k.partials, i/rowRun, k.cols), row(k.x, i, k.cols); k.stats == nil {
			t.Add(partial, partial, x)
		} else {
			t.LayerNormGainGrad(partial, row(k.dy, i, k.cols), x, k.stats[2*i], k.stats[2*i+1])
		}
	}
}
