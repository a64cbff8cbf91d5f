package replica

import (
	"context"
	"maps"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Weight is a trained or a frozen tensor.
type Weight struct {
	Name string
	// DType is the type on the device. The array holds the same numbers as float32.
	DType DType
	// Groups is the number of values that the replicas hold: 1, unless it is a per-replica weight.
	Groups int
	Frozen bool
	Array
}

// Weights copies out the first local replica's weights, in the order of their declaration.
// Before the first Attach and after Close, the arrays have only their shapes.
func (e *Executable) Weights() []Weight {
	weights := e.LocalWeights(0)
	for n, i := range e.img.Program.Saved() {
		values := weights[n].Float32
		if e.saved != nil {
			values = e.saved[0].variables[i]
		}
		weights[n].Float32 = slices.Clone(values)
	}
	return weights
}

// LocalWeights is [Executable.Weights] without the copy, for the replica at an index of the device's Groups.
// The arrays are the device's memory, which other replicas may share. Only read them, and only until the next
// Run or SetWeights. Detach and Close unmap the memory: to touch an array afterwards crashes the process.
func (e *Executable) LocalWeights(local int) []Weight {
	p := e.img.Program
	var weights []Weight
	for _, i := range p.Saved() {
		v := p.Values[p.Variables[i].Value]
		w := Weight{Name: v.Name, DType: DType(v.DType), Groups: e.groups(i), Frozen: p.Variables[i].Role == ir.Frozen, Array: Array{Shape: slices.Clone(v.Shape)}}
		if e.IsAttached() {
			w.Float32 = e.machines[local].Variable(i)
		}
		weights = append(weights, w)
	}
	return weights
}

// SetWeights copies the given weights to every local replica, rounded to their types.
// A per-replica weight takes one value for all, or one for each group. After an error, none is changed.
func (e *Executable) SetWeights(weights Arrays) error { return e.setVariables(ir.Weight, weights) }

// SetBuffer copies a value into a [Graph.Buffer] on every local replica.
func (e *Executable) SetBuffer(name string, a Array) error {
	return e.setVariables(ir.Buffer, Arrays{name: a})
}

func (e *Executable) setVariables(role ir.Role, arrays Arrays) error {
	if err := e.needAttached(); err != nil {
		return err
	}
	checked := map[int][]float32{}
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		i, err := e.findVariable(role, name)
		if err != nil {
			return err
		}
		v := &e.img.Program.Values[e.img.Program.Variables[i].Value]
		if checked[i], err = arrays[name].data(v); err != nil {
			return err
		}
		if n := len(checked[i]); n != v.Shape.Len() && n != e.groups(i)*v.Shape.Len() {
			return misuse("", "%s is %v, and its array has %d elements", name, v.Type, n)
		}
	}
	for i, data := range checked {
		for _, m := range e.machines {
			m.SetVariable(i, data[m.GroupOf(i)*len(m.Variable(i))%len(data):])
		}
	}
	return nil
}

// WeightByReplica returns every replica's value of a weight, as [replicas, shape...].
// Every replica of the job must call it.
func (e *Executable) WeightByReplica(ctx context.Context, name string) (Array, error) {
	if err := e.needAttached(); err != nil {
		return Array{}, err
	}
	i, err := e.findVariable(ir.Weight, name)
	if err != nil {
		return Array{}, err
	}
	p := e.img.Program
	all := Array{Shape: append([]int{e.img.Options.replicas()}, p.Values[p.Variables[i].Value].Shape...)}
	err = e.eachReplica(ctx, func(ctx context.Context, local int) error {
		m := e.machines[local]
		own, data := m.Variable(i), make([]float32, ir.Shape(all.Shape).Len())
		copy(data[m.Group().Rank()*len(own):], own)
		if local == 0 {
			all.Float32 = data
		}
		return collective.AllGather(ctx, m.Group(), data, nil)
	})
	return all, err
}

// WeightByGroup is like [Executable.WeightByReplica] with one value for each group, as [groups, shape...].
func (e *Executable) WeightByGroup(ctx context.Context, name string) (Array, error) {
	all, err := e.WeightByReplica(ctx, name)
	if err != nil {
		return Array{}, err
	}
	i, _ := e.findVariable(ir.Weight, name)
	replicas := all.Shape[0]
	n := len(all.Float32) / replicas
	all.Shape[0] = e.groups(i)
	groups := make([]float32, e.groups(i)*n)
	for r := range replicas {
		group, _ := e.img.Program.Variables[i].Group.Of(r, replicas)
		copy(groups[group*n:][:n], all.Float32[r*n:])
	}
	return Array{Shape: all.Shape, Float32: groups}, nil
}

func (e *Executable) groups(variable int) int {
	return e.img.Program.Variables[variable].Group.Count(e.img.Options.replicas())
}

func (e *Executable) findVariable(role ir.Role, name string) (int, error) {
	p := e.img.Program
	var valid []string
	for i, v := range p.Variables {
		if v.Role != role && (role != ir.Weight || v.Role != ir.Frozen) {
			continue
		}
		if p.Values[v.Value].Name == name {
			return i, nil
		}
		valid = append(valid, p.Values[v.Value].Name)
	}
	return 0, misuse("", "the graph has no %s %q%s", role, name, suggest.Hint(name, valid))
}
