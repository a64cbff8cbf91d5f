package train

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/cast"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

// Every instance has all the weights, so each saves and loads only a share of them: its cut of
// the tensors laid end to end. The optimizer's state is cut as the replicas hold it.

// optimizerPrefix keeps the names of state apart from those of weights.
const optimizerPrefix = "optimizer/"

// shareSizes cuts total elements into a near-equal share for each instance.
func (t *trainer) shareSizes(total int) []int {
	sizes := make([]int, t.In.Count())
	for i := range sizes {
		sizes[i] = total*(i+1)/len(sizes) - total*i/len(sizes)
	}
	return sizes
}

func (t *trainer) shareRange() (from, to int) {
	total, instances := t.device.Size(), t.In.Count()
	return total * t.In.Index() / instances, total * (t.In.Index() + 1) / instances
}

// share returns views of this instance's share of the weights.
func (t *trainer) share(weights []replica.Weight) (pieces []checkpoint.Piece) {
	from, to := t.shareRange()
	for _, w := range weights {
		if first, end := max(from, 0), min(to, len(w.Float32)); first < end {
			pieces = append(pieces, checkpoint.Piece{Name: w.Name, Offset: first, Values: w.Float32[first:end]})
		}
		from, to = from-len(w.Float32), to-len(w.Float32)
	}
	return pieces
}

// state is one instance's part of a run's tensors. Over all instances, each element appears once.
type state struct {
	share     []checkpoint.Piece // of the weights and of the selection
	optimizer replica.OptimizerState

	// While loading, share is a view of these.
	flat      []float32
	weights   []replica.Weight
	selection selection
}

func (s *state) pieces() []checkpoint.Piece {
	pieces := slices.Clone(s.share)
	for _, p := range s.optimizer.Pieces {
		pieces = append(pieces, checkpoint.Piece{Name: optimizerPrefix + p.Name, Offset: p.Offset, Values: p.Values})
	}
	return pieces
}

// capture copies this instance's part of the state after the last step, once the
// replicas have shown that their weights are one. It serves checkpoints and snapshots alike.
func (t *trainer) capture(ctx context.Context) ([]checkpoint.Piece, checkpoint.Progress, error) {
	if err := t.checkWeights(ctx); err != nil {
		return nil, checkpoint.Progress{}, err
	}
	sent, err := t.Sent(ctx)
	if err != nil {
		return nil, checkpoint.Progress{}, err
	}
	optimizer, err := t.device.OptimizerState()
	s := state{share: t.share(t.device.LocalWeights(0)), optimizer: optimizer}
	for i, p := range s.share {
		s.share[i].Values = slices.Clone(p.Values)
	}
	return append(s.pieces(), t.selectionPieces(t.selection)...), checkpoint.Progress{
		Step: t.step, Loss: t.loss, Timed: t.speed.timed, Sent: sent, Selection: t.selection.Selection,
		Updates: optimizer.Updates, LossScale: optimizer.LossScale, CleanSteps: optimizer.CleanSteps,
	}, err
}

// emptyState returns room for what capture would give.
func (t *trainer) emptyState() (s *state, err error) {
	s = &state{selection: t.newSelection()}
	s.flat, s.weights = t.device.EmptyWeights()
	s.share = append(t.share(s.weights), t.selectionPieces(s.selection)...)
	s.optimizer, err = t.device.OptimizerState()
	return s, err
}

// install completes a loaded state from the other instances' parts, and puts it on the device.
func (t *trainer) install(ctx context.Context, s *state, progress checkpoint.Progress) (err error) {
	if err := collective.AllGather(ctx, t.Peers, s.flat, t.shareSizes(len(s.flat))); err != nil {
		return err
	}
	if err := t.device.SetWeights(s.weights); err != nil {
		return err
	}
	if !t.Config.ShardOptimizer {
		if s.optimizer.Pieces, err = t.wholeOptimizer(ctx, s.optimizer.Pieces); err != nil {
			return err
		}
	}
	s.optimizer.Updates, s.optimizer.LossScale, s.optimizer.CleanSteps = progress.Updates, progress.LossScale, progress.CleanSteps
	t.step, t.loss, t.speed.timed, t.SentBefore = progress.Step, progress.Loss, progress.Timed, progress.Sent
	t.selection = s.selection
	t.selection.Selection = progress.Selection
	t.device.SetStep(t.step)
	_, err = t.device.SetOptimizerState(s.optimizer)
	return err
}

// wholeOptimizer joins all instances' pieces, for replicas that each hold all of the state.
// Only one instance has each element, so a sum of the bits as integers is exact.
func (t *trainer) wholeOptimizer(ctx context.Context, mine []replica.StatePiece) (whole []replica.StatePiece, err error) {
	needed, err := t.device.NeededState()
	if err != nil {
		return nil, err
	}
	byName := map[string][]float32{}
	for _, p := range needed {
		if byName[p.Name] == nil {
			byName[p.Name] = make([]float32, p.Total)
			whole = append(whole, replica.StatePiece{Name: p.Name, Len: p.Total, Total: p.Total, Values: byName[p.Name]})
		}
	}
	for _, p := range mine {
		copy(byName[p.Name][p.Offset:], p.Values)
	}
	for _, p := range whole {
		if err := collective.AllReduce(ctx, t.Peers, cast.Slice[int32](p.Values), collective.Sum); err != nil {
			return nil, err
		}
	}
	return whole, nil
}

// progressKey is where a snapshot's metadata keeps its checkpoint.Progress.
const progressKey = "progress"

// snapshot hands the state to the launcher's agent. All the work lies inside
// SaveSnapshot, which spaces the snapshots by what it sees them cost.
func (t *trainer) snapshot(ctx context.Context) error {
	defer t.clock.spent(trace.Checkpoint, t.step, time.Now())
	return t.In.SaveSnapshot(ctx, int64(t.step), func(w io.Writer) error {
		pieces, progress, err := t.capture(ctx)
		if err == nil && t.Leader() {
			err = t.recorder.Flush() // An attempt that starts here will not record these steps again.
		}
		if err != nil {
			return err
		}
		text, err := json.Marshal(progress)
		if err != nil {
			return err
		}
		if err := t.Tables.Snapshot(w); err != nil {
			return err
		}
		return checkpoint.Encode(w, pieces, map[string]string{progressKey: string(text)})
	})
}

// restoreSnapshot loads the newest snapshot, unless there is none or it is from before the step oldest.
func (t *trainer) restoreSnapshot(ctx context.Context, oldest int) (restored bool, err error) {
	_, err = t.In.LoadSnapshot(ctx, func(step int64, shard *io.SectionReader) error {
		if restored = int(step) >= oldest; !restored {
			return nil
		}
		s, err := t.emptyState()
		if err != nil {
			return err
		}
		if shard, err = t.Tables.Restore(ctx, shard); err != nil {
			return err
		}
		loader := checkpoint.NewLoader(s.pieces())
		metadata, err := loader.Read(bufio.NewReader(shard), shard.Size())
		if err != nil {
			return err
		}
		var progress checkpoint.Progress
		if err := json.Unmarshal([]byte(metadata[progressKey]), &progress); err != nil {
			return err
		}
		if err := loader.Complete(); err != nil {
			return err
		}
		t.Notef("resuming from the snapshot after step %d", step)
		return t.install(ctx, s, progress)
	})
	if err != nil {
		return false, fmt.Errorf("load the snapshot: %w", err)
	}
	return restored, nil
}
