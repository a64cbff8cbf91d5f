// Package record defines what a run's folder says about the run: the lines of
// metrics.jsonl, evaluations.jsonl and validation.jsonl, and summary.json. Users' scripts
// read these, so a field, once written, keeps its name and meaning.
//
// It imports nothing else of the trainer.
package record
