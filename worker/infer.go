package worker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/data/keyed"
	"github.com/polaunch/polaunch/worker/internal/report"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

const maxSchemaBytes = 256 << 20

// subject is a model whose Test is the data to predict.
type subject struct {
	Model
	labelled  bool
	emptyLine int // of the first empty row, or 0
	write     func(w io.Writer, predictions []float32) error
}

// infer predicts every sample of --data with the weights of --from.
func (s *session) infer(ctx context.Context, share data.Share) error {
	if mode := s.cfg.OutputMode; len(s.cfg.Outputs) > 0 || mode != "" && mode != "all" {
		s.note("outputs and output_mode apply to train alone; infer writes a prediction for every sample")
	}
	for _, flag := range s.cfg.SetForTraining() {
		s.notef("%s applies to train alone, and has no effect here", flag)
	}
	var from *instance.Folder // the leader's alone
	schema, err := decide(ctx, s, func() (text []byte, err error) {
		if from, err = s.in.ReadFolder(ctx, s.From); err != nil {
			return nil, err
		}
		text, err = readFile(from, schemaFile, maxSchemaBytes)
		return text, s.badSchema(err)
	})
	if err != nil {
		return err
	}
	subject, err := s.loadSubject(schema, share)
	if err != nil {
		return err
	}
	if subject.emptyLine > 0 {
		s.notef("%s:%d: empty rows such as this one get no prediction, so later rows move up in %s", s.Data, subject.emptyLine, predictionsFile)
	}
	if err := s.agreeOnData(ctx, nil, subject.Test); err != nil {
		return err
	}
	e, err := s.newEvaluator(subject.Model)
	if err != nil {
		return err
	}
	defer e.device.Close()
	if err := s.attach(ctx, e.device, s.in.Kernels()); err != nil {
		return err
	}
	if err := s.openTables(subject.Model, e.device, s.in.Kernels()); err != nil {
		return err
	}
	defer s.tables.Close()
	hash, err := e.loadTrained(ctx, from)
	if err != nil {
		return err
	}
	return e.predict(ctx, subject, hash)
}

// loadSubject reads --data as the text of the run's schema.json describes it.
func (s *session) loadSubject(schemaText []byte, share data.Share) (subject, error) {
	if s.cfg.Model.Type == config.Recommender {
		var schema keyed.Schema
		if err := json.Unmarshal(schemaText, &schema); err != nil {
			return subject{}, s.badSchema(err)
		}
		return inferRecommender(s.cfg, schema, s.Data, share)
	}
	var schema data.Schema
	if err := json.Unmarshal(schemaText, &schema); err != nil {
		return subject{}, s.badSchema(err)
	}
	set, err := data.LoadInference(s.Data, schema, share)
	if err != nil {
		return subject{}, err
	}
	write := func(w io.Writer, predictions []float32) error { return data.WritePredictions(w, schema, predictions) }
	return subject{builtin(s.cfg.Model, schema, nil, set), set.Labelled(), set.EmptyLine(), write}, nil
}

func (s *session) badSchema(err error) error {
	if err != nil {
		return fault.Inputf("%s: %w", filepath.Join(s.From, schemaFile), err)
	}
	return nil
}

// loadTrained loads a run's model.safetensors, and gives the leader that file's SHA-256.
func (e *evaluator) loadTrained(ctx context.Context, from *instance.Folder) (hash string, err error) {
	var file *io.SectionReader
	sum := sha256.New()
	if e.leader() {
		r, err := from.Open(record.WeightsFile)
		if err != nil {
			return "", err
		}
		if _, err := io.Copy(sum, r); err != nil {
			return "", err
		}
		file = io.NewSectionReader(r, 0, r.Size())
	}
	return hex.EncodeToString(sum.Sum(nil)), e.loadWeights(ctx, e.device, filepath.Join(e.From, record.WeightsFile), file)
}

// predict writes predictions.csv and summary.json.
func (e *evaluator) predict(ctx context.Context, subject subject, weightsHash string) error {
	set := subject.Test
	folder, err := e.claimFolder(ctx)
	if err != nil {
		return err
	}
	var predictions []float32
	var collect func(float32)
	if e.leader() {
		collect = func(p float32) { predictions = append(predictions, p) }
	}
	began := time.Now()
	scores, stop, err := e.run(ctx, set, collect)
	elapsed := time.Since(began)
	switch {
	case err != nil:
		return err
	case stop != 0:
		return &fault.Stopped{Signal: stop, Err: errors.New("stopped before the last sample; nothing was written")}
	case !subject.labelled:
		scores = record.Scores{}
	}
	summary, err := e.summarize(ctx, e.device, e.in.Kernels(), scores)
	if err != nil {
		return err
	}
	return e.lead(ctx, func() error {
		if i := slices.IndexFunc(predictions, func(p float32) bool { return math.IsNaN(float64(p)) }); i >= 0 {
			return fault.Inputf("%s: sample %d gives scores that are not finite; look for a value far outside the training data's range", e.Data, i+1)
		}
		summary.Samples, summary.SamplesPerSecond = set.Len(), float64(set.Len())/elapsed.Seconds()
		summary.WeightsSHA256 = weightsHash
		err := folder.Replace(predictionsFile, func(w io.Writer) error { return subject.write(w, predictions) })
		if err == nil {
			err = report.WriteSummary(folder, summary)
		}
		if err == nil {
			e.printResults(summary)
		}
		return err
	})
}
