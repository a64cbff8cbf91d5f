package data

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
)

const schemaFormat = 2

// Schema is what a model must remember of its training data to read other data
// alike. It is stored as JSON, which keeps every bit of its numbers.
type Schema struct {
	Format int `json:"format"`

	Module bool `json:"module,omitempty"` // the user brought the model

	// Context is the length of a sample of tokens. If it is set, nothing after Vocabulary is.
	Context    int  `json:"context,omitempty"`
	TokenIDs   bool `json:"token_ids,omitempty"` // and not the bytes of a text
	Vocabulary int  `json:"vocabulary,omitempty"`

	Label      string   `json:"label,omitempty"`    // its name in the header
	LabelAt    int      `json:"label_at,omitempty"` // the Columns that come before it
	Regression bool     `json:"regression,omitempty"`
	Classes    []string `json:"classes,omitempty"` // by index
	// LabelUnit may follow the label of a regression, which then has a decimal comma if LabelComma is set.
	LabelUnit  string `json:"label_unit,omitempty"`
	LabelComma bool   `json:"label_comma,omitempty"`
	// Scale standardizes the label of a regression, if it is set.
	Scale *Scale `json:"label_scale,omitempty"`
	// Baseline is the label's mean, or each class's share, in the training data.
	Baseline []float64 `json:"baseline,omitempty"`

	Features int  `json:"features,omitempty"` // the model's inputs
	Pixels   bool `json:"pixels,omitempty"`   // they are bytes, divided by 255, and no Columns describe them
	// Shape is that of a sample that goes to a module as an array. No Columns describe its elements.
	Shape []int `json:"shape,omitempty"`
	// Header says that the Columns have names. Otherwise other files are matched by position.
	Header bool `json:"header,omitempty"`
	// NumberForm is set if the numbers have decimal commas or thousands points.
	NumberForm csvfile.NumberForm `json:"number_form,omitempty"`
	// Chosen says that the config listed the Columns, and so may have listed none.
	Chosen  bool     `json:"chosen,omitempty"`
	Columns []Column `json:"columns,omitempty"`
}

// Scale standardizes a number. One that never varied becomes 0.
type Scale struct {
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"deviation"`
}

// Apply returns x scaled. A nil Scale leaves it as it is.
func (s *Scale) Apply(x float64) float64 {
	switch {
	case s == nil:
		return x
	case s.Deviation == 0:
		return 0
	}
	return (x - s.Mean) / s.Deviation
}

// Undo returns the number that was scaled to y.
func (s *Scale) Undo(y float32) float64 {
	if s == nil {
		return float64(y)
	}
	return float64(float64(y)*s.Deviation) + s.Mean // The conversion forbids a fused multiply-add, so all CPUs agree.
}

// Outputs returns how many values a model predicts for a sample, or for a token.
func (s Schema) Outputs() int {
	switch {
	case s.Context > 0:
		return s.Vocabulary
	case s.Regression:
		return 1
	}
	return len(s.Classes)
}

// Sample returns the shape of one sample's features.
func (s Schema) Sample() []int {
	if s.Shape == nil {
		return []int{s.Features}
	}
	return s.Shape
}

// Inputs returns the Columns, or for images a column for each pixel.
func (s Schema) Inputs() []Column {
	if s.Pixels {
		return numbered(s.Features, &Scale{Deviation: 255})
	} else if s.Shape != nil {
		return numbered(s.Features, nil)
	}
	return s.Columns
}

// UnmarshalJSON reads a schema of any format, and refuses one that is newer or was edited.
func (s *Schema) UnmarshalJSON(text []byte) error {
	type fields Schema
	var stored struct {
		fields
		Columns json.RawMessage `json:"columns"`
		// Format 1 had columns of numbers alone, which it listed by name, if they had any.
		Mean, Deviation []float64
	}
	err := json.Unmarshal(text, &stored)
	*s = Schema(stored.fields)
	var names []string
	var columns any = &s.Columns
	if s.Format == 1 {
		columns = &names
	} else if s.Format != schemaFormat {
		return fmt.Errorf("it has format %d, and this release reads up to %d", s.Format, schemaFormat)
	}
	if err == nil && stored.Columns != nil {
		err = json.Unmarshal(stored.Columns, columns)
	}
	if err != nil || s.Features < 0 || s.Features > maxFeatures || s.Format == 1 && !s.upgrade(names, stored.Mean, stored.Deviation) || !s.sound() {
		return errors.New("it is damaged")
	}
	return nil
}

// upgrade completes a schema of format 1.
func (s *Schema) upgrade(names []string, mean, deviation []float64) bool {
	if names != nil && len(names) != s.Features || mean != nil && len(mean) != s.Features || len(deviation) != len(mean) {
		return false
	}
	s.Format, s.Header = schemaFormat, names != nil || s.Chosen
	if s.Context > 0 {
		s.Vocabulary = byteVocabulary
	} else if !s.Pixels {
		s.Columns = numbered(s.Features, nil)
	}
	for i := range s.Columns {
		if names != nil {
			s.Columns[i].Name = names[i]
		}
		if mean != nil {
			s.Columns[i].Scale = &Scale{mean[i], deviation[i]}
		}
	}
	return true
}

// numbered returns columns of numbers with the names 1, 2, ...
func numbered(n int, scale *Scale) []Column {
	columns := make([]Column, n)
	for i := range columns {
		columns[i] = Column{Name: strconv.Itoa(i + 1), Kind: kindNumber, Scale: scale}
	}
	return columns
}

func (s Schema) sound() bool {
	if s.Context > 0 {
		return s.Vocabulary > 0 && s.Vocabulary <= MaxVocabulary
	}
	return (s.Features > 0 || s.Chosen) && s.Outputs() > 0 && s.LabelAt >= 0 && s.LabelAt <= max(s.Features, len(s.Columns)) &&
		(s.Shape == nil || SameLayout(s.Shape, []int{s.Features})) && (s.Pixels || s.Features == newLayout(s).features) && (s.Baseline == nil || len(s.Baseline) == s.Outputs()) &&
		!slices.ContainsFunc(s.Columns, func(c Column) bool { return !c.sound() })
}

// layout says where a sample's values lie. A blob holds its numbers, then one index for each category, and
// so a sample's size does not grow with the words. The model sees the numbers, then one input for each word.
type layout struct {
	numbers, features int
	firstWord         []int // the input of each category's
}

func newLayout(s Schema) layout {
	if s.Pixels || s.Shape != nil {
		return layout{numbers: s.Features, features: s.Features}
	}
	var l layout
	for _, c := range s.Columns {
		l.numbers += c.numbers()
	}
	l.features = l.numbers
	for _, c := range s.Columns {
		if c.Kind == kindCategory {
			l.firstWord, l.features = append(l.firstWord, l.features), l.features+len(c.Words)
		}
	}
	return l
}

func (l layout) stored() int { return l.numbers + len(l.firstWord) }

// LabelsOnly returns the schema of a table from which only a column of classes is read.
func LabelsOnly(column string, classes ...string) Schema {
	return Schema{Format: schemaFormat, Header: true, Chosen: true, Label: column, Classes: classes}
}
