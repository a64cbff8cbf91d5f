package replica

import (
	"math"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Initializer gives a variable its first value. Random ones depend on the seed and the variable's name alone.
type Initializer struct{ ir ir.Initializer }

// Fill sets every element to v.
func Fill(v float32) Initializer { return Initializer{ir.Initializer{Distribution: ir.Filled, A: v}} }

// Normal draws from a normal distribution with mean 0.
func Normal(deviation float32) Initializer {
	return Initializer{ir.Initializer{Distribution: ir.Normal, A: deviation}}
}

// Uniform draws evenly from low up to high.
func Uniform(low, high float32) Initializer {
	return Initializer{ir.Initializer{Distribution: ir.Uniform, A: low, B: high}}
}

// Values lists every element, in row-major order.
func Values(values ...float32) Initializer {
	bits := make([]uint32, len(values))
	for i, v := range values {
		bits[i] = math.Float32bits(v)
	}
	return Initializer{ir.Initializer{Distribution: ir.Listed, Bits: bits}}
}

// Loaded is [Values] for a large tensor that came from a file. The slice is not copied, and must not change.
// The values are no part of the cache's key or of a saved executable, in which the tensor starts as zeros.
func Loaded(values []float32) Initializer {
	return Initializer{ir.Initializer{Distribution: ir.Loaded, Values: values}}
}

// Grouping cuts the replicas into groups of equal size. The zero value is one group of all.
type Grouping struct{ ir ir.Grouping }

// Consecutive groups neighbours: with 4 replicas and size 2, {0,1} and {2,3}.
// Size 1 leaves each replica on its own.
func Consecutive(size int) Grouping { return Grouping{ir.Grouping{Size: size}} }

// Orthogonal groups across consecutive blocks: with 4 replicas and size 2, {0,2} and {1,3}.
func Orthogonal(size int) Grouping { return Grouping{ir.Grouping{Size: size, Orthogonal: true}} }

// Weight declares a tensor that training updates. All replicas hold the same value.
func (g *Graph) Weight(name string, init Initializer, shape ...int) Tensor {
	return g.variable(name, Float32, shape, ir.Variable{Role: ir.Weight, Init: init.ir})
}

// PerReplicaWeight declares a weight with one value for each group of replicas.
// Its gradients are reduced inside the group, and each group draws its own first value.
func (g *Graph) PerReplicaWeight(name string, groups Grouping, init Initializer, shape ...int) Tensor {
	return g.variable(name, Float32, shape, ir.Variable{Role: ir.Weight, Init: init.ir, Group: groups.ir})
}

// FrozenWeight declares a tensor that gets no gradient, and is still among the [Executable.Weights].
// It stays float32 at any precision. The running statistics of a [BatchNorm] are such tensors.
func (g *Graph) FrozenWeight(name string, init Initializer, shape ...int) Tensor {
	return g.variable(name, Float32, shape, ir.Variable{Role: ir.Frozen, Init: init.ir})
}

// Buffer declares a tensor that stays on the device, is not trained,
// and changes only through [Executable.SetBuffer].
func (g *Graph) Buffer(name string, init Initializer, shape ...int) Tensor {
	return g.variable(name, Float32, shape, ir.Variable{Role: ir.Buffer, Init: init.ir})
}

// Constant compiles an array into the executable. An array with no shape is a scalar or a vector.
func (g *Graph) Constant(a Array) Tensor {
	if len(a.Float32) > 0 && len(a.Int32) > 0 {
		return g.failf("constant: the array must set only one of Float32 and Int32")
	}
	dtype, init := Float32, Values(a.Float32...).ir
	for _, v := range a.Int32 {
		dtype, init.Bits = Int32, append(init.Bits, uint32(v))
	}
	if a.Shape == nil && len(init.Bits) != 1 {
		a.Shape = []int{len(init.Bits)}
	}
	return g.variable(g.nextName("constant"), dtype, a.Shape, ir.Variable{Role: ir.Constant, Init: init})
}

// Scalar is a constant single number.
func (g *Graph) Scalar(v float32) Tensor { return g.Constant(Array{Float32: []float32{v}}) }

func (g *Graph) variable(name string, dtype DType, shape ir.Shape, v ir.Variable) Tensor {
	t := g.leaf(name, dtype, shape)
	switch given := len(v.Init.Bits) + len(v.Init.Values); {
	case g.err != nil:
		return g.invalid()
	case v.Init.Distribution == "":
		return g.failf("%s: the initializer is unset", name)
	case !finite(v.Init.A) || !finite(v.Init.B):
		return g.failf("%s: the initializer's arguments must be finite", name)
	case (v.Init.Distribution == ir.Listed || v.Init.Distribution == ir.Loaded) && given != shape.Len():
		return g.failf("%s: %d values do not fill shape %v", name, given, shape)
	}
	v.Value = t.id
	g.ir.Variables = append(g.ir.Variables, v)
	return t
}

func finite(v float32) bool { return math.Abs(float64(v)) <= math.MaxFloat32 }
