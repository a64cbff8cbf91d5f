package record

import (
	"os"
	"path/filepath"
)

// The files in a run's folder.
const (
	MetricsFile      = "metrics.jsonl"
	EvaluationsFile  = "evaluations.jsonl"
	ValidationFile   = "validation.jsonl"
	SummaryFile      = "summary.json"
	WeightsFile      = "model.safetensors"
	ConfigFile       = "config.yaml"
	OutputsFile      = "outputs.safetensors"
	TraceFile        = "trace.json"
	SchemaFile       = "schema.json"
	TransformersFile = "config.json"
	PredictionsFile  = "predictions.csv"
	PageFile         = "report.html"
	// ModuleFolder holds a copy of an ONNX model's files, which infer and a resume read.
	ModuleFolder = "model-file"
	// FinishedFolder holds a copy of the run for each end that it has been resumed from.
	FinishedFolder = "finished"
)

// Has reports whether a local folder has a file.
func Has(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// Unfinished reports whether a local folder holds a training run that is going on, or stopped
// before its end. Any weights in it are those of an earlier end, from which it was extended.
func Unfinished(dir string) bool { return Has(dir, MetricsFile) && !Has(dir, SummaryFile) }
