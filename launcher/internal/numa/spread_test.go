package numa

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"
)

// twoSockets has CPUs 0-3 on node 0 and 4-7 on node 1, and 8-15 as their second threads.
func twoSockets() fstest.MapFS {
	sys := fstest.MapFS{}
	for cpu := range 16 {
		core := cpu % 8
		sys[fmt.Sprintf("cpu%d/node%d", cpu, core/4)] = &fstest.MapFile{}
		sys[fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d,%d\n", core, core+8)}
	}
	return sys
}

var everyCPU = []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

func TestSpread(t *testing.T) {
	for _, c := range []struct {
		allowed []int
		n       int
		want    string
	}{
		{[]int{0, 4, 8}, 1, "[{[0 4 8] [0 1]}]"},
		{everyCPU, 4, "[{[0 1 8 9] [0]} {[2 3 10 11] [0]} {[4 5 12 13] [1]} {[6 7 14 15] [1]}]"},
		{[]int{0, 1, 2, 7}, 4, "[{[0] [0]} {[1] [0]} {[2] [0]} {[7] [1]}]"},
		{[]int{5, 6}, 3, "[{[5] [1]} {[5] [1]} {[6] [1]}]"},
	} {
		if got := fmt.Sprint(read(twoSockets(), c.allowed).Spread(c.n)); got != c.want {
			t.Errorf("%d instances on %v: %s, want %s", c.n, c.allowed, got, c.want)
		}
	}
}

func TestCores(t *testing.T) {
	if got := read(twoSockets(), everyCPU).Cores(); got != 8 {
		t.Errorf("%d cores, want 8", got)
	}
	if got := read(fstest.MapFS{}, []int{2, 3, 9}).Cores(); got != 3 {
		t.Errorf("without sysfs: %d cores, want 3", got)
	}
}

func TestQuotaLimitsCores(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text + "\n")} }
	for _, c := range []struct {
		cgroup fstest.MapFS
		want   int
	}{
		{nil, 64},
		{fstest.MapFS{"cpu.max": file("max 100000")}, 64},
		{fstest.MapFS{"cpu.max": file("250000 100000")}, 3},
		{fstest.MapFS{"cpu.max": file("9900000 100000")}, 64},
		{fstest.MapFS{"cpu/cpu.cfs_quota_us": file("-1"), "cpu/cpu.cfs_period_us": file("100000")}, 64},
		{fstest.MapFS{"cpu/cpu.cfs_quota_us": file("400000"), "cpu/cpu.cfs_period_us": file("100000")}, 4},
	} {
		if got := withinQuota(c.cgroup, 64); got != c.want {
			t.Errorf("%d cores, want %d", got, c.want)
		}
	}
}

func TestSpreadUsesTheInheritedSetAndNoMore(t *testing.T) {
	sys := twoSockets()
	rapid.Check(t, func(t *rapid.T) {
		allowed := rapid.SliceOfNDistinct(rapid.IntRange(0, 15), 1, 16, rapid.ID).Draw(t, "allowed")
		slices.Sort(allowed)
		n, topology := rapid.IntRange(1, 20).Draw(t, "n"), read(sys, allowed)
		bindings := topology.Spread(n)
		var used []int
		for _, b := range bindings {
			if len(b.CPUs) == 0 {
				t.Fatalf("an instance has no CPU: %v", bindings)
			}
			used = append(used, b.CPUs...)
		}
		slices.Sort(used)
		if n > topology.Cores() {
			used = slices.Compact(used)
		}
		if len(bindings) != n || !slices.Equal(used, allowed) {
			t.Fatalf("%v for %d instances on %v", bindings, n, allowed)
		}
	})
}
