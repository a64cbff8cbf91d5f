package optimizer

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/suggest"
)

// KeyError is a fault in one key of a [Config].
type KeyError struct {
	// Key is dotted, as in "schedule.gamma" or "groups.0.lr".
	Key string
	// Problem continues the sentence that Key begins.
	Problem string
}

func (e *KeyError) Error() string { return e.Key + " " + e.Problem }

func keyErrorf(key, format string, args ...any) error {
	return &KeyError{Key: key, Problem: fmt.Sprintf(format, args...)}
}

// keysOf returns the keys that a rule reads, besides those that every rule does.
func keysOf(t Type) []string {
	adam := []string{"lr", "betas", "eps", "weight_decay", "first_moment_type", "second_moment_type"}
	switch t {
	case SGD:
		return []string{"lr", "momentum", "dampening", "nesterov", "weight_decay", "combined_accumulator", "velocity_scaling", "velocity_type"}
	case Adam:
		return adam
	case AdamW:
		return append(adam, "bias_correction")
	case LAMB:
		return append(adam, "bias_correction", "max_weight_norm")
	case RMSProp:
		return []string{"lr", "alpha", "eps", "momentum", "centered", "weight_decay", "tf_variant", "velocity_type", "first_moment_type", "second_moment_type"}
	case Adagrad:
		return []string{"lr", "eps", "weight_decay", "second_moment_type"}
	}
	return []string{"lr", "betas", "eps"}
}

// Validate returns a [*KeyError] for the first key that is out of range, that
// the rule does not read, or that conflicts with another.
func (c Config) Validate() error {
	err := cmp.Or(oneOf("type", c.Type, SGD, Adam, AdamW, LAMB, RMSProp, Adagrad, LazyAdam), c.validateValues("", c.Values))
	for i, g := range c.Groups {
		prefix := fmt.Sprintf("groups.%d.", i)
		if _, malformed := path.Match(g.Match, ""); malformed != nil || g.Match == "" {
			err = cmp.Or(err, keyErrorf(prefix+"match", "is %q, but must be a pattern such as \"*.bias\"", g.Match))
		}
		err = cmp.Or(err, c.validateValues(prefix, g.Values))
	}
	return cmp.Or(err, c.validateOptions(), c.validateStateExists(), c.validateSGD(), c.validateVariable(), c.Schedule.validate())
}

func (c Config) validateValues(prefix string, v Values) (err error) {
	for _, n := range v.numbers() {
		if *n.value != nil {
			err = cmp.Or(err, c.reads(prefix, n.key, true), inRange(prefix, n.key, **n.value))
		}
	}
	if err = cmp.Or(err, c.reads(prefix, "betas", v.Betas != nil)); err != nil || v.Betas == nil {
		return err
	}
	if len(v.Betas) != 2 || !isDecayRate(v.Betas[0]) || !isDecayRate(v.Betas[1]) {
		return keyErrorf(prefix+"betas", "is %v, but must be two numbers, each at least 0 and below 1", v.Betas)
	}
	return nil
}

func (c Config) validateOptions() error {
	storage := func(key string, s Storage) error { return oneOf(key, cmp.Or(s, Float32), Float32, Float16) }
	err := cmp.Or(
		c.reads("", "nesterov", c.Nesterov), c.reads("", "combined_accumulator", c.CombinedAccumulator),
		c.reads("", "velocity_scaling", c.VelocityScaling != 0), c.reads("", "bias_correction", c.BiasCorrection != nil),
		c.reads("", "centered", c.Centered), c.reads("", "tf_variant", c.TFVariant), c.reads("", "velocity_type", c.VelocityType != ""),
		c.reads("", "first_moment_type", c.FirstMomentType != ""), c.reads("", "second_moment_type", c.SecondMomentType != ""),
		storage("accumulator_type", c.AccumulatorType), storage("velocity_type", c.VelocityType),
		storage("first_moment_type", c.FirstMomentType), storage("second_moment_type", c.SecondMomentType),
	)
	if c.LossScaling != AutoLossScaling {
		err = cmp.Or(err, inRange("", "loss_scaling", float64(c.LossScaling)))
	}
	return cmp.Or(err, inRange("", "velocity_scaling", c.VelocityScaling), inRange("", "max_grad_norm", c.MaxGradNorm))
}

