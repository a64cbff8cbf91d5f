package replica

import "math"

// Linear applies a fully connected layer to t's last axis. It makes the weights name.weight,
// of shape [outputs, inputs], and name.bias, and initialises them as PyTorch's nn.Linear does.
func (t Tensor) Linear(name string, outputs int) Tensor {
	inputs := t.Dim(-1)
	bound := float32(1 / math.Sqrt(float64(inputs)))
	weight := t.g.Weight(name+".weight", Uniform(-bound, bound), outputs, inputs)
	bias := t.g.Weight(name+".bias", Uniform(-bound, bound), outputs)
	return t.MatMulT(weight).Add(bias)
}

// Dense is like [Tensor.Linear] in the form that GPT-2 stores: name.weight has shape [inputs, outputs]
// and a deviation of 0.02, and name.bias starts at zero.
func (t Tensor) Dense(name string, outputs int) Tensor {
	weight := t.g.Weight(name+".weight", Normal(0.02), t.Dim(-1), outputs)
	bias := t.g.Weight(name+".bias", Fill(0), outputs)
	return t.MatMul(weight).Add(bias)
}

// LayerNorm normalises t's last axis, with the weights name.weight and name.bias and an epsilon of 1e-5.
func (t Tensor) LayerNorm(name string) Tensor {
	gain := t.g.Weight(name+".weight", Fill(1), t.Dim(-1))
	bias := t.g.Weight(name+".bias", Fill(0), t.Dim(-1))
	return t.Normalize(gain, bias, 1e-5)
}

// Embedding looks up the int32 tokens t in a table name.weight, drawn from a standard normal.
func (t Tensor) Embedding(name string, rows, width int) Tensor {
	return t.g.Weight(name+".weight", Normal(1), rows, width).Gather(t)
}
