package worker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/report"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

const maxSchemaBytes = 256 << 20

// infer predicts every sample of --data with the weights of --from.
func (s *session) infer(ctx context.Context, share data.Share) error {
	var from *instance.Folder // the leader's alone
	schema, err := decide(ctx, s, func() (schema data.Schema, err error) {
		if from, err = s.in.OpenFolder(ctx, s.From); err != nil {
			return schema, err
		}
		return readSchema(from)
	})
	if err != nil {
		return err
	}
	set, err := data.LoadInference(s.Data, schema, share)
	if err != nil {
		return err
	}
	model := builtin(s.cfg.Model, schema, nil, set)
	if err := s.agreeOnData(ctx, nil, model.Test); err != nil {
		return err
	}
	e, err := s.newEvaluator(model)
	if err != nil {
		return err
	}
	defer e.device.Close()
	if err := s.attach(ctx, e.device, s.in.Kernels()); err != nil {
		return err
	}
	var hash string
	err = s.loadWeights(ctx, e.device, func(weights []replica.Weight) (err error) {
		hash, err = readTrained(from, weights)
		return err
	})
	if err != nil {
		return err
	}
	return e.predict(ctx, fileData{set}, hash)
}

func readSchema(from *instance.Folder) (schema data.Schema, err error) {
	text, err := readFile(from, schemaFile, maxSchemaBytes)
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if err != nil {
		return schema, fault.Inputf("%s: %w", filepath.Join(from.Path(), schemaFile), err)
	}
	return schema, nil
}

// readTrained fills weights from a run's model.safetensors, and returns that file's SHA-256.
func readTrained(from *instance.Folder, weights []replica.Weight) (hash string, err error) {
	path := filepath.Join(from.Path(), weightsFile)
	r, err := from.Open(weightsFile)
	if err != nil {
		return "", err
	}
	f, err := safetensors.NewFile(r, r.Size())
	if err != nil {
		return "", fault.Inputf("%s: %w", path, err)
	}
	if err := readWeights(path, f, weights); err != nil {
		return "", err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, r)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// predict writes predictions.csv and summary.json.
func (e *evaluator) predict(ctx context.Context, set fileData, weightsHash string) error {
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
	scores, stopped, err := e.run(ctx, set, collect)
	elapsed := time.Since(began)
	switch {
	case err != nil:
		return err
	case stopped:
		return errors.New("stopped before the last sample; nothing was written")
	case !set.Labelled():
		scores = record.Scores{}
	}
	accounts, err := gather(ctx, e.session, account{Sent: e.in.World().BytesSent()})
	if err != nil {
		return err
	}
	return e.lead(ctx, func() error {
		summary := e.summarize(e.device, e.in.Kernels(), scores, accounts)
		summary.Samples, summary.SamplesPerSecond = set.Len(), float64(set.Len())/elapsed.Seconds()
		summary.WeightsSHA256 = weightsHash
		err := folder.Replace(predictionsFile, func(w io.Writer) error { return data.WritePredictions(w, set.Schema(), predictions) })
		if err == nil {
			err = report.WriteSummary(folder, summary)
		}
		if err == nil {
			e.printResults(summary)
		}
		return err
	})
}
