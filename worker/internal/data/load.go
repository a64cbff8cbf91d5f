package data

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/polaunch/polaunch/internal/fault"
)

// The values of Spec.Normalize and Spec.Task.
const (
	Standard       = "standard"
	None           = "none"
	Auto           = "auto"
	Classification = "classification"
	Regression     = "regression"
	NextToken      = "next_token"
)

// Spec is the part of a config's data section that says what to read. docs/config.md describes each key.
type Spec struct {
	Train       string   `yaml:"train"`
	Test        string   `yaml:"test,omitempty"`
	Validation  string   `yaml:"validation,omitempty"` // a share of the training rows, or a file
	Label       string   `yaml:"label,omitempty"`      // a CSV column or an array of an .npz
	Ignore      []string `yaml:"ignore,omitempty,flow"`
	Categorical []string `yaml:"categorical,omitempty,flow"`
	Header      *bool    `yaml:"header,omitempty"`
	Tokens      string   `yaml:"tokens,omitempty"`
	Normalize   string   `yaml:"normalize"` // Standard if empty
	Task        string   `yaml:"task"`      // Auto if empty
}

// ValidationShare reads a value of Spec.Validation that is no file's name.
func ValidationShare(text string) (share float64, ok bool) {
	share, err := strconv.ParseFloat(text, 64)
	return share, err == nil || text == ""
}

// Check refuses values that mean nothing, without opening a file.
func (s Spec) Check(languageModel bool) error {
	share, isShare := ValidationShare(s.Validation)
	switch {
	case s.Train == "":
		return fault.Inputf("data.train must name a file")
	case !slices.Contains([]string{"", Standard, None}, s.Normalize):
		return fault.Inputf("data.normalize is %q; it must be %s or %s", s.Normalize, Standard, None)
	case languageModel && !slices.Contains([]string{"", Auto, NextToken}, s.Task):
		return fault.Inputf("data.task is %q; for a language model it must be %s or %s", s.Task, Auto, NextToken)
	case !languageModel && !slices.Contains([]string{"", Auto, Classification, Regression}, s.Task):
		return fault.Inputf("data.task is %q; it must be %s, %s or %s, or for a language model %s", s.Task, Auto, Classification, Regression, NextToken)
	case s.Tokens != "" && tokenWidths[s.Tokens] == 0:
		return fault.Inputf("data.tokens is %q; it must be bytes, uint16 or uint32", s.Tokens)
	case isShare && !(share >= 0 && share < 1):
		return fault.Inputf("data.validation is %s; it must be a file, or a share of the training rows, such as 0.1", s.Validation)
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

// Requirements are what the model asks of its data.
type Requirements struct {
	// Schema is that of the weights that training starts from. If it is nil, the training set decides.
	Schema *Schema
	// Resumed says that the Schema was learnt from this same training file.
	Resumed bool
	// Foreign says that the weights come with no schema, and so expect each column of numbers as one input, and the label unscaled.
	Foreign bool
	// AsIs is Foreign for the features alone.
	AsIs bool
	// Chosen lists the only features to read, possibly none, unless it is nil.
	Chosen []string
	// Context above 0 reads the files as tokens, in samples of that many. A Vocabulary of 0 is what the files need.
	Context, Vocabulary int
	// Module is nil for a built-in model.
	Module *Module
}

// source is everything that decides a blob.
type source struct {
	Requirements
	Path                string
	Role                role
	Label, Task, Tokens string
	Ignore, Categorical []string
	Header              *bool
	Standardize         bool
	content             []byte // in place of the file, if not nil
}

// Sets are a run's data. All but Train may be nil.
type Sets struct {
	Train, Validation, Test *Set
}

// Load reads the files of a spec. [Set.Split] holds out a share of the rows.
func Load(s Spec, required Requirements, share Share) (sets Sets, err error) {
	if required.Schema != nil {
		if err := s.agree(*required.Schema); err != nil {
			return sets, err
		}
		required.Vocabulary = required.Schema.Vocabulary
	}
	required.AsIs = required.AsIs || IsBuiltin(s.Train) // The digits are images.
	src := source{
		Requirements: required, Path: s.Train, Label: s.Label, Task: s.Task, Tokens: s.Tokens,
		Ignore: s.Ignore, Categorical: s.Categorical, Header: s.Header, Standardize: s.Normalize != None,
	}
	if sets.Train, err = src.load(share); err != nil {
		return sets, err
	}
	schema := sets.Train.Schema()
	if _, isShare := ValidationShare(s.Validation); isShare {
		s.Validation = ""
	}
	src.Role, src.Schema, src.Resumed = evaluation, &schema, required.Resumed && required.Context > 0
	vocabulary := max(schema.Vocabulary, required.Vocabulary)
	for _, other := range []struct {
		path string
		set  **Set
	}{{s.Validation, &sets.Validation}, {s.Test, &sets.Test}} {
		if other.path == "" {
			continue
		}
		src.Path = other.path
		if *other.set, err = src.load(share); err != nil {
			return sets, err
		}
		vocabulary = max(vocabulary, (*other.set).Schema().Vocabulary)
	}
	sets.Train.about.Schema.Vocabulary = vocabulary
	switch {
	case required.Context <= 0 || required.Vocabulary <= 0 || vocabulary <= required.Vocabulary:
		return sets, nil
	case required.Module != nil:
		return sets, fault.Inputf("%s is text, whose bytes need a vocabulary of %d, and the model scores %d tokens; give it token ids, or export it with a larger vocabulary",
			s.Train, byteVocabulary, required.Vocabulary)
	}
	return sets, fault.Inputf("model.vocabulary is %d, and the bytes of a text need %d", required.Vocabulary, byteVocabulary)
}

// LoadInference reads a file, with or without labels, for a model that was trained on schema.
// Of the spec, only what describes a file's form counts. If content is not nil, it stands for the file.
func LoadInference(path string, content []byte, s Spec, schema Schema, module *Module, share Share) (*Set, error) {
	required := Requirements{Schema: &schema, Context: schema.Context, Vocabulary: schema.Vocabulary, Module: module}
	return source{Requirements: required, Path: path, Role: inference, Header: s.Header, Tokens: s.Tokens, content: content}.load(share)
}

func (src source) load(share Share) (*Set, error) {
	blob, err := share.Blob(src, src.decode)
	if err != nil {
		return nil, err
	}
	return openSet(src, blob)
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
