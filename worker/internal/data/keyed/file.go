package keyed

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/data"
)

// Spec says what to read. No other column of the files is looked at.
type Spec struct {
	Train, Test      string
	Label, Normalize string   // as in data.Spec
	Time             string   // a column of the training file, or empty
	Columns          []string // of keys; a name may repeat
	Numeric          []string
	Requirements     data.Requirements // of the label and the numeric columns
}

// Load reads the training set, and the test set or nil.
func Load(spec Spec, share data.Share) (train, test Set, err error) {
	keys, err := loadKeys(source{spec.Train, spec.Columns, spec.Time}, share)
	if err != nil {
		return nil, nil, err
	}
	spec.Requirements.Chosen = append([]string{}, spec.Numeric...)
	if s := spec.Requirements.Schema; s != nil && (len(s.Columns) != len(spec.Numeric) || slices.ContainsFunc(s.Columns, spec.lacks)) {
		return nil, nil, fault.Inputf("data.numeric is %q, and the weights were trained on other columns; leave it as it was, or train from the start", spec.Numeric)
	}
	sets, err := data.Load(data.Spec{Train: spec.Train, Test: spec.Test, Label: spec.Label, Normalize: spec.Normalize, Task: data.Classification}, spec.Requirements, share)
	if err != nil {
		return nil, nil, err
	}
	dense, denseTest := sets.Train, sets.Test
	if err := spec.checkLabel(dense.Schema()); err != nil {
		return nil, nil, err
	}
	if train, err = join(dense, keys); err != nil || denseTest == nil {
		return train, nil, err
	}
	if keys, err = loadKeys(source{Path: spec.Test, Columns: spec.Columns}, share); err != nil {
		return nil, nil, err
	}
	test, err = join(denseTest, keys)
	return train, test, err
}

func (spec Spec) lacks(c data.Column) bool {
	return !slices.ContainsFunc(spec.Numeric, func(name string) bool { return strings.EqualFold(c.Name, name) })
}

func (spec Spec) checkLabel(dense data.Schema) error {
	inputs := slices.Concat(spec.Columns, spec.Numeric, []string{spec.Time})
	if slices.ContainsFunc(inputs, func(name string) bool { return strings.EqualFold(name, dense.Label) }) {
		return fault.Inputf("%s: the column %q is both the label and an input; name the label in data.label", spec.Train, dense.Label)
	}
	if classes := dense.Classes; len(classes) != 2 {
		return fault.Inputf("%s: the column %q has %d different labels, such as %.20q, and the recommender needs two, such as 0 and 1",
			spec.Train, dense.Label, len(classes), classes[:3])
	}
	return nil
}

// LoadInference reads a file, with or without labels, for a model that was trained on schema.
func LoadInference(path string, schema Schema, share data.Share) (Set, error) {
	keys, errKeys := loadKeys(source{Path: path, Columns: schema.Columns}, share)
	dense, errDense := data.LoadInference(path, nil, data.Spec{}, schema.Dense, nil, share)
	if err := cmp.Or(errKeys, errDense); err != nil {
		return nil, err
	}
	return join(dense, keys)
}

// file is a Set from a CSV file.
type file struct {
	*data.Set
	keys *keyBlob
}

func join(dense *data.Set, keys *keyBlob) (Set, error) {
	if dense.Len() != len(keys.starts) {
		return nil, fault.Inputf("%s changed while it was being read", dense.Path())
	}
	return file{dense, keys}, nil
}

func (f file) Schema() Schema {
	return Schema{Format: schemaFormat, Columns: f.keys.Columns, Dense: f.Set.Schema()}
}

func (f file) Fingerprint() string {
	return fmt.Sprintf("%s-%016x", f.Set.Fingerprint(), f.keys.hash)
}

func (f file) MostKeys(column int) int                { return int(f.keys.most[column]) }
func (f file) Keys(b *embedding.Batch, samples []int) { f.keys.fill(b, samples) }
func (f file) Numeric(dst []float32, samples []int)   { f.Features(dst, samples) }

func (f file) Labels(dst []float32, samples []int) { f.Set.Labels(nil, dst, samples) }
