package optimizer

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Type names an update rule.
type Type string

// The update rules. LazyAdam is for embedding tables only.
const (
	SGD      Type = "sgd"
	Adam     Type = "adam"
	AdamW    Type = "adamw"
	LAMB     Type = "lamb"
	RMSProp  Type = "rmsprop"
	Adagrad  Type = "adagrad"
	LazyAdam Type = "lazy_adam"
)

// Storage is the number type in which a tensor of the optimizer is kept.
// The empty Storage is Float32.
type Storage string

// The types of accumulators and state.
const (
	Float32 Storage = "float32"
	Float16 Storage = "float16"
)

// Config describes an optimizer. Setting a field that its Type does not read is an error.
type Config struct {
	Type   Type `yaml:"type"`
	Values `yaml:",inline"`

	// Nesterov looks one step of momentum ahead (sgd).
	Nesterov bool `yaml:"nesterov,omitempty"`
	// CombinedAccumulator adds gradients straight into the velocity, which saves
	// a tensor (sgd). It rules out sharding, clipping, Nesterov and automatic loss scaling.
	CombinedAccumulator bool `yaml:"combined_accumulator,omitempty"`
	// VelocityScaling multiplies the stored velocity, to keep a float16 one in range (sgd). Default 1.
	VelocityScaling float64 `yaml:"velocity_scaling,omitempty"`
	// BiasCorrection makes up for the moments' start at zero (adamw, lamb). Default true.
	BiasCorrection *bool `yaml:"bias_correction,omitempty"`
	// Centered divides by the gradient's deviation instead of its root mean square (rmsprop).
	Centered bool `yaml:"centered,omitempty"`
	// TFVariant selects TensorFlow's form of the rule (rmsprop).
	TFVariant bool `yaml:"tf_variant,omitempty"`

	// MaxGradNorm clips the L2 norm of all gradients together. 0 does not clip.
	MaxGradNorm float64 `yaml:"max_grad_norm,omitempty"`
	// LossScaling multiplies the loss in the backward pass, and divides the gradients. Default 1.
	LossScaling LossScaling `yaml:"loss_scaling,omitempty" json:",omitzero"`

	// AccumulatorType is the type in which micro batches' gradients are summed.
	AccumulatorType Storage `yaml:"accumulator_type,omitempty"`
	// VelocityType is the type of the momentum buffer (sgd, rmsprop).
	VelocityType Storage `yaml:"velocity_type,omitempty"`
	// FirstMomentType is the type of the running mean of the gradient.
	FirstMomentType Storage `yaml:"first_moment_type,omitempty"`
	// SecondMomentType is the type of the running mean of the gradient's square.
	SecondMomentType Storage `yaml:"second_moment_type,omitempty"`

	// Groups override Values for some tensors. A tensor belongs to the first group that matches it.
	Groups []Group `yaml:"groups,omitempty"`
	// Schedule scales every learning rate, step by step.
	Schedule Schedule `yaml:"schedule,omitempty"`
	// Variable lists the keys that may change between calls without compiling
	// again: those of Values, max_grad_norm and loss_scaling. The learning rate
	// and its schedule always may. All else is constant.
	Variable []string `yaml:"variable,omitempty,flow"`
}

// Group is a parameter group: values for the tensors whose names match a pattern.
type Group struct {
	// Match is a pattern in the syntax of [path.Match], such as "*.bias".
	// Here * and ? also match a slash.
	Match  string `yaml:"match"`
	Values `yaml:",inline"`
}

func (g Group) matches(tensor string) bool {
	plain := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	ok, _ := path.Match(plain(g.Match), plain(tensor)) // Validate reports a malformed pattern.
	return ok
}

// ValuesFor returns the values that apply to a tensor: its group's, else the
// config's, else the rule's defaults. No field of the result is nil; those that
// the rule does not read are zero.
func (c Config) ValuesFor(tensor string) Values {
	values := c.or(defaults(c.Type))
	for _, g := range c.Groups {
		if g.matches(tensor) {
			return g.or(values)
		}
	}
	return values
}

// CheckGroups returns a [*KeyError] for a group that none of the named tensors belongs to.
func (c Config) CheckGroups(tensors []string) error {
	left := slices.Clone(tensors)
	for i, g := range c.Groups {
		before := len(left)
		if left = slices.DeleteFunc(left, g.matches); len(left) < before {
			continue
		}
		key := fmt.Sprintf("groups.%d.match", i)
		if slices.ContainsFunc(tensors, g.matches) {
			return keyErrorf(key, "is %q, but earlier groups take every tensor that it matches; put it before them", g.Match)
		}
		return keyErrorf(key, "is %q, which matches no tensor; they have names such as %s", g.Match, strings.Join(tensors[:min(4, len(tensors))], ", "))
	}
	return nil
}

// Clone returns a copy of c that shares no memory with it.
func (c Config) Clone() Config {
	c.Values = c.clone()
	c.Groups, c.Variable = slices.Clone(c.Groups), slices.Clone(c.Variable)
	for i, g := range c.Groups {
		c.Groups[i].Values = g.clone()
	}
	if c.BiasCorrection != nil {
		c.BiasCorrection = new(*c.BiasCorrection)
	}
	return c
}