// validateStateExists refuses options for a tensor that the rule would not keep.
func (c Config) validateStateExists() error {
	const needsMomentum = "needs a momentum, as there is no velocity without one"
	moves := func(g Group) bool { return g.Momentum != nil && *g.Momentum != 0 }
	hasVelocity := moves(Group{Values: c.Values}) || slices.ContainsFunc(c.Groups, moves) || slices.Contains(c.Variable, "momentum") || c.CombinedAccumulator
	switch {
	case !hasVelocity && c.VelocityType == Float16:
		return keyErrorf("velocity_type", needsMomentum)
	case !hasVelocity && c.VelocityScaling != 0 && c.VelocityScaling != 1:
		return keyErrorf("velocity_scaling", needsMomentum)
	case !hasVelocity && c.Dampening != nil && *c.Dampening != 0:
		return keyErrorf("dampening", needsMomentum)
	case c.Type == RMSProp && !c.Centered && c.FirstMomentType == Float16:
		return keyErrorf("first_moment_type", "needs centered, as rmsprop keeps no first moment without it")
	}
	return nil
}

func (c Config) validateSGD() error {
	if c.Nesterov {
		v := c.or(defaults(c.Type))
		if *v.Momentum == 0 || *v.Dampening != 0 {
			return keyErrorf("nesterov", "needs a momentum above 0 and no dampening")
		}
	}
	if !c.CombinedAccumulator {
		return nil
	}
	const because = "cannot be used with combined_accumulator, which never holds a step's gradient apart from the velocity"
	switch {
	case c.MaxGradNorm > 0 || slices.Contains(c.Variable, "max_grad_norm"):
		return keyErrorf("max_grad_norm", because)
	case c.Nesterov:
		return keyErrorf("nesterov", because)
	case c.LossScaling == AutoLossScaling:
		return keyErrorf("loss_scaling", "auto "+because)
	case c.AccumulatorType != "":
		return keyErrorf("accumulator_type", because+"; set velocity_type")
	}
	return nil
}

func (c Config) validateVariable() error {
	valid := []string{"max_grad_norm", "loss_scaling"}
	for _, key := range keysOf(c.Type) {
		if key == "betas" || slices.ContainsFunc(c.numbers(), func(n number) bool { return n.key == key }) {
			valid = append(valid, key)
		}
	}
	for _, key := range c.Variable {
		if err := oneOf("variable", key, valid...); err != nil {
			return err
		}
	}
	return nil
}

// reads returns an error for a key that is set, and that the rule does not read.
func (c Config) reads(prefix, key string, set bool) error {
	if keys := keysOf(c.Type); set && !slices.Contains(keys, key) {
		return keyErrorf(prefix+key, "does not apply to %s, which takes %s", c.Type, strings.Join(keys, ", "))
	}
	return nil
}

func isDecayRate(x float64) bool { return x >= 0 && x < 1 }

func inRange(prefix, key string, x float64) error {
	switch {
	case (key == "dampening" || key == "alpha") && !isDecayRate(x):
		return keyErrorf(prefix+key, "is %v, but must be at least 0 and below 1", x)
	case strings.HasSuffix(key, "_scaling") && x > 0 && 1/x > math.MaxFloat32:
		return keyErrorf(prefix+key, "is %v, which is too small for float32 to divide by", x)
	case !(x >= 0 && x <= math.MaxFloat32):
		return keyErrorf(prefix+key, "is %v, but must be finite and not negative", x)
	}
	return nil
}

func oneOf[S ~string](key string, got S, valid ...S) error {
	if err := suggest.OneOf(got, valid); err != nil {
		return keyErrorf(key, "%v", err)
	}
	return nil
}
