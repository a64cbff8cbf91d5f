package train

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/evaluate"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// start brings the trainer to the point before its next step. Whatever can be wrong
// with the model or the data shows before anything in the run's folder changes.
func (t *trainer) start(ctx context.Context) (err error) {
	if err := t.AgreeOnData(ctx, t.model); err != nil {
		return err
	}
	if err := t.compile(); err != nil {
		return err
	}
	if err := t.announceCompile(ctx); err != nil {
		return err
	}
	t.Signals.Orderly.Store(true)
	if t.folder, err = t.ClaimFolder(ctx); err != nil {
		return err
	}
	t.store = &checkpoint.Store{Folder: t.folder}
	t.selection = t.newSelection()
	if err := t.restore(ctx); err != nil {
		return err
	}
	t.stopIfNoBetter()
	t.feed, t.clock = newFeed(t), newClock(t.Session)
	t.announceShortCalls()
	if err := t.Lead(ctx, t.openRecords); err != nil {
		return err
	}
	err = t.checkWeights(ctx)
	t.firstStep, t.speed.since = t.step, time.Now()
	return err
}

// plan is the order of the samples, the most steps of the run, and its config.yaml.
type plan struct {
	order    data.Order
	steps    int
	recorded string
}

// newPlan also fits the config to the data.
func newPlan(cfg *config.Config, train models.Dataset) (p plan, err error) {
	cfg.FitRows(train.Len())
	if p.order, err = data.NewOrder(train.Len(), cfg.GlobalBatch, cfg.RandomSeed, cfg.Data.Shuffle); err != nil {
		return p, err
	}
	// Recorded first, so that a schedule with no length of its own stretches with a resumed run.
	recorded, err := cfg.Record()
	p.steps, p.recorded = cfg.StepsFor(p.order.StepsPerEpoch()), string(recorded)
	for _, schedule := range []*optimizer.Schedule{&cfg.Optimizer.Schedule, &cfg.Embedding.Optimizer.Schedule} {
		if schedule.NeedsLength() {
			schedule.TotalSteps = p.steps
		}
	}
	return p, err
}

func (t *trainer) compile() error {
	p, err := newPlan(t.Config, t.model.Train)
	if err != nil {
		return err
	}
	t.order, t.steps = p.order, p.steps
	t.baseRate = *t.Config.Optimizer.ValuesFor("").LR
	if t.device, err = device.CompileTraining(t.Config, t.model); err != nil {
		return err
	}
	t.identity = checkpoint.Run{
		Release: version.Release, Replicas: t.In.Replicas(), Config: p.recorded,
		Data: session.Fingerprint("", t.model.Train).Value, Weights: device.DescribeWeights(t.device.LocalWeights(0)),
	}
	if t.model.Validation != nil {
		t.identity.Data += ", with validation on " + session.Fingerprint("", t.model.Validation).Value
	}
	if t.model.Test != nil && t.model.Test.Len() == 0 {
		t.model.Test = nil
	}
	switch {
	case t.model.Test == nil && t.Config.Evaluation.EverySteps > 0:
		err = t.Config.Explain(errors.New("evaluation.every_steps needs test data, and the program has none"))
	case t.model.Test != nil || t.model.Validation != nil:
		t.evaluator, err = evaluate.New(t.Session, t.model)
	}
	return err
}

// announceCompile names the options that have nothing to act on, and says how many instances the cache spared.
func (t *trainer) announceCompile(ctx context.Context) error {
	for _, notice := range slices.Concat(t.device.Notices(), t.Config.TableNotices(t.model.Tables)) {
		t.Note(notice)
	}
	if t.Config.ExecutableCacheDir == "" {
		return nil
	}
	cached, err := session.Gather(ctx, t.Session, t.device.Cached())
	compiled := len(slices.DeleteFunc(cached, func(hit bool) bool { return hit }))
	t.Notef("executable cache: %d of %s compiled", compiled, plural.Count(t.In.Count(), "instance"))
	return err
}

// openRecords is the leader's first writing in the run's folder.
func (t *trainer) openRecords() (err error) {
	if err := t.archiveFinished(); err != nil {
		return err
	}
	length := plural.Count(t.steps, "step")
	if t.Config.StopsEarly() {
		length = "up to " + length
	}
	t.Notef("training %s (%s) on %s: %s of %s, %s in %s, %s kernels",
		t.Config.Model.Type, plural.Count(t.device.Parameters(), "parameter"), describeData(t.model.Train),
		length, plural.Count(t.Config.GlobalBatch, "sample"),
		plural.Count(t.In.Replicas(), "replica"), plural.Count(t.In.Count(), "instance"), t.identity.Kernels)
	if t.model.Validation != nil {
		t.Notef("keeping the weights that do best on %s held out", plural.Count(t.model.Validation.Len(), "sample"))
	}
	columns, _ := t.In.Terminal()
	t.recorder, err = report.Start(report.Options{
		Folder: t.folder, Done: t.step, Steps: t.steps, GlobalBatch: t.Config.GlobalBatch, Restarts: t.In.Attempt(),
		Progress: os.Stderr, Columns: columns, MetricsAddr: t.MetricsAddr,
	})
	if err != nil {
		return err
	}
	t.Note = t.recorder.Note
	if err := t.recorder.Flush(); err != nil { // metrics.jsonl comes first: it marks the folder as a run's.
		return err
	}
	if t.step < t.steps { // The summary is the mark of a finished run.
		err = t.folder.RemoveAll(record.SummaryFile)
	}
	err = errors.Join(err, session.WriteFile(t.folder, record.ConfigFile, []byte(t.identity.Config)))
	for name, content := range t.model.Files {
		err = errors.Join(err, session.WriteFile(t.folder, name, content))
	}
	return err
}

func describeData(set models.Dataset) string {
	text := plural.Count(set.Len(), "sample")
	if path := session.PathOf(set); data.IsBuiltin(path) {
		return text + " of the built-in UCI digits"
	} else if path != "" {
		return text + " of " + path
	}
	return text
}

// Compile is polaunch compile. It reads the training data, which decides the model's shape.
func Compile(t session.Task, w io.Writer) error {
	cfg, err := config.Load(t.Source, config.Training)
	if err != nil {
		return err
	}
	stored, err := session.InitSchema(cfg)
	if err != nil {
		return err
	}
	module, err := t.FindModule(cfg)
	if err != nil {
		return err
	}
	model, err := models.Load(cfg, module, stored, nil)
	if err != nil {
		return err
	}
	p, err := newPlan(cfg, model.Train)
	if err != nil {
		return err
	}
	d, err := device.CompileTraining(cfg, model)
	if err != nil {
		return err
	}
	text := d.Report()
	for _, notice := range cfg.TableNotices(model.Tables) {
		text += notice + "\n"
	}
	if dir := cfg.ExecutableCacheDir; d.Cached() {
		text += fmt.Sprintf("found in the executable cache, %s\n", dir)
	} else if dir != "" {
		text += fmt.Sprintf("compiled into the executable cache, %s\n", dir)
	}
	if t.Out != "" {
		if err := d.Save(t.Out, map[string]string{"config": p.recorded}); err != nil {
			return err
		}
		text += fmt.Sprintf("saved to %s\n", t.Out)
	}
	_, err = io.WriteString(w, text)
	return err
}
