package data

import (
	"errors"
	"fmt"
)

const schemaFormat = 1

// Schema is what a model must remember of its training data to read other data
// alike. It is stored as JSON, which keeps every bit of its numbers.
type Schema struct {
	Format int `json:"format"`
	// Context is the length of a sample of text. If it is set, nothing below is.
	Context int `json:"context,omitempty"`

	Features int  `json:"features,omitempty"`
	Pixels   bool `json:"pixels,omitempty"` // the features are divided by 255
	// Mean and Deviation standardize each feature, if they are set.
	Mean      []float64 `json:"mean,omitempty"`
	Deviation []float64 `json:"deviation,omitempty"`

	// Columns and Label are names from a header. Data without one is read by position:
	// LabelAt features come before the label.
	Columns []string `json:"columns,omitempty"`
	Label   string   `json:"label,omitempty"`
	LabelAt int      `json:"label_at,omitempty"`
	// Chosen says that the config listed the Columns, and so may have listed none.
	Chosen bool `json:"chosen,omitempty"`

	Regression bool     `json:"regression,omitempty"`
	Classes    []string `json:"classes,omitempty"` // by index
}

// Outputs returns how many values a model predicts for a sample, or for a byte of text.
func (s Schema) Outputs() int {
	switch {
	case s.Context > 0:
		return 256
	case s.Regression:
		return 1
	}
	return len(s.Classes)
}

// check guards against a stored schema that is newer or was edited.
func (s Schema) check() error {
	if s.Format != schemaFormat {
		return fmt.Errorf("has format %d, and this release reads format %d", s.Format, schemaFormat)
	}
	fits := func(n int) bool { return n == 0 || n == s.Features }
	if s.Context <= 0 && s.Features <= 0 && !s.Chosen || s.Outputs() == 0 || s.LabelAt < 0 || s.LabelAt > s.Features ||
		!fits(len(s.Columns)) || !fits(len(s.Mean)) || len(s.Deviation) != len(s.Mean) {
		return errors.New("is damaged")
	}
	return nil
}

// normalize writes one sample's features as the model sees them.
func (s Schema) normalize(dst []float32, features []float64) {
	for i, x := range features {
		switch {
		case s.Pixels:
			x /= 255
		case s.Mean == nil:
		case s.Deviation[i] == 0:
			x = 0
		default:
			x = (x - s.Mean[i]) / s.Deviation[i]
		}
		dst[i] = float32(x)
	}
}

// LabelsOnly returns the schema of a table from which only a column of classes is read.
func LabelsOnly(column string, classes ...string) Schema {
	return Schema{Format: schemaFormat, Chosen: true, Label: column, Classes: classes}
}
