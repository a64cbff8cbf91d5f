package replica

import (
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// Softmax normalises the exponentials of t over its last axis.
func (t Tensor) Softmax() Tensor { return t.apply(ops.Softmax, ir.Attrs{}) }

// Dropout zeroes each element with the given probability and scales the rest to keep the mean.
// The mask depends on the seed, the step and the sample's position in the global batch.
// In a graph without a loss it does nothing.
func (t Tensor) Dropout(probability float32) Tensor {
	if probability == 0 {
		return t
	}
	return t.apply(ops.Dropout, ir.Attrs{Factor: probability})
}

// Normalize is layer normalisation over the last axis, with a gain and a bias of that length.
// [Tensor.LayerNorm] also makes the weights.
func (t Tensor) Normalize(gain, bias Tensor, epsilon float32) Tensor {
	return t.apply(ops.LayerNorm, ir.Attrs{Factor: epsilon}, gain, bias)
}

// CausalAttention is multi-head attention in which a position sees itself and those before it.
// t has shape [batch, time, 3×width], with queries, keys and values side by side;
// the result has shape [batch, time, width].
func (t Tensor) CausalAttention(heads int) Tensor {
	return t.apply(ops.CausalAttention, ir.Attrs{Heads: heads})
}

// Gather picks rows of t along its first axis. The result has the shape of rows followed by that of a row.
// A row that t does not have stops the run.
func (t Tensor) Gather(rows Tensor) Tensor { return t.apply(ops.Gather, ir.Attrs{}, rows) }

// CrossEntropy returns each sample's loss, for logits t of shape [..., classes] and int32 labels of shape [...].
// A label that is not a class stops the run.
func (t Tensor) CrossEntropy(labels Tensor) Tensor {
	return t.apply(ops.CrossEntropy, ir.Attrs{}, labels)
}

// BinaryCrossEntropy returns each element's loss, for logits t and targets from 0 to 1 of the same shape.
func (t Tensor) BinaryCrossEntropy(targets Tensor) Tensor {
	return t.apply(ops.LogisticLoss, ir.Attrs{}, targets)
}

// SquaredError returns (t - targets)² for each element. The shapes must be equal.
func (t Tensor) SquaredError(targets Tensor) Tensor {
	return t.apply(ops.SquaredError, ir.Attrs{}, targets)
}
