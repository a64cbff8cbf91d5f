package optimizer

import (
	"cmp"
	"slices"
)

// Values are the numbers that a parameter group may override. A nil field takes
// the value of the level above it, and in the end the rule's default.
type Values struct {
	// LR is the learning rate. Default 0.001; 0.01 for rmsprop and adagrad.
	LR *float64 `yaml:"lr,omitempty"`
	// WeightDecay is an L2 penalty, or for adamw and lamb a decoupled decay.
	// Default 0; 0.01 for adamw and lamb.
	WeightDecay *float64 `yaml:"weight_decay,omitempty"`
	// Momentum is the share of the velocity that a step keeps (sgd, rmsprop). Default 0.
	Momentum *float64 `yaml:"momentum,omitempty"`
	// Dampening is the share of the gradient that stays out of the velocity (sgd). Default 0.
	Dampening *float64 `yaml:"dampening,omitempty"`
	// Betas are the decay rates of Adam's two moments. Default 0.9 and 0.999.
	Betas []float64 `yaml:"betas,omitempty,flow"`
	// Eps is added to the divisor. Default 1e-8; 1e-10 for adagrad.
	Eps *float64 `yaml:"eps,omitempty"`
	// Alpha is the decay rate of the mean square (rmsprop). Default 0.99.
	Alpha *float64 `yaml:"alpha,omitempty"`
	// MaxWeightNorm caps the weights' norm in the trust ratio (lamb). Default 65500.
	MaxWeightNorm *float64 `yaml:"max_weight_norm,omitempty"`
}

// number is one of the single numbers of a Values, with its key.
type number struct {
	key   string
	value **float64
}

func (v *Values) numbers() []number {
	return []number{
		{"lr", &v.LR}, {"weight_decay", &v.WeightDecay}, {"momentum", &v.Momentum}, {"dampening", &v.Dampening},
		{"eps", &v.Eps}, {"alpha", &v.Alpha}, {"max_weight_norm", &v.MaxWeightNorm},
	}
}

// or fills v's nil fields from fallback.
func (v Values) or(fallback Values) Values {
	others := fallback.numbers()
	for i, n := range v.numbers() {
		*n.value = cmp.Or(*n.value, *others[i].value)
	}
	if v.Betas == nil {
		v.Betas = fallback.Betas
	}
	return v
}

func (v Values) clone() Values {
	for _, n := range v.numbers() {
		if *n.value != nil {
			*n.value = new(**n.value)
		}
	}
	v.Betas = slices.Clone(v.Betas)
	return v
}

// defaults returns a rule's values with no field nil.
func defaults(t Type) Values {
	v := Values{Betas: []float64{0, 0}}
	for _, n := range v.numbers() {
		*n.value = new(0.0)
	}
	*v.LR = 0.001
	switch t {
	case Adam, AdamW, LAMB, LazyAdam:
		v.Betas, *v.Eps = []float64{0.9, 0.999}, 1e-8
	case RMSProp:
		*v.LR, *v.Alpha, *v.Eps = 0.01, 0.99, 1e-8
	case Adagrad:
		*v.LR, *v.Eps = 0.01, 1e-10
	}
	if t == AdamW || t == LAMB {
		*v.WeightDecay = 0.01
	}
	if t == LAMB {
		*v.MaxWeightNorm = 65500
	}
	return v
}
