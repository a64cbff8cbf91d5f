package data

import (
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
)

// Predictions writes predictions.csv, a row at a time.
type Predictions struct {
	out    *csv.Writer
	schema Schema
	ids    table // read again beside the samples, or nil
	idAt   int
	row    []string
	chance []float64
}

// NewPredictions starts the file for the samples of an inference's set. Close it.
func (s *Set) NewPredictions(w io.Writer) (p *Predictions, err error) {
	p = &Predictions{out: csv.NewWriter(w), schema: s.Schema(), idAt: s.about.ID, row: []string{"prediction"}}
	for _, class := range p.schema.Classes {
		p.row = append(p.row, "probability_"+class)
	}
	if p.schema.Context == 0 && p.idAt != noColumn {
		if p.ids, err = s.source.open(); err != nil {
			return nil, err
		}
		name := "id"
		if p.ids.HasHeader() {
			name = AsText(p.ids.Columns()[p.idAt])
		}
		p.row = append(p.row, name)
	}
	_ = p.out.Write(p.row) // Close returns the error
	return p, nil
}

// Write adds the next sample's row, from the model's outputs. For a language model, that is the likeliest token.
func (p *Predictions) Write(outputs []float32) error {
	if p.schema.Classes == nil {
		bits := 32
		if s := p.schema.Scale; s != nil && math.Abs(s.Mean) > 1000*s.Deviation { // A float32 would lose what the model knows.
			bits = 64
		}
		p.row = append(p.row[:0], strconv.FormatFloat(p.schema.Scale.Undo(outputs[0]), 'g', -1, bits))
	} else {
		p.row = append(p.row[:0], AsText(p.schema.Classes[slices.Index(outputs, slices.Max(outputs))]))
		p.chance = Softmax(p.chance[:0], outputs)
		for _, chance := range p.chance {
			p.row = append(p.row, strconv.FormatFloat(chance, 'g', -1, 32))
		}
	}
	if p.ids != nil {
		if !p.ids.Next() {
			return fault.Inputf("the input changed while it was being read")
		}
		p.row = append(p.row, AsText(p.ids.Cell(p.idAt)))
	}
	return p.out.Write(p.row)
}

// Close writes what is left.
func (p *Predictions) Close() error {
	if p.ids != nil {
		p.ids.Close()
	}
	p.out.Flush()
	return p.out.Error()
}

// Softmax appends the probabilities that logits stand for.
func Softmax(dst []float64, logits []float32) []float64 {
	first, top, sum := len(dst), slices.Max(logits), 0.0
	for _, logit := range logits {
		dst = append(dst, math.Exp(float64(logit)-float64(top)))
		sum += dst[len(dst)-1]
	}
	for i := range logits {
		dst[first+i] /= sum
	}
	return dst
}

// AsText returns a user's text for a CSV file, in a form that no spreadsheet runs as a formula.
func AsText(text string) string {
	if len(text) > 1 && strings.ContainsRune("=+-@", rune(text[0])) {
		if x, err := strconv.ParseFloat(text, 64); err != nil || math.IsInf(x, 0) {
			return "'" + text
		}
	}
	return text
}
