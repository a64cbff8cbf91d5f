package checkpoint

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/safetensors"
)

// Piece is a range of one tensor's elements, in memory.
type Piece struct {
	Name   string
	DType  safetensors.DType
	Offset int // of the first element, in the whole flattened tensor
	Data   []byte
}

// Range says which elements a piece holds.
type Range struct {
	Name     string
	From, To int
}

// Range returns the elements that p holds.
func (p Piece) Range() Range {
	return Range{p.Name, p.Offset, p.Offset + len(p.Data)/p.DType.Size()}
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

// Encode writes pieces as one part. The note is returned by [Loader.Read].
func Encode(w io.Writer, pieces []Piece, note string) error {
	tensors := make([]safetensors.Tensor, len(pieces))
	for i, p := range pieces {
		r := p.Range()
		tensors[i] = safetensors.Tensor{Info: safetensors.Info{Name: r.String(), DType: p.DType, Shape: []int{r.To - r.From}}, Data: p.Data}
	}
	return safetensors.Write(w, tensors, map[string]string{"note": note})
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

// NewLoader returns a loader that writes into the pieces' Data.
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

// Read takes what the loader wants from a part, and returns the part's note.
func (l *Loader) Read(part []byte) (note string, err error) {
	f, err := safetensors.Parse(part)
	if err != nil {
		return "", err
	}
	for _, entry := range f.Tensors {
		var stored Range
		if err := stored.UnmarshalText([]byte(entry.Name)); err != nil {
			return "", err
		}
		if stored.To-stored.From != entry.Len() {
			return "", fmt.Errorf("%s holds %d elements", stored, entry.Len())
		}
		for _, t := range l.wanted[stored.Name] {
			if t.DType != entry.DType {
				return "", fmt.Errorf("%s is stored as %s, but this run keeps it as %s", t.Name, entry.DType, t.DType)
			}
			if from, to := stored.overlap(t.Range()); from < to {
				size, data := t.DType.Size(), part[entry.Offset:]
				copy(t.Data[(from-t.Offset)*size:], data[(from-stored.From)*size:(to-stored.From)*size])
				t.filled += to - from
			}
		}
	}
	return f.Metadata["note"], nil
}

// Complete returns an error unless every element of every piece was read.
func (l *Loader) Complete() error {
	for _, t := range l.order {
		if r := t.Range(); t.filled != r.To-r.From {
			return fmt.Errorf("it holds %d of the %d elements of %s", t.filled, r.To-r.From, r)
		}
	}
	return nil
}
