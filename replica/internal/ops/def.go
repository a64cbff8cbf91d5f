package ops

import (
	"fmt"
	"maps"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Def defines an operator. Only Kernel is required.
type Def struct {
	// Shape checks a use of the operator and gives the types of its results.
	// Operators that only the compiler emits have none.
	Shape func(s *Signature) error
	// Kernel does all that it can ahead of time, and returns the rest.
	Kernel func(x *Exec) Kernel
	// Gradient emits the gradients of the operands, given that of the first result.
	// It may emit one that nothing wants: pruning takes it out.
	Gradient func(b *Backward, dy ir.ID)
	// Cost estimates one run. The default reads and writes each element once.
	Cost func(o Op) Cost
	// Inference rewrites the op for a graph that does not train.
	Inference func(op *ir.Op)
	// Wide lists the operands that are computed in float32 at any precision, such as masks with infinities.
	Wide []int

	// InPlace lists the operands that the first result may overwrite, and
	// InPlaceAll those that it may overwrite only with patterns: all.
	InPlace, InPlaceAll []int
	Traits              Trait
}

// A Trait is a fact about an operator that some pass acts on.
type Trait uint

// The traits.
const (
	View       Trait = 1 << iota // the result is the operand's memory under another shape
	Moves                        // the result's elements are copies, so they need no rounding and raise no trap
	AnyType                      // operands may be integers; without it, the shape rule sees only floats
	Effects                      // it may be neither dropped nor repeated
	Random                       // it draws numbers that the op's Index selects
	Detached                     // its result has no gradient, and that is no error
	Loss                         // it is computed in float32 at any precision, as is all that follows
	Statistics                   // results after the first stay float32 at any precision
	Mixed                        // mixed precision runs it in float16
	Divides                      // a zero in its last operand is a division by zero
	Heavy                        // its code is large, and worth outlining alone
)

// defs is written only while the package initialises.
var defs = map[ir.Kind]*Def{}

func define(kind ir.Kind, d Def) {
	if defs[kind] != nil {
		panic("ops: two operators are named " + kind)
	}
	defs[kind] = &d
}

// Of returns an operator's definition. For a kind that this release lacks, it is empty.
func Of(kind ir.Kind) *Def {
	if d, ok := defs[kind]; ok {
		return d
	}
	return &Def{}
}

// Is reports whether an operator has any of the given traits.
func Is(kind ir.Kind, traits Trait) bool { return Of(kind).Traits&traits != 0 }

// UserKinds lists the operators that compute something in a user's graph.
func UserKinds() []ir.Kind {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(defs)), func(k ir.Kind) bool { return defs[k].Shape == nil || Is(k, View) })
}

// Op is an op together with the graph that has its operands' types.
type Op struct {
	*ir.Op
	Graph *ir.Graph
}

func (o Op) in(i int) ir.Type { return o.Graph.Values[o.In[i]].Type }

func (o Op) out(i int) ir.Type { return o.Graph.Values[o.Out[i]].Type }

// Signature is a use of an operator that is yet to be checked.
type Signature struct {
	Op
	// Results starts with what the caller asks for, such as a cast's type or a reshape's extents.
	Results []ir.Type
}

// ResultTypes applies op's shape rule. asked is for operators whose operands do not decide their results.
func ResultTypes(g *ir.Graph, op *ir.Op, asked ...ir.Type) ([]ir.Type, error) {
	s := &Signature{Op{op, g}, asked}
	if !Is(op.Kind, AnyType) {
		if err := s.needFloats(len(op.In)); err != nil {
			return nil, err
		}
	}
	err := Of(op.Kind).Shape(s)
	return s.Results, err
}

// needFloats refuses integers among the first n operands.
func (s *Signature) needFloats(n int) error {
	for _, v := range s.In[:n] {
		if value := s.Graph.Values[v]; !value.DType.Float() {
			return fmt.Errorf("%s: %s %v is not floating point; Cast it first", s.Kind, value.Name, value.Type)
		}
	}
	return nil
}

func (s *Signature) returns(results ...ir.Type) error {
	s.Results = results
	return nil
}

// shaped is the first operand's type with another shape.
func (s *Signature) shaped(shape ...int) ir.Type { return ir.Type{DType: s.in(0).DType, Shape: shape} }

// promoted has the first two operands' common type, or else float32. A single constant adapts to the other.
func (s *Signature) promoted(shape ...int) ir.Type {
	constant := func(i int) bool {
		return len(s.in(i).Shape) == 0 && slices.ContainsFunc(s.Graph.Variables, func(v ir.Variable) bool {
			return v.Value == s.In[i] && v.Role == ir.Constant
		})
	}
	switch {
	case s.in(0).DType == s.in(1).DType, constant(1):
		return s.shaped(shape...)
	case constant(0):
		return ir.Type{DType: s.in(1).DType, Shape: shape}
	}
	return float32s(shape...)
}

func float32s(shape ...int) ir.Type { return ir.Type{DType: ir.Float32, Shape: shape} }

// The shape rules that need no check.

func sameType(s *Signature) error { return s.returns(s.in(0)) }

func asAsked(*Signature) error { return nil }
