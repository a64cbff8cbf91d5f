package nn

// LayerNorm normalises each row of x, of len(gain) elements. stats gets two
// numbers for each row, which the gradients need. y may be x.
func (e *Engine) LayerNorm(y, stats, x, gain, bias []float32, eps float32) {
	e.tasks.norm = normTask{out: y, stats: stats, x: x, gain: gain, bias: bias, eps: eps}
	e.split(&e.tasks.norm, len(y)/len(gain), rowGrain(len(gain)))
}

// LayerNormGrad sets dx, which may be dy, to the gradient of LayerNorm's input.
// The gain's is [Engine.AddLayerNormGainGrad], and the bias's [Engine.AddColumnSums] of dy.
func (e *Engine) LayerNormGrad(dx, dy, x, stats, gain []float32) {
	e.tasks.norm = normTask{out: dx, stats: stats, x: x, gain: gain, dy: dy}
	e.split(&e.tasks.norm, len(dx)/len(gain), rowGrain(len(gain)))
}

type normTask struct {
	out, stats, x, gain, bias []float32
	dy                        []float32 // nil in the forward pass
	eps                       float32
}

func (k *normTask) run(t *thread, lo, hi int) {
	cols := len(k.gain)
	for i := lo; i < hi; i++ {
		out, x, stats := row(k.out, i, cols), row(k.x, i, cols), row(k.stats, i, 2)
		if k.dy == nil {
			stats[0], stats[1] = t.LayerNorm(out, x, k.gain, k.bias, k.eps)
		} else {
			t.LayerNormGrad(out, row(k.dy, i, cols), x, k.gain, stats[0], stats[1])
		}
	}
}
