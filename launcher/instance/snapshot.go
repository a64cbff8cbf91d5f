package instance

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// firstInterval is how many steps into an attempt its first snapshot is due. The
// launcher spaces the later ones by what that one cost.
const firstInterval = 2

// cadence says when the next snapshot is due. It depends on steps and on the
// launcher's word alone, so all instances agree without asking each other.
type cadence struct {
	since      time.Time // zero until the first step
	last, next int64
	saved      bool // last is the step of a snapshot
}

// SnapshotDue reports whether it is time for [Instance.SaveSnapshot]. Every
// instance asks after the same steps, from one goroutine, and gets the same
// answer; asking sends nothing. Snapshots are spaced so as to take under 3% of
// the time, and are never due in a job that cannot restart.
func (in *Instance) SnapshotDue(step int64) bool {
	if !in.Launched() || in.job.MaxRestarts == 0 {
		return false
	}
	if in.cadence.since.IsZero() {
		in.cadence = cadence{time.Now(), step, step + firstInterval, false}
	}
	return step >= in.cadence.next
}

// SaveSnapshot keeps this instance's state after a step in its agent's memory,
// and in that of another host if there is one. Every instance must call it with
// the same step, and it returns once all shards are held. With no launcher it
// does nothing, since nothing would restart the process.
//
// An instance owns the same replicas in every attempt, so it need save only theirs.
func (in *Instance) SaveSnapshot(ctx context.Context, step int64, save func(io.Writer) error) error {
	if !in.Launched() {
		return nil
	}
	if in.cadence.saved && step <= in.cadence.last {
		return fmt.Errorf("snapshot of step %d: steps must rise, and the last was %d", step, in.cadence.last)
	}
	began := time.Now()
	shard, err := newFilled("snapshot", save)
	if err != nil {
		return err
	}
	defer shard.Close()
	request := control.Save{Step: step, Cost: time.Since(began)}
	if c := in.cadence; !c.since.IsZero() && step > c.last {
		request.Pace = began.Sub(c.since) / time.Duration(step-c.last)
	}
	next, err := wire.Ask[control.Save](ctx, in.agent, request, shard)
	if err != nil {
		return err
	}
	in.cadence = cadence{time.Now(), step, next.Step, true}
	return nil
}

// LoadSnapshot calls load with the step of the newest complete snapshot and with
// what this instance saved there. If there is none, as in a first attempt, it
// returns false. All instances of an attempt get the same step.
func (in *Instance) LoadSnapshot(ctx context.Context, load func(step int64, shard *io.SectionReader) error) (found bool, err error) {
	if !in.Launched() {
		return false, nil
	}
	reply, err := in.agent.Call(ctx, control.Load{})
	if err != nil || len(reply.Files) == 0 {
		return false, err
	}
	shard := reply.Files[0]
	defer shard.Close()
	info, err := shard.Stat()
	if err != nil {
		return false, err
	}
	return true, load(reply.Body.(control.Load).Step, io.NewSectionReader(shard, 0, info.Size()))
}
