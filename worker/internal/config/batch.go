package config

import (
	"cmp"
	"fmt"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
)

// resolveLaunch reconciles the config with the launch flags.
func (c *Config) resolveLaunch(s Source) error {
	flag := "--num-replicas"
	if s.Custom {
		flag = "the job's replica count (--num-replicas)"
	}
	if err := cmp.Or(
		c.agree("replication_factor", c.ReplicationFactor, flag, s.Replicas),
		c.agree("ipus_per_replica", c.IPUsPerReplica, "--ipus-per-replica", s.IPUsPerReplica),
	); err != nil {
		return err
	}
	c.ReplicationFactor = cmp.Or(c.ReplicationFactor, s.Replicas, s.Instances, 1)
	c.IPUsPerReplica = cmp.Or(c.IPUsPerReplica, s.IPUsPerReplica)
	c.ExecutableCacheDir = cmp.Or(s.Abs(s.CacheDir), c.ExecutableCacheDir)
	if s.Instances > 0 && c.ReplicationFactor%s.Instances != 0 {
		advice := ""
		if s.Recorded && s.Replicas == 0 && c.GlobalBatch%(s.Instances*max(c.GradientAccumulation, 1)) == 0 {
			advice = fmt.Sprintf("; to go on with one replica in each, add --num-replicas %d", s.Instances)
		}
		return fault.Inputf("%s is not a multiple of %d instances (%s): each instance takes an equal block of replicas%s",
			c.describeReplicas(s), s.Instances, s.instancesSource(), advice)
	}
	return nil
}

// agree checks a key against the flag that can set it too, and notes if only the flag does.
func (c *Config) agree(key string, value int, flag string, flagValue int) error {
	if value == 0 && flagValue != 0 {
		c.flags[key] = flag
	}
	if value == 0 || flagValue == 0 || value == flagValue {
		return nil
	}
	return fault.Inputf("%s is %d (%s), but %s is %d; change one of them", key, value, c.Origin(key), flag, flagValue)
}

func (s Source) instancesSource() string { return cmp.Or(s.InstancesSource, "--num-instances") }

func (c *Config) describeReplicas(s Source) string {
	origin := s.instancesSource()
	switch {
	case s.Custom && s.Replicas == s.Instances: // A program cannot tell which flag made them so.
	case s.Replicas != 0:
		origin = "--num-replicas"
	case c.Given("replication_factor"):
		origin = "replication_factor, " + c.Origin("replication_factor")
	case s.Instances == 0:
		origin = "the default"
	}
	return fmt.Sprintf("%s (%s)", plural.Count(c.ReplicationFactor, "replica"), origin)
}

// resolveBatch derives one of global_batch and micro_batch from the other.
// Inference rounds up instead of refusing, since its results do not depend on the batch.
func (c *Config) resolveBatch(s Source, mode Mode) error {
	parts := c.GradientAccumulation * c.ReplicationFactor
	factors := fmt.Sprintf("%s x gradient_accumulation %d (%s)",
		c.describeReplicas(s), c.GradientAccumulation, c.Origin("gradient_accumulation"))
	switch {
	case c.GlobalBatch == 0 && c.MicroBatch == 0:
		c.chooseBatch(defaultBatch)
	case c.GlobalBatch == 0:
	case mode == Inference:
		c.MicroBatch = cmp.Or(c.MicroBatch, (c.GlobalBatch+parts-1)/parts)
	case c.MicroBatch != 0 && c.MicroBatch*parts != c.GlobalBatch:
		return fault.Inputf("global_batch is %d (%s), but micro_batch %d (%s) x %s is %d; give only one of the two",
			c.GlobalBatch, c.Origin("global_batch"), c.MicroBatch, c.Origin("micro_batch"), factors, c.MicroBatch*parts)
	case c.GlobalBatch%parts != 0 && s.Recorded:
		return fault.Inputf("global_batch %d (%s) does not divide by %s; a resumed run keeps its batch, so choose a replica count that divides it",
			c.GlobalBatch, c.Origin("global_batch"), factors)
	case c.GlobalBatch%parts != 0:
		return fault.Inputf("global_batch %d (%s) does not divide by %s; the next that does is %d",
			c.GlobalBatch, c.Origin("global_batch"), factors, (c.GlobalBatch/parts+1)*parts)
	default:
		c.MicroBatch = c.GlobalBatch / parts
	}
	c.GlobalBatch = c.MicroBatch * parts
	return nil
}
