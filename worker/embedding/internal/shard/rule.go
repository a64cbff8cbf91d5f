package shard

import (
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// Parts names the parts of a row under an optimizer, each Dim values long.
func Parts(t optimizer.Type) []string {
	switch t {
	case optimizer.LazyAdam:
		return []string{"weight", "exp_avg", "exp_avg_sq"}
	case optimizer.Adagrad:
		return []string{"weight", "sum"}
	}
	return []string{"weight"}
}

// Rule is one step's update of a table's rows.
type Rule struct {
	kind optimizer.Type
	sgd  kernel.SGD
	adam kernel.Adam
	rms  kernel.RMSProp
}

// NewRule returns the update of step t, counted from 1. It multiplies the
// learning rate by schedule, and gradients by scale.
func NewRule(kind optimizer.Type, v optimizer.Values, t int, schedule float64, scale float32) Rule {
	rate, decay, eps := *v.LR*schedule, float32(*v.WeightDecay), float32(*v.Eps)
	r := Rule{kind: kind}
	switch kind {
	case optimizer.LazyAdam:
		b1, b2 := v.Betas[0], v.Betas[1]
		rate *= math.Sqrt(1-math.Pow(b2, float64(t))) / (1 - math.Pow(b1, float64(t)))
		r.adam = kernel.Adam{
			GradScale: scale, Rate: float32(rate), RootScale: 1, Eps: eps,
			Beta1: float32(b1), Gain1: float32(1 - b1), Beta2: float32(b2), Gain2: float32(1 - b2),
		}
	case optimizer.Adagrad:
		r.rms = kernel.RMSProp{GradScale: scale, L2: decay, Alpha: 1, Gain: 1, InnerRate: 1, Eps: eps, Rate: float32(rate)}
	default:
		r.sgd = kernel.SGD{GradScale: scale, L2: decay, GradRate: float32(rate)}
	}
	return r
}

// Apply updates a row from the gradient of its weights.
func (r *Rule) Apply(k kernel.Set, row, gradient []float32) {
	switch dim := len(gradient); r.kind {
	case optimizer.LazyAdam:
		k.Adam(row[:dim], gradient, row[dim:2*dim], row[2*dim:], r.adam)
	case optimizer.Adagrad:
		k.RMSProp(row[:dim], gradient, row[dim:], nil, nil, r.rms)
	default:
		k.SGD(row, gradient, nil, r.sgd)
	}
}
