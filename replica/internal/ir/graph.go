package ir

import (
	"fmt"
	"slices"
)

// Graph is a computation on one micro batch of one replica.
type Graph struct {
	Values    []Value
	Ops       []Op `json:",omitempty"`
	Inputs    []ID
	Variables []Variable
	Outputs   []Output
	// Layers names the layers in order. Ops before the first mark belong to the first.
	Layers []string
	// Loss is the scalar that training minimises, or None for inference.
	Loss ID
	// Accumulators receive the weights' gradients. The gradients pass makes them.
	Accumulators []Accumulator `json:",omitempty"`
}

// Role says who may change a variable.
type Role string

// The roles.
const (
	Weight   Role = "weight"   // the optimizer and the host
	Frozen   Role = "frozen"   // the host and ops; it is saved with the weights
	Buffer   Role = "buffer"   // the host
	Constant Role = "constant" // nobody
)

// Variable is a value that stays on the device between runs.
type Variable struct {
	Value ID
	Role  Role
	Init  Initializer
	// Group says which replicas share one value.
	Group Grouping `json:",omitzero"`
}

// Distribution names a way to draw a variable's first value.
type Distribution string

// The distributions.
const (
	Filled  Distribution = "filled"  // A everywhere
	Normal  Distribution = "normal"  // mean 0, deviation A
	Uniform Distribution = "uniform" // from A to B
	Listed  Distribution = "listed"  // Bits
	Loaded  Distribution = "loaded"  // Values, or zeros in a program that was read from a file
)

// Initializer describes a variable's first value.
type Initializer struct {
	Distribution Distribution
	A, B         float32   `json:",omitempty"`
	Bits         []uint32  `json:",omitempty"` // float32 or int32 patterns; JSON has no infinity
	Values       []float32 `json:"-"`
}

// Accumulator sums the gradient of one use of a weight over micro batches.
// The one marked First is the weight's place in the optimizer's gradient buffer.
type Accumulator struct {
	Value    ID
	Variable int
	First    bool `json:",omitempty"`
}

// Output is a value that goes back to the host.
type Output struct {
	Name  string
	Value ID
	// Gradient asks for the gradient of the loss with respect to Value.
	Gradient bool `json:",omitempty"`
}

// Grouping cuts the replicas into groups of equal size. The zero value is one group of all.
type Grouping struct {
	Size int `json:",omitempty"`
	// Orthogonal groups take every so many replicas, where others take consecutive ones.
	Orthogonal bool `json:",omitempty"`
}

// Count is the number of groups that the replicas form.
func (g Grouping) Count(replicas int) int {
	if g.Size == 0 {
		return 1
	}
	return replicas / g.Size
}

// Of gives the group of a replica, and its rank in that group.
func (g Grouping) Of(replica, replicas int) (group, rank int) {
	count := g.Count(replicas)
	if g.Orthogonal {
		return replica % count, replica / count
	}
	return replica / (replicas / count), replica % (replicas / count)
}

// Training reports whether the graph has a loss to minimise.
func (g *Graph) Training() bool { return g.Loss != None }

// NewValue adds a value, keyed by its own index.
func (g *Graph) NewValue(name string, t Type) ID {
	g.Values = append(g.Values, Value{Type: t, Name: name, Key: len(g.Values)})
	return ID(len(g.Values) - 1)
}

// Emit appends op with new outputs of the given types, and returns them.
func (g *Graph) Emit(op Op, types ...Type) []ID {
	op.Out = make([]ID, len(types))
	for i, t := range types {
		name := op.Name
		if i > 0 {
			name = fmt.Sprintf("%s:%d", name, i)
		}
		op.Out[i] = g.NewValue(name, t)
	}
	g.Ops = append(g.Ops, op)
	return op.Out
}

// Clone returns a copy that passes may rewrite. Shapes, attributes and initial values are
// shared, since no pass changes them in place.
func (g *Graph) Clone() *Graph {
	c := *g
	c.Values, c.Ops, c.Outputs = slices.Clone(g.Values), slices.Clone(g.Ops), slices.Clone(g.Outputs)
	for i := range c.Ops {
		c.Ops[i].In, c.Ops[i].Out = slices.Clone(c.Ops[i].In), slices.Clone(c.Ops[i].Out)
	}
	return &c
}

// Producers gives, for each value, the index of the op that writes it, or -1.
func (g *Graph) Producers() []int {
	producers := slices.Repeat([]int{-1}, len(g.Values))
	for i := range g.Ops {
		for _, v := range g.Ops[i].Out {
			producers[v] = i
		}
	}
	return producers
}

// Uses gives, for each value, how many operands read it.
func (g *Graph) Uses() []int {
	uses := make([]int, len(g.Values))
	for i := range g.Ops {
		for _, v := range g.Ops[i].In {
			uses[v]++
		}
	}
	return uses
}

// Matches reports whether a word of the user's is op's kind, its name or its layer's.
func (g *Graph) Matches(op *Op, word string) bool {
	return word == string(op.Kind) || word == op.Name || len(g.Layers) > 0 && word == g.Layers[op.Layer]
}

// Weights lists the indexes in Variables of the trained ones. The optimizer numbers them in this order.
func (g *Graph) Weights() []int { return g.withRole(Weight) }

// Saved lists the indexes in Variables of the trained and the frozen ones.
func (g *Graph) Saved() []int { return g.withRole(Weight, Frozen) }

func (g *Graph) withRole(roles ...Role) (indexes []int) {
	for i, v := range g.Variables {
		if slices.Contains(roles, v.Role) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
