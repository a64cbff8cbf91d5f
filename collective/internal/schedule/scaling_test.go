package schedule

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/internal/race"
)

// scalingRow counts what the first host sends in a float32 all-reduce. Each of
// its ranks is a process.
func scalingRow(hosts, ranksEach, bytes int, algorithm Algorithm) string {
	nodes := make([]int, hosts*ranksEach)
	for rank := range nodes {
		nodes[rank] = rank / ranksEach
	}
	l := NewLayout(nodes, nodes)
	var name string
	var connections, messages, sent int
	for rank := range ranksEach {
		p, peers := NewPlanner(l, rank), map[int]bool{}
		p.Begin(&Call{Count: bytes / 4, Size: 4, WideSize: 4, Levels: Levels{Auto, algorithm}})
		for batch := p.Next(Shared); batch != nil; batch = p.Next(Shared) {
			for _, s := range batch.Steps {
				if s.Kind != Send {
					continue
				}
				peers[s.Peer], messages = true, messages+1
				for _, r := range s.Src {
					sent += 4 * r.Len
				}
			}
		}
		name, connections = p.Algorithm(), connections+len(peers)
	}
	size := func(n int) string { return humanize.IBytes(uint64(n)) }
	return fmt.Sprintf("| %s | `%v` | `%s` | %s | %s | %s | %s |\n", size(bytes), algorithm, strings.TrimPrefix(name, "level0:fullmesh;level1:"),
		humanize.Comma(int64(connections)), humanize.Comma(int64(messages)), size(sent/messages), size(sent))
}

func TestTheScalingPageFollowsTheSchedules(t *testing.T) {
	if race.Enabled {
		t.Skip("nothing here is concurrent")
	}
	page, err := os.ReadFile("../../../docs/scaling.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, hosts := range []int{16, 1024} {
		table := ""
		for _, bytes := range []int{1 << 10, 1 << 20, 64 << 20} {
			for _, algorithm := range []Algorithm{Auto, Ring, NHR} {
				table += scalingRow(hosts, 8, bytes, algorithm)
			}
		}
		if !strings.Contains(string(page), table) {
			t.Errorf("docs/scaling.md should have these rows for %d hosts:\n%s", hosts, table)
		}
	}
}
