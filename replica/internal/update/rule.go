package update

import (
	"cmp"
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// rule is one tensor's update in one step, as the coefficients of a kernel.
type rule struct {
	values optimizer.Values

	sgd  kernel.SGD
	adam kernel.Adam
	rms  kernel.RMSProp
	// rate is the scheduled learning rate, which LAMB then multiplies by its trust ratio.
	rate float64
}

// prepare computes the coefficients of update number t, counted from 1.
// gradScale turns the reduced gradient into that of the mean loss.
func (r *rule) prepare(o *optimizer.Config, t int, schedule, gradScale float64) {
	r.rate = *r.values.LR * schedule
	switch o.Type {
	case optimizer.SGD:
		r.prepareSGD(o, t, float32(gradScale))
	case optimizer.RMSProp, optimizer.Adagrad:
		r.prepareRMSProp(o, float32(gradScale))
	default:
		r.prepareAdam(o, t, float32(gradScale))
	}
}

// gain is the share of the gradient that enters SGD's velocity in update t.
func (r *rule) gain(t int) float64 {
	if t == 1 || *r.values.Momentum == 0 {
		return 1
	}
	return 1 - *r.values.Dampening
}

func (r *rule) prepareSGD(o *optimizer.Config, t int, gradScale float32) {
	momentum, stored := *r.values.Momentum, cmp.Or(o.VelocityScaling, 1)
	r.sgd = kernel.SGD{
		GradScale: gradScale, L2: float32(*r.values.WeightDecay),
		Momentum: float32(momentum), Gain: float32(r.gain(t) * stored),
	}
	switch {
	case o.Nesterov || momentum == 0:
		r.sgd.GradRate, r.sgd.VelocityRate = float32(r.rate), float32(r.rate*momentum/stored)
	default:
		r.sgd.VelocityRate = float32(r.rate / stored)
	}
	if o.CombinedAccumulator {
		r.sgd.Momentum = 0 // Begin has folded the old velocity into the gradient.
	}
}

func (r *rule) prepareAdam(o *optimizer.Config, t int, gradScale float32) {
	beta1, beta2, decay := r.values.Betas[0], r.values.Betas[1], *r.values.WeightDecay
	c1, c2 := 1.0, 1.0
	if o.BiasCorrection == nil || *o.BiasCorrection {
		c1, c2 = 1-math.Pow(beta1, float64(t)), 1-math.Pow(beta2, float64(t))
	}
	r.adam = kernel.Adam{
		GradScale: gradScale,
		Beta1:     float32(beta1), Gain1: float32(1 - beta1),
		Beta2: float32(beta2), Gain2: float32(1 - beta2),
		Rate: float32(r.rate / c1), RootScale: float32(1 / math.Sqrt(c2)), Eps: float32(*r.values.Eps),
	}
	switch o.Type {
	case optimizer.Adam:
		r.adam.L2 = float32(decay)
	case optimizer.AdamW:
		r.adam.Decay = float32(r.rate * decay)
	default:
		r.adam.Rate, r.adam.Decay = float32(1/c1), float32(decay)
	}
}

func (r *rule) prepareRMSProp(o *optimizer.Config, gradScale float32) {
	v := &r.values
	r.rms = kernel.RMSProp{
		GradScale: gradScale, L2: float32(*v.WeightDecay),
		Alpha: float32(*v.Alpha), Gain: float32(1 - *v.Alpha), Momentum: float32(*v.Momentum),
		InnerRate: 1, Eps: float32(*v.Eps), Rate: float32(r.rate),
	}
	switch {
	case o.Type == optimizer.Adagrad:
		r.rms.Alpha, r.rms.Gain = 1, 1
	case o.TFVariant:
		r.rms.InnerRate, r.rms.InnerEps, r.rms.Eps, r.rms.Rate = r.rms.Rate, r.rms.Eps, 0, 1
	}
}

// run updates the state and the weights w from the gradient g. LAMB leaves w
// alone, and replaces g with its direction.
func (r *rule) run(k kernel.Set, t optimizer.Type, w, g []float32, state *[slotCount][]float32) {
	switch t {
	case optimizer.SGD:
		k.SGD(w, g, state[velocity], r.sgd)
	case optimizer.RMSProp, optimizer.Adagrad:
		k.RMSProp(w, g, state[secondMoment], state[firstMoment], state[velocity], r.rms)
	case optimizer.LAMB:
		k.AdamDirection(g, w, g, state[firstMoment], state[secondMoment], r.adam)
	default:
		k.Adam(w, g, state[firstMoment], state[secondMoment], r.adam)
	}
}

// trust applies LAMB's trust ratio to the rate, given the norms of the weights and the direction.
func (r *rule) trust(weights, direction float64) {
	if weights = min(weights, *r.values.MaxWeightNorm); weights != 0 && direction != 0 {
		r.rate *= weights / direction
	}
}
