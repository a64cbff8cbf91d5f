package supervisor

import (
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
		found := pace.observe(ranks, time.Second)
		if want := window == 8; (len(found) > 0) != want || want && found[0].Rank != 2 {
			t.Errorf("window %d: %+v", window, found)
		}
	}
}
