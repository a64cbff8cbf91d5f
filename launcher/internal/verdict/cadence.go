package verdict

import "time"

const (
	// Steps get this many times as long as a snapshot took, which keeps snapshots at 2.5% of the time.
	workPerCost = 40
	minInterval = 250 * time.Millisecond
)

// SnapshotInterval returns how many steps to let pass after a snapshot, given what
// one costs and how long a step takes. A pace of zero is unknown.
func SnapshotInterval(cost, pace time.Duration) int64 {
	if pace <= 0 {
		return 1
	}
	return int64((max(workPerCost*cost, minInterval) + pace - 1) / pace)
}
