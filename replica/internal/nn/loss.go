package nn

import "math"

// BinaryCrossEntropy sets each loss to the cross entropy between a target in
// [0, 1] and the sigmoid of a logit, without overflow for large logits.
func (e *Engine) BinaryCrossEntropy(losses, logits, targets []float32) {
	for i := range losses {
		x := float64(logits[i])
		losses[i] = float32(max(x, 0) - float64(x*float64(targets[i])) + math.Log1p(math.Exp(-math.Abs(x))))
	}
}

// BinaryCrossEntropyGrad sets dlogits, which may be logits, to the gradient of
// the sum of the losses.
func (e *Engine) BinaryCrossEntropyGrad(dlogits, logits, targets []float32) {
	e.set.Sigmoid(dlogits, logits)
	e.set.Sub(dlogits, dlogits, targets)
}
