package supervisor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// maxValues bounds the message when every instance has a value of its own.
const maxValues = 8

// disagreement returns an error for the first fingerprint on which instances
// differ. It gives each value, who has it, and where it came from.
func disagreement(p plan.Plan, prints [][]control.Fingerprint) error {
	var names []string
	for _, own := range prints {
		for _, f := range own {
			if !slices.Contains(names, f.Name) {
				names = append(names, f.Name)
			}
		}
	}
	for _, name := range names {
		if variants := variantsOf(name, p, prints); len(variants) > 1 {
			return fault.Inputf("the instances differ in %s:%s", name, describeVariants(variants))
		}
	}
	return nil
}

// A variant is one value, and the instances that have it.
type variant struct {
	control.Fingerprint
	instances []int
	hosts     []string
}

func variantsOf(name string, p plan.Plan, prints [][]control.Fingerprint) (variants []variant) {
	at := map[string]int{}
	for i, own := range prints {
		f := control.Fingerprint{Value: "none"}
		if j := slices.IndexFunc(own, func(f control.Fingerprint) bool { return f.Name == name }); j >= 0 {
			f = own[j]
		}
		if _, seen := at[f.Value]; !seen {
			at[f.Value] = len(variants)
			variants = append(variants, variant{Fingerprint: f})
		}
		c := &variants[at[f.Value]]
		c.instances = append(c.instances, i)
		if host := p.Instances[i].Host; !slices.Contains(c.hosts, host) {
			c.hosts = append(c.hosts, host)
		}
	}
	return variants
}

func describeVariants(variants []variant) string {
	var text strings.Builder
	for _, c := range variants[:min(len(variants), maxValues)] {
		fmt.Fprintf(&text, "\n  %s on %s: %s", plural.Numbered("instance", c.instances), strings.Join(c.hosts, ", "), c.Value)
		if c.Source != "" {
			fmt.Fprintf(&text, " (from %s)", c.Source)
		}
	}
	if more := len(variants) - maxValues; more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	return text.String()
}
