package optimizer

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// IsVariable reports whether a key may change between calls.
func (c Config) IsVariable(key string) bool {
	return key == "lr" || slices.Contains(c.Variable, key)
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

// Constants returns the part of c that is compiled in: c with its defaults
// written out, and its variable values and schedule cleared. One executable
// serves all configs with equal constants.
func (c Config) Constants() Config {
	base := c.or(defaults(c.Type))
	c.Values = c.constantValues(base)
	c.Groups = slices.Clone(c.Groups)
	for i, g := range c.Groups {
		c.Groups[i].Values = c.constantValues(g.or(base))
	}
	c.Schedule = Schedule{}
	c.Variable = slices.Compact(slices.Sorted(slices.Values(c.Variable)))
	c.VelocityScaling, c.LossScaling = cmp.Or(c.VelocityScaling, 1), cmp.Or(c.LossScaling, 1)
	c.BiasCorrection = cmp.Or(c.BiasCorrection, new(true))
	for _, s := range []*Storage{&c.AccumulatorType, &c.VelocityType, &c.FirstMomentType, &c.SecondMomentType} {
		*s = cmp.Or(*s, Float32)
	}
	if c.IsVariable("max_grad_norm") {
		c.MaxGradNorm = 0
	}
	if c.IsVariable("loss_scaling") && c.LossScaling != AutoLossScaling {
		c.LossScaling = 0
	}
	return c
}

func (c Config) constantValues(v Values) Values {
	for _, n := range v.numbers() {
		if c.IsVariable(n.key) {
			*n.value = nil
		}
	}
	if c.IsVariable("betas") {
		v.Betas = nil
	}
	return v
}

// CheckChange returns a [*KeyError] if next is not valid, or differs from c in a constant.
func (c Config) CheckChange(next Config) error {
	if err := next.Validate(); err != nil {
		return err
	}
	if !slices.Equal(c.Constants().Variable, next.Constants().Variable) {
		return keyErrorf("variable", "is compiled in and cannot change; compile again")
	}
	if key := firstDifference(reflect.ValueOf(c.Constants()), reflect.ValueOf(next.Constants())); key != "" {
		return keyErrorf(key, "is a constant, which is compiled in and cannot change; compile again, with it listed under variable if it is a number")
	}
	return nil
}

// firstDifference returns the key of the first field in which two structs differ, or "".
func firstDifference(a, b reflect.Value) string {
	for i := range a.NumField() {
		if reflect.DeepEqual(a.Field(i).Interface(), b.Field(i).Interface()) {
			continue
		}
		field := a.Type().Field(i)
		if field.Anonymous {
			return firstDifference(a.Field(i), b.Field(i))
		}
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		return key
	}
	return ""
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
