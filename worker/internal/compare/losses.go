package compare

import (
	"fmt"
	"iter"
	"math"
	"os"

	"github.com/polaunch/polaunch/internal/phrase"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// losses compares two metrics files, step by step.
func losses(a, b string) (verdict, error) {
	nextA, stopA := iter.Pull2(steps(a))
	defer stopA()
	nextB, stopB := iter.Pull2(steps(b))
	defer stopB()
	for count := 0; ; count++ {
		left, errA, moreA := nextA()
		right, errB, moreB := nextB()
		switch {
		case errA != nil:
			return verdict{}, fmt.Errorf("%s: %w", a, errA)
		case errB != nil:
			return verdict{}, fmt.Errorf("%s: %w", b, errB)
		case !moreA && !moreB:
			return agrees("%s, the same", phrase.Count(count, "step")), nil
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

func steps(path string) iter.Seq2[record.Step, error] {
	return func(yield func(record.Step, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			yield(record.Step{}, err)
			return
		}
		defer file.Close()
		record.Steps(file)(yield)
	}
}
