package models

import (
	"fmt"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
)

// MLP maps x, of shape [batch, features], to [batch, outputs] through m's hidden layers.
func MLP(m config.Model, x replica.Tensor, outputs int) replica.Tensor {
	linear := func(i, width int) replica.Tensor {
		name := fmt.Sprint("layers.", i)
		x.Graph().Layer(name)
		return x.Linear(name, width)
	}
	for i, width := range m.Hidden {
		x = linear(i, width).ReLU().Dropout(float32(m.Dropout))
	}
	return linear(len(m.Hidden), outputs)
}
