package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Softmax normalises the exponentials of t over its last axis.
func (t Tensor) Softmax() Tensor { return t.unary(ir.Softmax, ir.Attrs{}) }

// Dropout zeroes each element with the given probability and scales the rest to keep the mean.
// The mask depends on the seed, the step and the sample's position in the global batch.
// In a graph without a loss it does nothing.
func (t Tensor) Dropout(probability float32) Tensor {
	if !(probability >= 0 && probability < 1) {
		return t.g.failf("dropout: the probability %v must be at least 0 and below 1", probability)
	}
	if probability == 0 {
		return t
	}
	return t.unary(ir.Dropout, ir.Attrs{Factor: probability})
}

// Normalize is layer normalisation over the last axis, with a gain and a bias of that length.
// [Tensor.LayerNorm] also makes the weights.
func (t Tensor) Normalize(gain, bias Tensor, epsilon float32) Tensor {
	if !t.g.floats("layer norm", t, gain, bias) {
		return t.g.invalid()
	}
	want := ir.Shape{t.Dim(-1)}
	if !slices.Equal(gain.shape(), want) || !slices.Equal(bias.shape(), want) {
		return t.g.failf("layer norm: the gain is %v and the bias %v; both must be %v", gain.shape(), bias.shape(), want)
	}
	if epsilon < 0 || !finite(epsilon) {
		return t.g.failf("layer norm: epsilon is %v", epsilon)
	}
	rows := t.shape().Len() / want[0]
	return t.g.emit(ir.LayerNorm, ir.Attrs{Factor: epsilon}, []Tensor{t, gain, bias}, t.typ(), wide(rows, 2))
}

// CausalAttention is multi-head attention in which a position sees itself and those before it.
// t has shape [batch, time, 3×width], with queries, keys and values side by side;
// the result has shape [batch, time, width].
func (t Tensor) CausalAttention(heads int) Tensor {
	if !t.g.floats("attention", t) {
		return t.g.invalid()
	}
	s := t.shape()
	if len(s) != 3 || heads < 1 || s[2]%(3*heads) != 0 {
		return t.g.failf("attention: shape %v must be [batch, time, 3×width], with a width that %d heads divide", s, heads)
	}
	out := t.shaped(ir.Shape{s[0], s[1], s[2] / 3})
	return t.g.emit(ir.Attention, ir.Attrs{Heads: heads}, []Tensor{t}, out)
}

// Gather picks rows of t along its first axis. The result has the shape of rows followed by that of a row.
// A row that t does not have stops the run.
func (t Tensor) Gather(rows Tensor) Tensor {
	if !t.g.floats("gather", t) || !t.g.owns(rows) {
		return t.g.invalid()
	}
	if rows.DType() != Int32 || len(t.shape()) == 0 {
		return t.g.failf("gather: needs a table and int32 rows, not %v and %v", t.typ(), rows.typ())
	}
	return t.g.emit(ir.Gather, ir.Attrs{}, []Tensor{t, rows}, t.shaped(slices.Concat(rows.shape(), t.shape()[1:])))
}

// CrossEntropy returns each sample's loss, for logits t of shape [..., classes] and int32 labels of shape [...].
// A label that is not a class stops the run.
func (t Tensor) CrossEntropy(labels Tensor) Tensor {
	if !t.g.floats("cross entropy", t) || !t.g.owns(labels) {
		return t.g.invalid()
	}
	s := t.shape()
	if len(s) == 0 || labels.DType() != Int32 || !slices.Equal(labels.shape(), s[:len(s)-1]) {
		return t.g.failf("cross entropy: logits %v need int32 labels of that shape less its last axis, not %v", s, labels.typ())
	}
	return t.g.emit(ir.CrossEntropy, ir.Attrs{}, []Tensor{t, labels}, wide(labels.shape()...))
}

// BinaryCrossEntropy returns each element's loss, for logits t and targets from 0 to 1 of the same shape.
func (t Tensor) BinaryCrossEntropy(targets Tensor) Tensor { return t.loss(ir.LogisticLoss, targets) }

// SquaredError returns (t - targets)² for each element. The shapes must be equal.
func (t Tensor) SquaredError(targets Tensor) Tensor { return t.loss(ir.SquaredError, targets) }

// loss does not broadcast: [n,1] against [n] would quietly compare every pair.
func (t Tensor) loss(kind ir.Kind, targets Tensor) Tensor {
	if !t.g.floats(string(kind), t, targets) {
		return t.g.invalid()
	}
	if !slices.Equal(t.shape(), targets.shape()) {
		return t.g.failf("%s: the predictions are %v and the targets %v; they must be equal", kind, t.shape(), targets.shape())
	}
	return t.g.emit(kind, ir.Attrs{}, []Tensor{t, targets}, wide(t.shape()...))
}

// wide is the type of what an op keeps in float32 at any precision.
func wide(shape ...int) ir.Type { return ir.Type{DType: ir.Float32, Shape: shape} }
