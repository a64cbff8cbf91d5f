package supervisor

import (
	"maps"
	"slices"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
)

// A replica is slow if, in each of slowWindows windows in a row, it works
// slowFactor times as long as the median, and the difference is at least
// slowShare of the window. Time that it may have waited for a core is not work.
const (
	slowWindows = 3
	slowFactor  = 1.5
	slowShare   = 0.2
)

// pace finds replicas that steadily hold the others up. In a synchronous job all
// take equally long, so it compares the time that each spends outside collectives.
// The zero value is ready.
type pace struct {
	last    map[int]control.Rank
	streaks map[int]int
}

// slowReplica is a replica's share of time at work, beside the median.
type slowReplica struct {
	Rank          int
	Share, Median float64
}

// observe takes the counters of each host's ranks at the end of a window, and returns those
// that have just proved slow.
func (p *pace) observe(hosts map[string][]control.Rank, window time.Duration) (slow []slowReplica) {
	shares, queued, now := map[int]float64{}, map[int]float64{}, map[int]control.Rank{}
	for _, ranks := range hosts {
		crowded := map[int]float64{}
		for _, r := range ranks {
			now[r.Rank] = r
			if last, ok := p.last[r.Rank]; ok && r.Calls > last.Calls {
				shares[r.Rank] = min(max(1-float64(r.Busy-last.Busy)/float64(window), 0), 1)
				if r.SharesCore {
					crowded[r.Rank] = shares[r.Rank]
				}
			}
		}
		maps.Copy(queued, longestWaits(crowded))
	}
	streaks := map[int]int{}
	if sorted := slices.Sorted(maps.Values(shares)); len(sorted) > 1 {
		median := sorted[(len(sorted)-1)/2]
		for _, rank := range slices.Sorted(maps.Keys(shares)) {
			if own := shares[rank] - queued[rank]; own >= slowFactor*median && own-median >= slowShare {
				if streaks[rank] = p.streaks[rank] + 1; streaks[rank] == slowWindows {
					slow = append(slow, slowReplica{rank, shares[rank], median})
				}
			}
		}
	}
	p.last, p.streaks = now, streaks
	return slow
}

// longestWaits returns the share of time that each of a host's ranks may have waited for a core.
// They often take turns in the same order at every step, so one may have begun its work only
// when the rank before it entered the collective.
func longestWaits(shares map[int]float64) map[int]float64 {
	sorted, waits := slices.Sorted(maps.Values(shares)), map[int]float64{}
	for rank, share := range shares {
		if i, _ := slices.BinarySearch(sorted, share); i > 0 {
			waits[rank] = sorted[i-1]
		}
	}
	return waits
}
