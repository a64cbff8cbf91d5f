package data

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"runtime"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/safetensors"
)

// A blob is: features, padding to 4 bytes, a 4-byte label for each sample if it has
// labels, a description as JSON, and the description's length in 4 bytes. It lives
// only as long as its job, so it carries no version.
type description struct {
	Schema      Schema
	Samples     int
	Labelled    bool
	Bytes       bool // the features are bytes: pixels or text. Otherwise they are float32, or int32 tokens.
	Rows        bool // each sample of tokens ends in a target of its own, and not in the next one's first token
	ID          int  // the file's column of ids, or noColumn
	Notes       []string
	Fingerprint string
	EmptyLine   int
}

// Set is a decoded data set. It is read-only, and so safe for concurrent use.
// Its methods for batches take sample indexes, and allocate nothing.
type Set struct {
	about    description
	source   source
	layout   layout
	rows     []int32 // the blob's samples that are this set's, or nil for all
	features []byte
	labels   []byte
}

func openSet(src source, blob []byte) (*Set, error) {
	s, path := &Set{source: src}, src.Path
	end := len(blob) - 4
	if end < 0 || int(binary.LittleEndian.Uint32(blob[end:])) > end {
		return nil, fmt.Errorf("the decoded copy of %s is incomplete", path)
	}
	start := end - int(binary.LittleEndian.Uint32(blob[end:]))
	if err := json.Unmarshal(blob[start:end], &s.about); err != nil {
		return nil, fmt.Errorf("the decoded copy of %s is damaged: %w", path, err)
	}
	s.features, s.layout = blob[:start], newLayout(s.about.Schema)
	if s.about.Labelled && s.about.Schema.Context == 0 {
		split := start - 4*s.about.Samples
		s.features, s.labels = blob[:split], blob[split:start]
	}
	return s, nil
}

// Path returns where the set came from.
func (s *Set) Path() string { return s.source.Path }

// Len returns the number of samples.
func (s *Set) Len() int {
	if s.rows != nil {
		return len(s.rows)
	}
	return s.about.Samples
}

func (s *Set) row(sample int) int {
	if s.rows != nil {
		return int(s.rows[sample])
	}
	return sample
}

// Notes returns what the user should know of how the file was read, a line each.
func (s *Set) Notes() []string { return s.about.Notes }

// Labelled reports whether the samples have labels. Text always has.
func (s *Set) Labelled() bool { return s.about.Labelled }

// Schema returns the training set's schema.
func (s *Set) Schema() Schema { return s.about.Schema }

// Fingerprint identifies the decoded samples, whatever the file's name or form.
func (s *Set) Fingerprint() string { return s.about.Fingerprint }

// EmptyLine returns the line of the first empty row among a CSV file's samples, or 0.
func (s *Set) EmptyLine() int { return s.about.EmptyLine }

// Features fills dst with Schema().Features values for each of the samples.
func (s *Set) Features(dst []float32, samples []int) {
	width, kernels := s.about.Schema.Features, kernel.Best() // all sets give the same bits
	if s.about.Bytes {
		s.touch(samples, width)
	}
	for i, sample := range samples {
		row := dst[i*width:][:width]
		if s.about.Bytes {
			kernels.DivBytes(row, s.features[s.row(sample)*width:][:width], 255)
			continue
		}
		stored := safetensors.View[float32](s.features)[s.row(sample)*s.layout.stored():]
		clear(row[copy(row, stored[:s.layout.numbers]):])
		for j, first := range s.layout.firstWord {
			if index := int(stored[s.layout.numbers+j]); index >= 0 {
				row[first+index] = 1
			}
		}
	}
}

// touch starts all of a batch's cache misses at once. Converting it would take them one by one.
func (s *Set) touch(samples []int, width int) {
	const cacheLine = 64
	var sum byte
	for _, sample := range samples {
		row := s.features[s.row(sample)*width:][:width]
		for i := 0; i < len(row); i += cacheLine {
			sum += row[i]
		}
	}
	runtime.KeepAlive(sum)
}

// Label returns a sample's class index, which is negative for a class that the model lacks, or else its scaled target. A missing one is NaN.
func (s *Set) Label(sample int) float32 {
	switch {
	case !s.about.Labelled:
	case s.about.Schema.Regression:
		return safetensors.View[float32](s.labels)[s.row(sample)]
	case safetensors.View[int32](s.labels)[s.row(sample)] != noLabel:
		return float32(safetensors.View[int32](s.labels)[s.row(sample)])
	}
	return float32(math.NaN())
}

// Labels fills one of classes and targets, the other being nil. A sample with no label that the model could give gets 0.
func (s *Set) Labels(classes []int32, targets []float32, samples []int) {
	for i, sample := range samples {
		label := s.Label(sample)
		if math.IsNaN(float64(label)) || label < 0 && !s.about.Schema.Regression {
			label = 0
		}
		if classes != nil {
			classes[i] = int32(label)
		} else {
			targets[i] = label
		}
	}
}

// Tokens fills inputs with Schema().Context tokens for each of the samples, and targets with the tokens one later.
func (s *Set) Tokens(inputs, targets []int32, samples []int) {
	context, stride := s.about.Schema.Context, s.about.Schema.Context
	if s.about.Rows {
		stride++
	}
	for i, sample := range samples {
		if first := s.row(sample) * stride; s.about.Bytes {
			shift(inputs[i*context:], targets[i*context:], s.features[first:][:context+1])
		} else {
			shift(inputs[i*context:], targets[i*context:], safetensors.View[int32](s.features)[first:][:context+1])
		}
	}
}

func shift[T byte | int32](inputs, targets []int32, tokens []T) {
	for j := range len(tokens) - 1 {
		inputs[j], targets[j] = int32(tokens[j]), int32(tokens[j+1])
	}
}
