package evaluate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
)

const maxSchemaBytes = 256 << 20

// Infer predicts every sample of --data with the weights of --from.
func Infer(ctx context.Context, s *session.Session, share data.Share) error {
	if mode := s.Config.OutputMode; len(s.Config.Outputs) > 0 || mode != "" && mode != "all" {
		s.Note("outputs and output_mode apply to train alone; infer writes a prediction for every sample")
	}
	for _, flag := range s.Config.SetForTraining() {
		s.Notef("%s applies to train alone, and has no effect here", flag)
	}
	var from *instance.Folder // the leader's alone
	schema, err := session.Decide(ctx, s, func() (text []byte, err error) {
		if from, err = s.In.ReadFolder(ctx, s.From); err != nil {
			return nil, err
		}
		if text, err = session.ReadFile(from, record.SchemaFile, maxSchemaBytes); err != nil {
			err = fault.Inputf("%s: %w", filepath.Join(s.From, record.SchemaFile), err)
		}
		return text, err
	})
	if err != nil {
		return err
	}
	inference, err := models.LoadInference(s.Config, s.From, schema, s.Data, share)
	if err != nil {
		return err
	}
	if inference.EmptyLine > 0 {
		s.Notef("%s:%d: empty rows such as this one get no prediction, so later rows move up in %s", s.Data, inference.EmptyLine, record.PredictionsFile)
	}
	if err := s.AgreeOnData(ctx, nil, inference.Test); err != nil {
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
	hash, err := e.loadTrained(ctx, from)
	if err != nil {
		return err
	}
	return e.predict(ctx, inference, hash)
}

// loadTrained loads a run's model.safetensors, and gives the leader that file's SHA-256.
func (e *Evaluator) loadTrained(ctx context.Context, from *instance.Folder) (hash string, err error) {
	var file *io.SectionReader
	sum := sha256.New()
	if e.Leader() {
		r, err := from.Open(record.WeightsFile)
		if err != nil {
			return "", err
		}
		if _, err := io.Copy(sum, r); err != nil {
			return "", err
		}
		file, hash = io.NewSectionReader(r, 0, r.Size()), hex.EncodeToString(sum.Sum(nil))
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
	var predictions []float32
	var collect func(float32)
	if e.Leader() {
		collect = func(p float32) { predictions = append(predictions, p) }
	}
	began := time.Now()
	scores, stop, err := e.Run(ctx, set, collect)
	elapsed := time.Since(began)
	switch {
	case err != nil:
		return err
	case stop != 0:
		return &fault.Stopped{Signal: stop, Err: errors.New("stopped before the last sample; nothing was written")}
	case !inference.Labelled:
		scores = record.Scores{}
	}
	summary, err := e.Summarize(ctx, e.Device, e.In.Kernels(), scores)
	if err != nil {
		return err
	}
	return e.Lead(ctx, func() error {
		if i := slices.IndexFunc(predictions, func(p float32) bool { return math.IsNaN(float64(p)) }); i >= 0 {
			return fault.Inputf("%s: sample %d gives scores that are not finite; look for a value far outside the training data's range", e.Data, i+1)
		}
		summary.Samples, summary.SamplesPerSecond = set.Len(), float64(set.Len())/elapsed.Seconds()
		summary.WeightsSHA256 = weightsHash
		err := folder.Replace(record.PredictionsFile, func(w io.Writer) error { return inference.Write(w, predictions) })
		if err == nil {
			err = folder.Replace(record.SummaryFile, summary.Write)
		}
		if err == nil {
			e.PrintResults(summary)
		}
		return err
	})
}
