package data

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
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
	Bytes       bool // the features are bytes: pixels or text. Otherwise they are float32.
	Fingerprint string
	EmptyLine   int
}

// Set is a decoded data set. It is read-only, and so safe for concurrent use.
// Its methods for batches take sample indexes, and allocate nothing.
type Set struct {
	about    description
	path     string
	features []byte
	labels   []byte
}

func openSet(path string, blob []byte) (*Set, error) {
	s := &Set{path: path}
	end := len(blob) - 4
	if end < 0 || int(binary.LittleEndian.Uint32(blob[end:])) > end {
		return nil, fmt.Errorf("the decoded copy of %s is incomplete", path)
	}
	start := end - int(binary.LittleEndian.Uint32(blob[end:]))
	if err := json.Unmarshal(blob[start:end], &s.about); err != nil {
		return nil, fmt.Errorf("the decoded copy of %s is damaged: %w", path, err)
	}
	s.features = blob[:start]
	if s.about.Labelled && s.about.Schema.Context == 0 {
		split := start - 4*s.about.Samples
		s.features, s.labels = blob[:split], blob[split:start]
	}
	return s, nil
}

// Path returns where the set came from.
func (s *Set) Path() string { return s.path }

// Len returns the number of samples.
func (s *Set) Len() int { return s.about.Samples }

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
			kernels.DivBytes(row, s.features[sample*width:][:width], 255)
		} else {
			copy(row, safetensors.View[float32](s.features)[sample*width:])
		}
	}
}

// touch starts all of a batch's cache misses at once. Converting it would take them one by one.
func (s *Set) touch(samples []int, width int) {
	const cacheLine = 64
	var sum byte
	for _, sample := range samples {
		row := s.features[sample*width:][:width]
		for i := 0; i < len(row); i += cacheLine {
			sum += row[i]
		}
	}
	runtime.KeepAlive(sum)
}

// Classes fills dst with the class index of each of the samples.
func (s *Set) Classes(dst []int32, samples []int) { gather(dst, s.labels, samples) }

// Targets fills dst with the regression target of each of the samples.
func (s *Set) Targets(dst []float32, samples []int) { gather(dst, s.labels, samples) }

func gather[T int32 | float32](dst []T, labels []byte, samples []int) {
	values := safetensors.View[T](labels)
	for i, sample := range samples {
		dst[i] = values[sample]
	}
}

// Tokens fills inputs with Schema().Context bytes of text for each of the samples,
// and targets with the bytes one later.
func (s *Set) Tokens(inputs, targets []int32, samples []int) {
	context := s.about.Schema.Context
	for i, sample := range samples {
		text := s.features[sample*context:][:context+1]
		for j := range context {
			inputs[i*context+j], targets[i*context+j] = int32(text[j]), int32(text[j+1])
		}
	}
}
