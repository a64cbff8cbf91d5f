package embedding

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// Limits that keep a mistyped number from becoming an allocation.
const (
	maxDim       = 1 << 14
	maxSendCount = 1 << 24
)

// Validate returns an error for the first value that is out of range or conflicts
// with another. Its text starts with the key: that of an option, or "tables.NAME.KEY".
func (c Config) Validate() error {
	c = c.withDefaults()
	if len(c.Tables) == 0 {
		return fmt.Errorf("tables is empty, but must name at least one, as in {user: {dim: 32}}")
	}
	var names []string
	for _, t := range c.Tables {
		if t.Name == "" || slices.Contains(names, t.Name) {
			return fmt.Errorf("tables needs a name of its own for each table, and has %q", append(names, t.Name))
		}
		if err := t.validate(); err != nil {
			return fmt.Errorf("tables.%s.%w", t.Name, err)
		}
		names = append(names, t.Name)
	}
	if err := validateOptimizer(c.Optimizer, names); err != nil {
		return fmt.Errorf("optimizer.%w", err)
	}
	return cmp.Or(
		suggest.Key("cache_mode", c.CacheMode, "hbm", "ddr", "ssd"),
		suggest.Key("gradient_reduction", c.GradientReduction, "mean", "sum"),
		between("device_rows", int64(c.DeviceRows), 1, math.MaxInt32),
		between("host_rows", int64(c.HostRows), 1, math.MaxInt32),
		between("evict_every_steps", int64(c.EvictEverySteps), 1, math.MaxInt32),
	)
}

func (t Table) validate() error {
	switch {
	case !(t.InitDeviation >= 0 && t.InitDeviation <= math.MaxFloat32):
		return fmt.Errorf("init_deviation is %v, but must be finite and above 0", t.InitDeviation)
	case t.InitConstant != nil && (t.InitDeviation != 0 || !(math.Abs(*t.InitConstant) <= math.MaxFloat32)):
		return fmt.Errorf("init_constant must be finite, and cannot be given with init_deviation")
	case t.Vocabulary == Auto && (t.SendCount == 0 || t.KeyRange == 0):
		return fmt.Errorf("vocabulary auto needs a send_count and a key_range; without a vocabulary the table grows as needed")
	}
	return cmp.Or(
		between("dim", int64(t.Dim), 1, maxDim),
		suggest.Key("pooling", cmp.Or(t.Pooling, "sum"), "sum", "mean"),
		between("send_count", int64(t.SendCount), int64(Auto), maxSendCount),
		between("vocabulary", int64(t.Vocabulary), int64(Auto), math.MaxInt64),
		between("keys_per_sample", int64(t.KeysPerSample), 0, maxSendCount),
		between("key_range", t.KeyRange, 0, math.MaxInt64),
		between("access_threshold", int64(t.AccessThreshold), 0, math.MaxInt32),
		between("eviction_threshold", t.EvictionThreshold, 0, math.MaxInt64),
	)
}

func validateOptimizer(o optimizer.Config, tables []string) error {
	if err := cmp.Or(suggest.Key("type", o.Type, optimizer.LazyAdam, optimizer.SGD, optimizer.Adagrad), o.Validate(), o.CheckGroups(tables)); err != nil {
		return err
	}
	hasMomentum := slices.ContainsFunc(tables, func(name string) bool {
		v := o.ValuesFor(name)
		return *v.Momentum != 0 || *v.Dampening != 0
	})
	for _, option := range []struct {
		key string
		set bool
	}{
		{"momentum", hasMomentum}, {"combined_accumulator", o.CombinedAccumulator}, {"max_grad_norm", o.MaxGradNorm != 0},
		{"loss_scaling", o.LossScaling != 0}, {"accumulator_type", o.AccumulatorType != ""},
		{"second_moment_type", o.SecondMomentType != ""}, {"variable", len(o.Variable) > 0},
	} {
		if option.set {
			return fmt.Errorf("%s does not apply to the rows of a table", option.key)
		}
	}
	return nil
}

func between(key string, got, least, most int64) error {
	switch {
	case got < least:
		return fmt.Errorf("%s is %d, but must be at least %d", key, got, max(least, 1))
	case got > most:
		return fmt.Errorf("%s is %d, but must be at most %d", key, got, most)
	}
	return nil
}
