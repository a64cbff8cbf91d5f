package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// entry is a step, or with scores an evaluation after step.Step.
type entry struct {
	at     time.Time
	step   record.Step
	scores *record.Scores
}

// journal writes the files that grow during a run.
type journal struct {
	folder               *instance.Folder
	done                 int
	events               string // this attempt's TensorBoard file; empty before the first write
	evaluated, validated int    // the step of the last of each on record
}

func (j *journal) write(entries []entry) error {
	var steps, evaluations, validations, events []byte
	if j.events == "" {
		if err := j.rewind(); err != nil {
			return err
		}
		now := time.Now()
		j.events = "tensorboard/" + eventsFile(now)
		events = appendStart(events, now, j.done+1)
	}
	for _, e := range entries {
		switch {
		case e.scores == nil:
			steps = e.step.AppendLine(steps)
		case e.scores.ValidationLoss != nil && e.step.Step > j.validated:
			j.validated = e.step.Step
			validations = record.Evaluation{Step: e.step.Step, Scores: *e.scores}.AppendLine(validations)
		case e.scores.ValidationLoss == nil && e.step.Step > j.evaluated:
			j.evaluated = e.step.Step
			evaluations = record.Evaluation{Step: e.step.Step, Scores: *e.scores}.AppendLine(evaluations)
		default:
			continue
		}
		events = appendScalars(events, e.at, e.step.Step, e.scalars())
	}
	return cmp.Or(
		appendTo(j.folder, record.MetricsFile, steps),
		appendTo(j.folder, record.EvaluationsFile, evaluations),
		appendTo(j.folder, record.ValidationFile, validations),
		appendTo(j.folder, j.events, events),
	)
}

func (e entry) scalars() []scalar {
	scalars := make([]scalar, 0, 4)
	add := func(tag string, value float64) { scalars = append(scalars, scalar{tag, value}) }
	if e.scores != nil {
		for name, value := range e.scores.All() {
			add(name, value)
		}
		return scalars
	}
	add("loss", e.step.Loss)
	add("lr", e.step.LR)
	if e.step.GradNorm != 0 {
		add("grad_norm", e.step.GradNorm)
	}
	if e.step.LossScale != 0 {
		add("loss_scale", e.step.LossScale)
	}
	return scalars
}

// rewind drops the lines of the steps that this attempt will run again.
func (j *journal) rewind() error {
	_, err := j.cut(record.MetricsFile)
	if err == nil {
		j.evaluated, err = j.cut(record.EvaluationsFile)
	}
	if _, absent := j.folder.Stat(record.ValidationFile); err == nil && absent == nil {
		j.validated, err = j.cut(record.ValidationFile)
	}
	return err
}

// cut returns the step of the last line that it keeps.
func (j *journal) cut(name string) (last int, err error) {
	var size int64
	last = -1
	err = readIfPresent(j.folder, name, func(r io.Reader) (err error) {
		size, last, err = record.UpTo(r, j.done)
		return err
	})
	if err != nil {
		return 0, err
	}
	return last, j.folder.Truncate(name, size)
}

func appendTo(folder *instance.Folder, name string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	file, err := folder.Append(name)
	if err == nil {
		_, err = file.Write(data)
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", name, err)
	}
	return nil
}

// readIfPresent calls read unless the file does not exist.
func readIfPresent(folder *instance.Folder, name string, read func(io.Reader) error) error {
	file, err := folder.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = read(file)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	return nil
}
