package report

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"time"

	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/tensorboard"
)

// entry is a step, or with scores an evaluation after step.Step.
type entry struct {
	at     time.Time
	step   record.Step
	scores *record.Scores
}

// journal writes the files that grow during a run.
type journal struct {
	folder    Folder
	done      int
	events    string // this attempt's TensorBoard file; empty before the first write
	evaluated int    // the step of the last evaluation on record
}

func (j *journal) write(ctx context.Context, entries []entry) error {
	var steps, evaluations, events []byte
	if j.events == "" {
		if err := j.rewind(ctx); err != nil {
			return err
		}
		now := time.Now()
		j.events = "tensorboard/" + tensorboard.FileName(now)
		events = tensorboard.AppendStart(events, now, j.done+1)
	}
	for _, e := range entries {
		switch {
		case e.scores == nil:
			steps = e.step.AppendLine(steps)
		case e.step.Step > j.evaluated:
			j.evaluated = e.step.Step
			evaluations = record.Evaluation{Step: e.step.Step, Scores: *e.scores}.AppendLine(evaluations)
		default:
			continue
		}
		events = tensorboard.AppendScalars(events, e.at, e.step.Step, e.scalars())
	}
	for _, file := range []struct {
		name string
		data []byte
	}{{record.MetricsFile, steps}, {record.EvaluationsFile, evaluations}, {j.events, events}} {
		if len(file.data) == 0 {
			continue
		}
		if err := j.folder.Append(ctx, file.name, file.data); err != nil {
			return fmt.Errorf("writing %s: %w", file.name, err)
		}
	}
	return nil
}

func (e entry) scalars() []tensorboard.Scalar {
	scalars := make([]tensorboard.Scalar, 0, 4)
	add := func(tag string, value float64) { scalars = append(scalars, tensorboard.Scalar{Tag: tag, Value: value}) }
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
func (j *journal) rewind(ctx context.Context) error {
	j.evaluated = -1
	err := keepLines(ctx, j.folder, record.MetricsFile, record.Steps, func(s record.Step) bool { return s.Step <= j.done })
	if err != nil {
		return err
	}
	return keepLines(ctx, j.folder, record.EvaluationsFile, record.Evaluations, func(e record.Evaluation) bool {
		if e.Step <= j.done {
			j.evaluated = e.Step
		}
		return e.Step <= j.done
	})
}

// keepLines rewrites a file up to the first line that keep refuses. A line damaged by a
// power cut ends it too, so that it cannot stand between a user and their checkpoint.
func keepLines[T interface{ AppendLine([]byte) []byte }](ctx context.Context, folder Folder, name string,
	parse func(io.Reader) iter.Seq2[T, error], keep func(T) bool,
) error {
	old, err := folder.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	defer old.Close()
	err = folder.Write(ctx, name, func(w io.Writer) error {
		out := bufio.NewWriterSize(w, 256<<10)
		for line, err := range parse(old) {
			if err != nil && !errors.Is(err, record.ErrDamaged) {
				return err
			}
			if err != nil || !keep(line) {
				break
			}
			_, _ = out.Write(line.AppendLine(out.AvailableBuffer())) // Flush returns the error
		}
		return out.Flush()
	})
	if err != nil {
		return fmt.Errorf("rewinding %s: %w", name, err)
	}
	return nil
}
