package keyed

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/data"
)

const schemaFormat = 1

// Schema is what a model must remember of its training data. It is stored as JSON.
type Schema struct {
	Format  int         `json:"format"`
	Columns []string    `json:"columns"` // of keys
	Dense   data.Schema `json:"dense"`   // the numeric columns, which its Features counts, and the two classes
}

// UnmarshalJSON refuses a schema of another format, or of another model.
func (s *Schema) UnmarshalJSON(text []byte) error {
	type fields Schema
	if err := json.Unmarshal(text, (*fields)(s)); err != nil {
		return err
	}
	if s.Format != schemaFormat || len(s.Dense.Classes) != 2 {
		return fmt.Errorf("it is damaged, or is not a recommender's schema of format %d", schemaFormat)
	}
	return nil
}

// Set is a data set. Its methods are safe for concurrent use, and those that fill a
// batch allocate nothing once the batch has grown to its size.
type Set interface {
	Len() int
	Labelled() bool
	// Path and EmptyLine are as in [data.Set], and zero for generated samples.
	Path() string
	EmptyLine() int
	Schema() Schema
	// Fingerprint identifies the samples, whatever their file's name or form.
	Fingerprint() string
	// MostKeys returns the size of the largest bag in one of the schema's Columns.
	MostKeys(column int) int

	// Keys fills b, reusing its memory. Times is left empty if the set has none.
	Keys(b *embedding.Batch, samples []int)
	// Numeric fills dst with Schema().Dense.Features values for each sample.
	Numeric(dst []float32, samples []int)
	// Labels fills dst with 0 or 1 for each sample.
	Labels(dst []float32, samples []int)
}

// reset empties a batch, and leaves each column at the start of its first bag.
func reset(b *embedding.Batch, columns int) {
	if len(b.Columns) != columns {
		b.Columns = make([]embedding.Bags, columns)
	}
	for i, bags := range b.Columns {
		b.Columns[i] = embedding.Bags{Keys: bags.Keys[:0], Offsets: append(bags.Offsets[:0], 0)}
	}
	b.Times = b.Times[:0]
}

// Predictions writes predictions.csv: the likelier class's label, and the probability of the second class.
type Predictions struct {
	out    *csv.Writer
	schema Schema
}

// NewPredictions starts the file. Close it.
func NewPredictions(w io.Writer, schema Schema) Predictions {
	out := csv.NewWriter(w)
	_ = out.Write([]string{"prediction", "probability"}) // Close returns any failure
	return Predictions{out, schema}
}

// Write adds the next sample's row, from its one logit.
func (p Predictions) Write(logit []float32) error {
	class, probability := 0, float32(1/(1+math.Exp(-float64(logit[0]))))
	if probability > 0.5 {
		class = 1
	}
	return p.out.Write([]string{data.AsText(p.schema.Dense.Classes[class]), strconv.FormatFloat(float64(probability), 'g', -1, 32)})
}

// Close writes what is left.
func (p Predictions) Close() error {
	p.out.Flush()
	return p.out.Error()
}
