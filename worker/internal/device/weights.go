package device

import (
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
)

// Elements returns the number in a tensor of the given shape.
func Elements(shape []int) int {
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	return n
}

// Parameters counts the elements of the weights that are trained.
func (d Device) Parameters() (n int) {
	for _, w := range d.LocalWeights(0) {
		if !w.Frozen {
			n += Elements(w.Shape)
		}
	}
	return n
}

// Size counts those of the frozen ones too.
func (d Device) Size() (n int) {
	for _, w := range d.LocalWeights(0) {
		n += Elements(w.Shape)
	}
	return n
}

// EmptyWeights returns room for all the weights, both end to end and by name.
func (d Device) EmptyWeights() (flat []float32, weights []replica.Weight) {
	flat, weights = make([]float32, d.Size()), d.LocalWeights(0)
	rest := flat
	for i, w := range weights {
		weights[i].Float32, rest = rest[:Elements(w.Shape)], rest[Elements(w.Shape):]
	}
	return flat, weights
}

// SetWeights gives every replica the same weights.
func (d Device) SetWeights(weights []replica.Weight) error {
	arrays := replica.Arrays{}
	for _, w := range weights {
		arrays[w.Name] = w.Array
	}
	return d.Executable.SetWeights(arrays)
}

// DescribeWeights returns the names and shapes of weights.
func DescribeWeights(weights []replica.Weight) []checkpoint.Tensor {
	tensors := make([]checkpoint.Tensor, len(weights))
	for i, w := range weights {
		tensors[i] = checkpoint.Tensor{Name: w.Name, Shape: w.Shape}
	}
	return tensors
}

// CompareTensors describes how stored tensors differ from a model's, or returns "".
func CompareTensors(stored, model []checkpoint.Tensor) string {
	shapes := map[string][]int{}
	for _, s := range stored {
		shapes[s.Name] = s.Shape
	}
	var differences []string
	for _, m := range model {
		if shape, ok := shapes[m.Name]; !ok {
			differences = append(differences, m.Name+" is missing")
		} else if !slices.Equal(shape, m.Shape) {
			differences = append(differences, fmt.Sprintf("%s has shape %v, and the model needs %v", m.Name, shape, m.Shape))
		}
		delete(shapes, m.Name)
	}
	for _, s := range stored {
		if _, extra := shapes[s.Name]; extra {
			differences = append(differences, s.Name+" is not in the model")
		}
	}
	const shown = 4
	if n := len(differences); n > shown {
		differences = append(differences[:shown], fmt.Sprintf("and %d more", n-shown))
	}
	return strings.Join(differences, "; ")
}

// ReadWeights fills weights from a file's entries, which must be the same tensors, in any floating-point type.
// A module's state_dict may have more: tied weights under any of their names, and what the device does not hold.
func (d Device) ReadWeights(path string, f *safetensors.File, entries []safetensors.Entry, weights []replica.Weight) error {
	var stored []checkpoint.Tensor
	storedAs := map[string]string{}
	for _, entry := range entries {
		name, known := entry.Name, false
		if d.module != nil {
			name, known = d.module.WeightName(name)
		}
		if known && (storedAs[name] != "" || !slices.ContainsFunc(weights, func(w replica.Weight) bool { return w.Name == name })) {
			continue
		}
		stored, storedAs[name] = append(stored, checkpoint.Tensor{Name: name, Shape: entry.Shape}), entry.Name
	}
	if difference := CompareTensors(stored, DescribeWeights(weights)); difference != "" {
		return fault.Inputf("%s does not fit the model: %s", path, difference)
	}
	for _, w := range weights {
		tensor, err := f.Read(storedAs[w.Name])
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		values, err := tensor.Float32s()
		if err != nil {
			return fault.Inputf("%s: %w", path, err)
		}
		if !kernel.Best().Finite(values) {
			return fault.Inputf("%s: %s holds a NaN or an infinity", path, w.Name)
		}
		copy(w.Float32, values)
	}
	return nil
}
