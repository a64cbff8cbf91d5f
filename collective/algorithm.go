package collective

import (
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/fault"
)

// CheckAlgorithm checks a string for Config.Algorithm. It reports whether the
// string keeps the canonical sum, whose bits do not depend on how the ranks are
// spread over processes and hosts.
func CheckAlgorithm(algorithm string) (canonical bool, err error) {
	policy, err := schedule.ParsePolicy(algorithm)
	return err == nil && policy.Canonical(), fault.Mark(fault.Input, err)
}

// Canonical reports whether the world's algorithm keeps the canonical sum.
func (g *Group) Canonical() bool { return g.world.policy.Canonical() }
