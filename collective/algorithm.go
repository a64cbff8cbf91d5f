package collective

import (
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/fault"
)

// CheckAlgorithm checks a string for Config.Algorithm.
func CheckAlgorithm(algorithm string) error {
	_, err := schedule.ParsePolicy(algorithm)
	return fault.Mark(fault.Input, err)
}

// Canonical reports whether the world's algorithm keeps the canonical sum,
// whose bits do not depend on how the ranks are spread over processes and hosts.
func (g *Group) Canonical() bool { return g.world.policy.Canonical() }
