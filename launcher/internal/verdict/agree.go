package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch/plan"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// maxValues bounds the message when every instance has a value of its own.
const maxValues = 8

// Disagreement returns an error for the first fingerprint on which instances
// differ. It gives each value, who has it, and where it came from.
func Disagreement(p plan.Plan, prints [][]control.Fingerprint) error {
	var names []string
	for _, own := range prints {
		for _, f := range own {
			if !slices.Contains(names, f.Name) {
				names = append(names, f.Name)
			}
		}
	}
	for _, name := range names {
		if camps := campsOf(name, p, prints); len(camps) > 1 {
			return fault.Inputf("the instances differ in %s:%s", name, describeCamps(camps))
		}
	}
	return nil
}

// A camp is the instances that have one value.
type camp struct {
	control.Fingerprint
	instances []int
	hosts     []string
}

func campsOf(name string, p plan.Plan, prints [][]control.Fingerprint) (camps []camp) {
	at := map[string]int{}
	for i, own := range prints {
		f := control.Fingerprint{Value: "none"}
		if j := slices.IndexFunc(own, func(f control.Fingerprint) bool { return f.Name == name }); j >= 0 {
			f = own[j]
		}
		if _, seen := at[f.Value]; !seen {
			at[f.Value] = len(camps)
			camps = append(camps, camp{Fingerprint: f})
		}
		c := &camps[at[f.Value]]
		c.instances = append(c.instances, i)
		if host := p.Instances[i].Host; !slices.Contains(c.hosts, host) {
			c.hosts = append(c.hosts, host)
		}
	}
	return camps
}

func describeCamps(camps []camp) string {
	var text strings.Builder
	for _, c := range camps[:min(len(camps), maxValues)] {
		fmt.Fprintf(&text, "\n  %s on %s: %s", Instances(c.instances), strings.Join(c.hosts, ", "), c.Value)
		if c.Source != "" {
			fmt.Fprintf(&text, " (from %s)", c.Source)
		}
	}
	if more := len(camps) - maxValues; more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	return text.String()
}
