package numa

import (
	"fmt"
	"io/fs"
	"os"
)

// Usable is [Topology.Cores] within the container's CPU quota. A container often
// sees all of a large machine's cores, and may run on only a few at a time.
func (t Topology) Usable() int { return withinQuota(os.DirFS("/sys/fs/cgroup"), t.Cores()) }

func withinQuota(cgroup fs.FS, cores int) int {
	for _, files := range [][]string{{"cpu.max"}, {"cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"}} {
		var text []byte
		for _, name := range files {
			part, _ := fs.ReadFile(cgroup, name) // each version of cgroups has only its own
			text = append(text, part...)
		}
		var quota, period int // no quota is written as max or -1
		if _, err := fmt.Sscan(string(text), &quota, &period); err == nil && quota > 0 && period > 0 {
			cores = min(cores, (quota+period-1)/period)
		}
	}
	return cores
}
