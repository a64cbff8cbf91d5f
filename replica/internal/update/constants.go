package update

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/replica/optimizer"
)

// Constants returns the part of c that is compiled in: c with its defaults
// written out, and its variable values and schedule cleared. One executable
// serves all configs with equal constants.
func Constants(c optimizer.Config) optimizer.Config {
	c = c.Clone()
	resolve := func(own optimizer.Values) optimizer.Values {
		return optimizer.Config{Type: c.Type, Values: c.Values, Groups: []optimizer.Group{{Match: "*", Values: own}}}.ValuesFor("")
	}
	clearVariables := func(section any) {
		for key, field := range keyed(section) {
			if (key == "lr" || slices.Contains(c.Variable, key)) && field.Interface() != optimizer.AutoLossScaling {
				field.SetZero()
			}
		}
	}
	for i := range c.Groups {
		c.Groups[i].Values = resolve(c.Groups[i].Values)
		clearVariables(&c.Groups[i])
	}
	c.Values, c.Schedule = resolve(c.Values), optimizer.Schedule{}
	c.Variable = slices.Compact(slices.Sorted(slices.Values(c.Variable)))
	c.VelocityScaling, c.LossScaling = cmp.Or(c.VelocityScaling, 1), cmp.Or(c.LossScaling, 1)
	c.BiasCorrection = cmp.Or(c.BiasCorrection, new(true))
	for _, s := range []*optimizer.Storage{&c.AccumulatorType, &c.VelocityType, &c.FirstMomentType, &c.SecondMomentType} {
		*s = cmp.Or(*s, optimizer.Float32)
	}
	clearVariables(&c)
	return c
}

// checkChange refuses a next that is not valid, or differs from old in a constant.
func checkChange(old, next optimizer.Config) error {
	if err := checkOptimizer(next); err != nil {
		return err
	}
	old, next = Constants(old), Constants(next)
	if !slices.Equal(old.Variable, next.Variable) {
		return errors.New("optimizer.variable is compiled in and cannot change; compile again")
	}
	before := maps.Collect(keyed(&old))
	for key, field := range keyed(&next) {
		if !reflect.DeepEqual(field.Interface(), before[key].Interface()) {
			return fmt.Errorf("optimizer.%s is a constant, which is compiled in and cannot change; compile again, with it listed under variable if it is a number", key)
		}
	}
	return nil
}

// keyed yields the fields of the struct that section points to, by their keys in a config.
func keyed(section any) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		v := reflect.ValueOf(section).Elem()
		for _, field := range reflect.VisibleFields(v.Type()) {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			if !field.Anonymous && !yield(key, v.FieldByIndex(field.Index)) {
				return
			}
		}
	}
}
