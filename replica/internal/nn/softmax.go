package nn

import "math"

// Softmax sets each row of y, of cols elements, to the softmax of x's. y may be x.
func (e *Engine) Softmax(y, x []float32, cols int) {
	e.tasks.softmax = softmaxTask{out: y, in: x, cols: cols}
	e.split(&e.tasks.softmax, len(y)/cols, rowGrain(cols))
}

// SoftmaxGrad sets dx, which may be dy, from Softmax's output y.
func (e *Engine) SoftmaxGrad(dx, dy, y []float32, cols int) {
	e.tasks.softmax = softmaxTask{out: dx, in: y, dy: dy, cols: cols}
	e.split(&e.tasks.softmax, len(dx)/cols, rowGrain(cols))
}

type softmaxTask struct {
	out, in []float32
	dy      []float32 // nil in the forward pass
	cols    int
}

func (k *softmaxTask) run(t *thread, lo, hi int) {
	for i := lo; i < hi; i++ {
		if out, in := row(k.out, i, k.cols), row(k.in, i, k.cols); k.dy == nil {
			t.softmax(out, in, 1, 1)
		} else {
			t.SoftmaxGrad(out, row(k.dy, i, k.cols), in, 1)
		}
	}
}

// softmax sets y = total * softmax(x*scale), for a positive scale.
func (t *thread) softmax(y, x []float32, scale, total float32) {
	t.Scale(y, y, total/t.ExpSum(y, x, scale, t.Greatest(x)*scale))
}

// CrossEntropy sets losses[i] to -log softmax(row i of logits)[labels[i]].
// Labels must be in range: see [FirstOutside].
func (e *Engine) CrossEntropy(losses, logits []float32, labels []int32) {
	e.entropy(entropyTask{out: losses, logits: logits, labels: labels})
}

// CrossEntropyGrad sets dlogits, which may be logits, to the gradient of scale
// times the sum of the losses.
func (e *Engine) CrossEntropyGrad(dlogits, logits []float32, labels []int32, scale float32) {
	e.entropy(entropyTask{out: dlogits, logits: logits, labels: labels, backward: true, scale: scale})
}

func (e *Engine) entropy(k entropyTask) {
	e.tasks.entropy = k
	e.split(&e.tasks.entropy, len(k.labels), rowGrain(len(k.logits)/len(k.labels)))
}

type entropyTask struct {
	out, logits []float32
	labels      []int32
	backward    bool
	scale       float32
}

func (k *entropyTask) run(t *thread, lo, hi int) {
	classes := len(k.logits) / len(k.labels)
	for i := lo; i < hi; i++ {
		logits, label := row(k.logits, i, classes), k.labels[i]
		if k.backward {
			d := row(k.out, i, classes)
			t.softmax(d, logits, 1, k.scale)
			d[label] -= k.scale
			continue
		}
		top := t.Greatest(logits)
		sum := t.ExpSum(t.buffer(classes), logits, 1, top)
		k.out[i] = float32(math.Log(float64(sum))) + (top - logits[label])
	}
}
