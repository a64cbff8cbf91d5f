package evaluate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// Infer predicts every sample of --data with the weights of --from.
func Infer(ctx context.Context, s *session.Session, module *models.Module, share data.Share) error {
	if mode := s.Config.OutputMode; len(s.Config.Outputs) > 0 || mode != "" && mode != "all" {
		s.Note("outputs and output_mode apply to train alone; infer writes a prediction for every sample")
	}
	for _, flag := range s.Config.SetForTraining() {
		s.Notef("%s applies to train alone, and has no effect here", flag)
	}
	stored, err := s.StoredSchema(ctx)
	if err != nil {
		return err
	}
	inference, err := models.LoadInference(s.Config, module, stored, s.Data, share)
	if err != nil {
		return err
	}
	if inference.EmptyLine > 0 {
		s.Notef("%s:%d: empty rows such as this one get no prediction, so later rows move up in %s", s.Data, inference.EmptyLine, record.PredictionsFile)
	}
	if err := s.AgreeOnData(ctx, inference.Model); err != nil {
		return err
	}
	e, err := New(s, inference.Model)
	if err != nil {
		return err
	}
	defer e.Device.Close()
	if err := s.Attach(ctx, e.Device, s.In.Kernels()); err != nil {
		return err
	}
	if err := s.OpenTables(inference.Model, e.Device, s.In.Kernels()); err != nil {
		return err
	}
	defer s.Tables.Close()
	hash, err := e.loadTrained(ctx)
	if err != nil {
		return err
	}
	return e.predict(ctx, inference, hash)
}

// loadTrained loads a run's model.safetensors, and gives the leader that file's SHA-256.
func (e *Evaluator) loadTrained(ctx context.Context) (hash string, err error) {
	var file *io.SectionReader
	if e.Leader() {
		from, err := e.In.ReadFolder(ctx, e.From)
		if err != nil {
			return "", err
		}
		r, err := from.Open(record.WeightsFile)
		if err != nil {
			return "", err
		}
		if hash, err = record.HashWeights(r); err != nil {
			return "", err
		}
		file = io.NewSectionReader(r, 0, r.Size())
		summary, err := session.ReadSummary(from)
		if err = cmp.Or(err, summary.CheckWeights(e.From, hash)); err != nil {
			return "", err
		}
	}
	return hash, e.LoadWeights(ctx, e.Device, filepath.Join(e.From, record.WeightsFile), file)
}

// predict writes predictions.csv and summary.json.
func (e *Evaluator) predict(ctx context.Context, inference models.Inference, weightsHash string) error {
	set := inference.Test
	folder, err := e.ClaimFolder(ctx)
	if err != nil {
		return err
	}
	var result record.Result
	score := func(out models.Predictions) (err error) {
		var stop syscall.Signal
		if result, stop, err = e.Score(ctx, set, out); stop != 0 {
			return &fault.Stopped{Signal: stop, Err: errors.New("stopped before the last sample; nothing was written")}
		}
		return err
	}
	began := time.Now()
	if e.Leader() {
		err = folder.Replace(record.PredictionsFile, func(w io.Writer) error {
			out, err := inference.Start(w)
			if err != nil {
				return err
			}
			return cmp.Or(score(out), out.Close())
		})
	} else {
		err = score(nil)
	}
	if err != nil {
		return err
	} else if !inference.Labelled {
		result = record.Result{}
	}
	speed := float64(set.Len()) / time.Since(began).Seconds()
	summary, err := e.Summarize(ctx, e.Device, e.In.Kernels(), result)
	if err != nil {
		return err
	}
	summary.Samples, summary.SamplesPerSecond, summary.WeightsSHA256 = set.Len(), speed, weightsHash
	return e.Lead(ctx, func() error {
		err := folder.Replace(record.SummaryFile, summary.Write)
		if err == nil {
			e.PrintResults(summary)
		}
		return err
	})
}
