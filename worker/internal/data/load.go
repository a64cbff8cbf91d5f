package data

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"

	"github.com/polaunch/polaunch/internal/fault"
)

// The values of Spec.Normalize and Spec.Task.
const (
	Standard       = "standard"
	None           = "none"
	Classification = "classification"
	Regression     = "regression"
)

// Spec is the part of a config's data section that says what to read.
type Spec struct {
	Train     string   `yaml:"train"`
	Test      string   `yaml:"test,omitempty"`
	Label     string   `yaml:"label,omitempty"`       // a CSV column or an array of an .npz
	Ignore    []string `yaml:"ignore,omitempty,flow"` // CSV columns that are not features
	Normalize string   `yaml:"normalize"`             // Standard if empty
	Task      string   `yaml:"task"`                  // Classification if empty
}

// Check refuses values that mean nothing, without opening a file.
func (s Spec) Check() error {
	switch {
	case s.Train == "":
		return fault.Inputf("data.train must name a file")
	case s.Normalize != "" && s.Normalize != Standard && s.Normalize != None:
		return fault.Inputf("data.normalize is %q; it must be %s or %s", s.Normalize, Standard, None)
	case s.Task != "" && s.Task != Classification && s.Task != Regression:
		return fault.Inputf("data.task is %q; it must be %s or %s", s.Task, Classification, Regression)
	}
	return nil
}

// Share returns the bytes that fill writes. It may run fill in one process and
// hand the result to all that ask for the same key. Nil keeps a private copy.
type Share func(key string, fill func(io.Writer) error) ([]byte, error)

// role is what a set is for. It picks the arrays of an archive that holds several sets.
type role int

const (
	training role = iota
	evaluation
	inference // the labels may be absent
)

// source is everything that decides a blob.
type source struct {
	Path        string
	Role        role
	Label       string
	Ignore      []string
	Standardize bool
	// Schema must be matched. For training it holds only what the config says.
	Schema Schema
}

// Load reads the training set, and the test set or nil. A context above 0 reads
// the files as text, in samples of that many bytes.
func Load(spec Spec, context int, share Share) (train, test *Set, err error) {
	return spec.load(Schema{Context: context}, share)
}

// LoadColumns is Load for CSV files of which only the label and the named features,
// possibly none, are to be read.
func LoadColumns(spec Spec, features []string, share Share) (train, test *Set, err error) {
	return spec.load(Schema{Chosen: true, Columns: features}, share)
}

func (s Spec) load(known Schema, share Share) (train, test *Set, err error) {
	if err := s.Check(); err != nil {
		return nil, nil, err
	}
	known.Regression = s.Task == Regression
	train, err = load(source{
		Path: s.Train, Role: training, Label: s.Label, Ignore: s.Ignore, Standardize: s.Normalize != None, Schema: known,
	}, share)
	if err != nil || s.Test == "" {
		return train, nil, err
	}
	test, err = load(source{Path: s.Test, Role: evaluation, Schema: train.Schema()}, share)
	return train, test, err
}

// LoadInference reads a file, with or without labels, for a model that was trained on schema.
func LoadInference(path string, schema Schema, share Share) (*Set, error) {
	if err := schema.check(); err != nil {
		return nil, fault.Inputf("the run's description of its data %w", err)
	}
	return load(source{Path: path, Role: inference, Schema: schema}, share)
}

func load(src source, share Share) (*Set, error) {
	blob, err := share.Blob(src, src.decode)
	if err != nil {
		return nil, err
	}
	return openSet(src.Path, blob)
}

// Blob returns what fill writes. Its recipe is everything that decides those bytes.
func (s Share) Blob(recipe any, fill func(io.Writer) error) ([]byte, error) {
	if s == nil {
		var blob bytes.Buffer
		err := fill(&blob)
		return blob.Bytes(), err
	}
	key, err := json.Marshal(recipe)
	if err != nil {
		return nil, err
	}
	return s(fmt.Sprintf("data-%x", sha256.Sum224(key)), fill)
}
