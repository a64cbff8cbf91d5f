package checkpoint

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
)

// Piece is a range of one tensor's elements, in memory.
type Piece struct {
	Name   string
	Offset int // of the first element, in the whole flattened tensor
	Values []float32
}

// Range says which elements a piece holds.
type Range struct {
	Name     string
	From, To int
}

// Range returns the elements that p holds.
func (p Piece) Range() Range {
	return Range{p.Name, p.Offset, p.Offset + len(p.Values)}
}

// String is the piece's name in a part: NAME[FROM:TO].
func (r Range) String() string { return fmt.Sprintf("%s[%d:%d]", r.Name, r.From, r.To) }

// MarshalText writes r as String does.
func (r Range) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what String wrote.
func (r *Range) UnmarshalText(text []byte) error {
	open := bytes.LastIndexByte(text, '[')
	from, to, _ := strings.Cut(strings.TrimSuffix(string(text[open+1:]), "]"), ":")
	first, errFrom := strconv.Atoi(from)
	end, errTo := strconv.Atoi(to)
	if open < 0 || errFrom != nil || errTo != nil || first < 0 || end < first {
		return fmt.Errorf("%q is not a range of a tensor", text)
	}
	*r = Range{string(text[:open]), first, end}
	return nil
}

// overlap returns the elements that both ranges of one tensor hold.
func (r Range) overlap(other Range) (from, to int) {
	return max(r.From, other.From), min(r.To, other.To)
}

// Encode writes pieces as one part.
func Encode(w io.Writer, pieces []Piece, metadata map[string]string) error {
	tensors := make([]safetensors.Tensor, len(pieces))
	for i, p := range pieces {
		tensors[i] = safetensors.Float32(p.Range().String(), []int{len(p.Values)}, p.Values)
	}
	return safetensors.Write(w, tensors, metadata)
}

// Loader fills pieces from parts, however those were cut.
type Loader struct {
	wanted map[string][]*target
	order  []*target
}

type target struct {
	Piece
	filled int // elements
}

// NewLoader returns a loader that writes into the pieces' Values.
func NewLoader(pieces []Piece) *Loader {
	l := &Loader{wanted: map[string][]*target{}}
	for _, p := range pieces {
		t := &target{Piece: p}
		l.wanted[p.Name] = append(l.wanted[p.Name], t)
		l.order = append(l.order, t)
	}
	return l
}

// wants reports whether any of the stored ranges has elements for the loader.
func (l *Loader) wants(stored ...Range) bool {
	for _, r := range stored {
		for _, t := range l.wanted[r.Name] {
			if from, to := r.overlap(t.Range()); from < to {
				return true
			}
		}
	}
	return false
}

// Read takes what the loader wants from a part of the given size, and returns the
// part's metadata. It reads r to the end, and allocates nothing for the values.
func (l *Loader) Read(r io.Reader, size int64) (metadata map[string]string, err error) {
	header, err := safetensors.ReadHeader(r, size)
	if err != nil {
		return nil, err
	}
	buffer := make([]float32, 1<<14)
	for _, entry := range header.Tensors {
		var stored Range
		if err := stored.UnmarshalText([]byte(entry.Name)); err != nil {
			return nil, err
		}
		if entry.DType != safetensors.F32 || stored.To-stored.From != entry.Len() {
			return nil, fmt.Errorf("%s is stored as %s %v", stored, entry.DType, entry.Shape)
		}
		for at := stored.From; at < stored.To; at += len(buffer) {
			chunk := Piece{stored.Name, at, buffer[:min(len(buffer), stored.To-at)]}
			if _, err := io.ReadFull(r, safetensors.Bytes(chunk.Values)); err != nil {
				return nil, err
			}
			l.take(chunk)
		}
	}
	return header.Metadata, nil
}

func (l *Loader) take(p Piece) {
	for _, t := range l.wanted[p.Name] {
		if from, to := p.Range().overlap(t.Range()); from < to {
			t.filled += copy(t.Values[from-t.Offset:], p.Values[from-p.Offset:to-p.Offset])
		}
	}
}

// Complete returns an error unless every element of every piece was read.
func (l *Loader) Complete() error {
	for _, t := range l.order {
		if t.filled != len(t.Values) {
			return fault.Inputf("this run needs %s, which the saved one did not keep", t.Range())
		}
	}
	return nil
}
