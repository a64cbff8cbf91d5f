package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/phrase"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/report"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// start brings the trainer to the point before its next step. Whatever can be wrong
// with the model or the data shows before anything in the run's folder changes.
func (t *trainer) start(ctx context.Context, files map[string][]byte) (err error) {
	if err := t.agreeOnData(ctx, t.model.Train, t.model.Test); err != nil {
		return err
	}
	if err := t.compile(); err != nil {
		return err
	}
	if err := t.announceCompile(ctx); err != nil {
		return err
	}
	t.requests.orderly.Store(true)
	if t.folder, err = t.claimFolder(ctx); err != nil {
		return err
	}
	t.store = checkpoint.Store{Folder: t.folder}
	if err := t.restore(ctx); err != nil {
		return err
	}
	t.feed, t.clock = newFeed(t), t.newClock()
	if err := t.lead(ctx, func() error { return t.openRecords(files) }); err != nil {
		return err
	}
	err = t.checkWeights(ctx)
	t.firstStep, t.speed.since = t.step, time.Now()
	return err
}

// agreeOnData stops a job whose instances have read different data.
func (s *session) agreeOnData(ctx context.Context, train, test Dataset) error {
	return s.in.Agree(ctx, fingerprint("the training data", train), fingerprint("the test data", test))
}

func fingerprint(name string, set Dataset) instance.Fingerprint {
	f := instance.Fingerprint{Name: name, Value: "absent"}
	if set != nil {
		f.Value = fmt.Sprint(set.Len(), " samples") // Checkpoints hold this text, so it cannot change.
	}
	if set, ok := set.(interface{ Fingerprint() string }); ok {
		f.Value += ", fingerprint " + set.Fingerprint()
	}
	f.Source = pathOf(set)
	return f
}

// pathOf returns the file that a built-in model's data came from, or "".
func pathOf(set Dataset) string {
	if file, ok := set.(interface{ Path() string }); ok {
		return file.Path()
	}
	return ""
}

// plan fixes the order of the samples and the length of the run, and fits the config's schedule to it.
func plan(cfg *config.Config, train Dataset) (order data.Order, steps int, err error) {
	if order, err = data.NewOrder(train.Len(), cfg.GlobalBatch, cfg.RandomSeed, cfg.Data.Shuffle); err != nil {
		return order, 0, err
	}
	steps = cfg.StepsFor(order.StepsPerEpoch())
	for _, schedule := range []*optimizer.Schedule{&cfg.Optimizer.Schedule, &cfg.Embedding.Optimizer.Schedule} {
		if schedule.NeedsLength() {
			schedule.TotalSteps = steps
		}
	}
	return order, steps, nil
}

func (t *trainer) compile() error {
	// Recorded before plan, so that a schedule with no length of its own stretches with a resumed run.
	recorded, err := t.cfg.Record()
	if err != nil {
		return err
	}
	if t.order, t.steps, err = plan(t.cfg, t.model.Train); err != nil {
		return err
	}
	t.baseRate = *t.cfg.Optimizer.ValuesFor("").LR
	if t.device, err = compileTraining(t.cfg, t.model); err != nil {
		return err
	}
	t.identity = checkpoint.Run{
		Release: version.Release, Replicas: t.in.Replicas(), Config: string(recorded),
		Data: fingerprint("", t.model.Train).Value, Weights: describeWeights(t.device.LocalWeights(0)),
	}
	switch {
	case t.model.Test != nil && t.model.Test.Len() > 0:
		t.evaluator, err = t.newEvaluator(t.model)
	case t.cfg.Evaluation.EverySteps > 0:
		err = t.cfg.Explain(errors.New("evaluation.every_steps needs test data, and the program has none"))
	}
	return err
}

// announceCompile names the options that have nothing to act on, and says how many instances the cache spared.
func (t *trainer) announceCompile(ctx context.Context) error {
	for _, notice := range slices.Concat(t.device.Notices(), t.cfg.TableNotices(t.model.Tables)) {
		t.note(notice)
	}
	if t.cfg.ExecutableCacheDir == "" {
		return nil
	}
	cached, err := gather(ctx, t.session, t.device.Cached())
	compiled := len(slices.DeleteFunc(cached, func(hit bool) bool { return hit }))
	t.notef("executable cache: %d of %s compiled", compiled, phrase.Count(t.in.Count(), "instance"))
	return err
}

// openRecords is the leader's first writing in the run's folder.
func (t *trainer) openRecords(files map[string][]byte) (err error) {
	t.notef("training %s (%s) on %s: %s of %s, %s in %s, %s kernels",
		t.cfg.Model.Type, phrase.Count(t.device.parameters(), "parameter"), describeData(t.model.Train),
		phrase.Count(t.steps, "step"), phrase.Count(t.cfg.GlobalBatch, "sample"),
		phrase.Count(t.in.Replicas(), "replica"), phrase.Count(t.in.Count(), "instance"), t.identity.Kernels)
	columns, _ := t.in.Terminal()
	t.recorder, err = report.Start(report.Options{
		Folder: t.folder, Done: t.step, Steps: t.steps, GlobalBatch: t.cfg.GlobalBatch, Restarts: t.in.Attempt(),
		Progress: os.Stderr, Columns: columns, MetricsAddr: t.MetricsAddr,
	})
	if err != nil {
		return err
	}
	t.note = t.recorder.Note
	if err := t.recorder.Flush(); err != nil { // metrics.jsonl comes first: it marks the folder as a run's.
		return err
	}
	if t.step < t.steps { // The summary is the mark of a finished run.
		err = t.folder.RemoveAll(record.SummaryFile)
	}
	err = errors.Join(err, writeFile(t.folder, configFile, []byte(t.identity.Config)))
	for name, content := range files {
		err = errors.Join(err, writeFile(t.folder, name, content))
	}
	return err
}

func describeData(set Dataset) string {
	text := phrase.Count(set.Len(), "sample")
	if path := pathOf(set); data.IsBuiltin(path) {
		return text + " of the built-in UCI digits"
	} else if path != "" {
		return fmt.Sprintf("%s of %s", text, path)
	}
	return text
}
