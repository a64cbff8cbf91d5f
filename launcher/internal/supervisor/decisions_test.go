package supervisor

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

func TestLostNeedsAWitnessOrTwiceTheTime(t *testing.T) {
	if lost(14, 15, true) || !lost(15, 15, true) || lost(29, 15, false) || !lost(30, 15, false) {
		t.Error("a wrong decision")
	}
}

func TestSnapshotsTakeUnderThreePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		duration := rapid.Int64Range(1, int64(time.Hour))
		cost, pace := time.Duration(duration.Draw(t, "cost")), time.Duration(duration.Draw(t, "pace"))
		work := time.Duration(snapshotInterval(cost, pace)) * pace
		if float64(cost) > 0.03*float64(work) || work-pace > min(max(workPerCost*cost, minInterval), max(leastWorkPerCost*cost, longInterval)) {
			t.Fatalf("%v of work for a snapshot of %v", work, cost)
		}
	})
}

func TestCheapSnapshotsTakeOnePercent(t *testing.T) {
	for cost, want := range map[int]int64{1: 250, 20: 2000, 100: 5000, 1000: 40000} {
		if steps := snapshotInterval(time.Duration(cost)*time.Millisecond, time.Millisecond); steps != want {
			t.Errorf("%d steps of 1 ms follow a snapshot of %d ms, and should be %d", steps, cost, want)
		}
	}
}

func TestDisagreement(t *testing.T) {
	p := plan.Plan{Instances: []plan.Instance{{Host: "a"}, {Host: "a"}, {Host: "b"}}}
	data := func(value, source string) []control.Fingerprint {
		return []control.Fingerprint{{Name: "version", Value: "1"}, {Name: "data", Value: value, Source: source}}
	}
	if err := disagreement(p, [][]control.Fingerprint{data("x", "here"), data("x", "here"), data("x", "there")}); err != nil {
		t.Errorf("equal values from different sources: %v", err)
	}
	err := disagreement(p, [][]control.Fingerprint{data("x", "t.csv"), data("x", "t.csv"), data("", "")[:1]})
	want := "the instances differ in data:\n  instances 0-1 on a: x (from t.csv)\n  instance 2 on b: none"
	if fault.KindOf(err) != fault.Input || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestWaitingForACoreIsNotSlowness(t *testing.T) {
	for name, c := range map[string]struct {
		outside    [][]int // of collectives, in percent of the time, by host
		sharesCore bool
		want       []int
	}{
		"pairs take turns":        {[][]int{{37, 69, 31, 58, 33, 61}}, true, nil},
		"two rounds on two cores": {[][]int{{50, 50, 100, 100}}, true, nil},
		"one core":                {[][]int{{50, 100}}, true, nil},
		"equal slices":            {[][]int{{90, 90, 90, 90}}, true, nil},
		"turns on each host":      {[][]int{{45, 90}, {50, 100}}, true, nil},
		"a slow one goes last":    {[][]int{{15, 30, 15, 100, 15, 30}}, true, []int{3}},
		"a slow one goes first":   {[][]int{{10, 20, 90, 100, 10, 20}}, true, []int{2}},
		"a slow host":             {[][]int{{10, 20}, {10, 20}, {50, 100}}, true, []int{4, 5}},
		"a core for each":         {[][]int{{50, 50, 100, 100}}, false, []int{2, 3}},
	} {
		var pace pace
		var named []int
		for window := range 2 * slowWindows {
			hosts, rank := map[string][]control.Rank{}, 0
			for host, percents := range c.outside {
				for _, percent := range percents {
					r := control.Rank{Rank: rank, Calls: int64(window), Busy: time.Duration(window*(100-percent)) * time.Second, SharesCore: c.sharesCore}
					hosts[fmt.Sprint(host)] = append(hosts[fmt.Sprint(host)], r)
					rank++
				}
			}
			for _, slow := range pace.observe(hosts, 100*time.Second) {
				named = append(named, slow.Rank)
			}
		}
		if !slices.Equal(named, c.want) {
			t.Errorf("%s: named %v, want %v", name, named, c.want)
		}
	}
}

func TestOnlyASteadilySlowReplicaIsReported(t *testing.T) {
	var pace pace
	ranks := []control.Rank{{Rank: 0}, {Rank: 1}, {Rank: 2}}
	for window, slow := range []int{-1, 1, 1, -1, 1, 0, 2, 2, 2, 2} {
		for i := range ranks {
			ranks[i].Calls++
			if i != slow {
				ranks[i].Busy += 600 * time.Millisecond
			}
		}
		found := pace.observe(map[string][]control.Rank{"a": ranks}, time.Second)
		if want := window == 8; (len(found) > 0) != want || want && found[0].Rank != 2 {
			t.Errorf("window %d: %+v", window, found)
		}
	}
}
