package train

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// A checkpoint is written beside training, in two phases of background work. The
// instances move to the next phase together, after an exchange in which none was busy.
type phase int

const (
	idle       phase = iota
	writing          // every instance writes its part
	committing       // the leader writes the manifest and removes old checkpoints
)

// saver is the checkpoint that is under way, or else the last one.
type saver struct {
	phase    phase
	step     int
	progress checkpoint.Progress
	announce bool

	done  chan error        // nil unless there is background work
	parts []checkpoint.Part // belong to that work until it is done
}

func (s *saver) inBackground(work func() error) {
	done := make(chan error, 1)
	s.done = done
	go func() { done <- work() }()
}

// busy reports whether this instance's work is going on. Once it is not, it returns the work's error.
func (s *saver) busy() (bool, error) {
	if s.done != nil && len(s.done) == 0 {
		return true, nil
	}
	return false, s.wait()
}

func (s *saver) wait() (err error) {
	if s.done != nil {
		err, s.done = <-s.done, nil
	}
	return s.explain(err)
}

func (s *saver) explain(err error) error {
	if err != nil {
		return fmt.Errorf("save the checkpoint of step %d (earlier ones are intact): %w", s.step, err)
	}
	return nil
}

// beginCheckpoint copies the state and starts to write it. Saves do not overlap:
// training waits here if the disk is slower than the interval.
func (t *trainer) beginCheckpoint(ctx context.Context, announce bool) error {
	defer t.clock.spent(trace.Checkpoint, t.step, time.Now())
	if err := t.waitForCheckpoint(ctx); err != nil || t.saver.step == t.step {
		return err
	}
	pieces, progress, err := t.capture(ctx)
	if err != nil {
		return err
	}
	t.saver = saver{phase: writing, step: t.step, progress: progress, announce: announce}
	if t.saver.parts, err = t.Tables.Save(t.store, t.step); err != nil {
		return t.saver.explain(err)
	}
	t.saver.inBackground(func() error {
		part, err := t.store.WritePart(progress.Step, t.In.Index(), pieces)
		t.saver.parts = append(t.saver.parts, part)
		return err
	})
	return nil
}

// continueCheckpoint moves to the next phase. No instance may be busy.
func (t *trainer) continueCheckpoint(ctx context.Context) error {
	if t.saver.phase == committing {
		t.saver.phase = idle
		return nil
	}
	t.saver.phase = committing
	parts, err := session.Gather(ctx, t.Session, t.saver.parts)
	if err != nil || !t.Leader() {
		return err
	}
	manifest, announce := checkpoint.Manifest{Progress: t.saver.progress, Run: t.identity, Parts: slices.Concat(parts...)}, t.saver.announce
	t.saver.inBackground(func() error {
		// A resume from here will not record the earlier steps again, so they go to disk first.
		if err := t.recorder.Sync(); err != nil {
			return err
		}
		err := t.store.Commit(manifest, t.Config.Checkpoint.Keep)
		if err == nil && announce {
			t.Notef("saved %s", t.describe(manifest.Step))
		}
		return err
	})
	return nil
}

// waitForCheckpoint waits until the checkpoint that is under way, if any, is committed.
func (t *trainer) waitForCheckpoint(ctx context.Context) error {
	for t.saver.phase != idle {
		if err := t.saver.wait(); err != nil {
			return err
		}
		if err := t.Peers.Barrier(ctx); err != nil {
			return err
		}
		if err := t.continueCheckpoint(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkpoint saves the last step, and returns when that is committed.
func (t *trainer) checkpoint(ctx context.Context) error {
	if err := t.beginCheckpoint(ctx, false); err != nil {
		return err
	}
	return t.waitForCheckpoint(ctx)
}
