package compare

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"os"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// losses compares two metrics files, step by step.
func losses(a, b string) (result, error) {
	fileA, errA := os.Open(a)
	fileB, errB := os.Open(b)
	defer fileA.Close()
	defer fileB.Close()
	if err := cmp.Or(errA, errB); err != nil {
		return result{}, err
	}
	nextA, stopA := iter.Pull2(record.Steps(fileA))
	defer stopA()
	nextB, stopB := iter.Pull2(record.Steps(fileB))
	defer stopB()
	for count := 0; ; count++ {
		left, errA, moreA := nextA()
		right, errB, moreB := nextB()
		switch {
		case errA != nil:
			return result{}, fmt.Errorf("%s: %w", a, errA)
		case errB != nil:
			return result{}, fmt.Errorf("%s: %w", b, errB)
		case !moreA && !moreB:
			return agrees("%s, the same", plural.Count(count, "step")), nil
		case !moreA:
			return differs("the same until %s ends, but the other goes on with step %d", a, right.Step), nil
		case !moreB:
			return differs("the same until %s ends, but the other goes on with step %d", b, left.Step), nil
		case left.Step != right.Step:
			return differs("line %d holds step %d in %s and step %d in %s", count+1, left.Step, a, right.Step, b), nil
		case math.Float64bits(left.Loss) != math.Float64bits(right.Loss):
			return differs("first differ at step %d: %.9g and %.9g", left.Step, left.Loss, right.Loss), nil
		}
	}
}
