package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// candidate is a committed checkpoint: its manifest, or what is wrong with it.
type candidate struct {
	Step     int
	Manifest *checkpoint.Manifest
	Damage   string
}

// restore attaches the device and gives it the newest state there is:
// a snapshot or a sound checkpoint, whichever is later, or else the start.
func (t *trainer) restore(ctx context.Context) error {
	candidates, err := session.Decide(ctx, t.Session, t.findCheckpoints)
	if err != nil {
		return err
	}
	if err := t.attachAll(ctx, candidates); err != nil {
		return err
	}
	t.saver.step = -1
	oldest := 0
	if len(candidates) > 0 {
		oldest = candidates[0].Step + 1
	}
	if restored, err := t.restoreSnapshot(ctx, oldest); restored || err != nil {
		return err
	}
	for i := range candidates {
		c := &candidates[i]
		if c.Manifest != nil {
			if c.Damage, err = t.restoreCheckpoint(ctx, c.Manifest); err != nil {
				return fmt.Errorf("resume from %s: %w", t.describe(c.Step), err)
			}
		}
		if c.Damage == "" {
			return t.Lead(ctx, func() error { return t.resumeFrom(c.Manifest, candidates[:i]) })
		}
	}
	if len(candidates) > 0 {
		return t.allDamaged(candidates)
	}
	if t.Resume && t.In.Attempt() == 0 {
		t.Notef("%s has no checkpoint; starting from the beginning", t.Out)
	}
	return t.initWeights(ctx)
}

func (t *trainer) describe(step int) string { return path.Join(t.Out, checkpoint.Dir(step)) }

// findCheckpoints lists the committed checkpoints, newest first, and clears away saves that were cut short.
func (t *trainer) findCheckpoints() ([]candidate, error) {
	committed, unfinished, err := t.store.Steps()
	for _, step := range unfinished {
		err = errors.Join(err, t.store.Remove(step))
	}
	if err != nil {
		return nil, err
	}
	var candidates []candidate
	for _, step := range committed[:min(len(committed), mostCandidates)] {
		switch m, err := t.store.Manifest(step); {
		case errors.Is(err, checkpoint.ErrDamaged):
			candidates = append(candidates, candidate{Step: step, Damage: err.Error()})
		case err != nil:
			return nil, fmt.Errorf("%s: %w", t.describe(step), err)
		default:
			candidates = append(candidates, candidate{Step: step, Manifest: m})
		}
	}
	return candidates, nil
}

// mostCandidates bounds the manifests that are read and sent to every instance.
const mostCandidates = 16

// attachAll starts the replicas, on the kernel set of the run that they continue if every host has it.
func (t *trainer) attachAll(ctx context.Context, candidates []candidate) error {
	set, err := kernel.Parse(t.In.Kernels())
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(candidates, func(c candidate) bool { return c.Manifest != nil }); i >= 0 {
		if saved, err := kernel.Parse(candidates[i].Manifest.Kernels); err == nil {
			set = min(set, saved)
		}
	}
	t.identity.Kernels = set.String()
	if err := t.OpenTables(t.model, t.device, set.String()); err != nil {
		return err
	}
	if err := t.Attach(ctx, t.device, set.String()); err != nil || t.evaluator == nil {
		return err
	}
	return t.Attach(ctx, t.evaluator.Device, set.String())
}

// restoreCheckpoint loads a checkpoint, unless any instance finds it damaged.
func (t *trainer) restoreCheckpoint(ctx context.Context, m *checkpoint.Manifest) (damage string, err error) {
	if err := t.checkContinues(m); err != nil {
		return "", err
	}
	state, err := t.emptyState()
	if err != nil {
		return "", err
	}
	if err := cmp.Or(t.store.Load(m, state.pieces()), t.Tables.Verify(t.store, m)); errors.Is(err, checkpoint.ErrDamaged) {
		damage = err.Error()
	} else if err != nil {
		return "", err
	}
	damages, err := session.Gather(ctx, t.Session, damage)
	if err != nil {
		return "", err
	}
	damage, err = session.Decide(ctx, t.Session, func() (string, error) { return slices.Max(damages), nil })
	if err != nil || damage != "" {
		return damage, err
	}
	if err := t.Tables.Load(ctx, t.store, m); err != nil {
		return "", err
	}
	t.saver.step = m.Step
	return "", t.install(ctx, state, m.Progress)
}

// checkContinues refuses a checkpoint of which this run is not the continuation.
func (t *trainer) checkContinues(m *checkpoint.Manifest) error {
	if _, err := config.Changes([]byte(m.Config), []byte(t.identity.Config)); err != nil {
		return fault.Inputf("this is another run: %w", err)
	}
	if difference := device.CompareTensors(m.Weights, t.identity.Weights); difference != "" {
		return fault.Inputf("it holds another model: %s", difference)
	}
	if m.Data != t.identity.Data {
		return fault.Inputf("the training data differs: it was %s, and is now %s; "+
			"to train these weights on new data, start a new run with model.init", m.Data, t.identity.Data)
	}
	if m.Step > t.steps {
		return fault.Inputf("it is past the end of this run, which has %s", plural.Count(t.steps, "step"))
	}
	return nil
}

// resumeFrom says which checkpoint the run goes on from, and moves the damaged ones after it out of the way.
func (t *trainer) resumeFrom(m *checkpoint.Manifest, damaged []candidate) error {
	for _, c := range damaged {
		t.Notef("skipping %s: %s", t.describe(c.Step), c.Damage)
		if err := t.store.SetAside(c.Step); err != nil {
			return err
		}
	}
	t.Notef("resuming from %s, after step %d", t.describe(m.Step), m.Step)
	changes, err := config.Changes([]byte(m.Config), []byte(t.identity.Config))
	if len(changes) > 0 {
		t.Notef("since that checkpoint, %s", strings.Join(changes, "; "))
	}
	if m.Kernels != t.identity.Kernels {
		t.Notef("cannot keep its %s kernels: this job has %s, so results will differ from an unbroken run's in the last bits",
			m.Kernels, t.identity.Kernels)
	}
	return err
}

// allDamaged refuses to start over, which would overwrite what the user may yet repair.
func (t *trainer) allDamaged(candidates []candidate) error {
	var lines strings.Builder
	for _, c := range candidates {
		fmt.Fprintf(&lines, "\n  %s: %s", t.describe(c.Step), c.Damage)
	}
	return fault.Inputf("no checkpoint can be loaded; restore one, or remove these to go further back:%s", lines.String())
}
