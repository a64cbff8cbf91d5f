package array

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/x448/float16"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// MaxWidth is the most elements in one row.
const MaxWidth = 1 << 22

// element is a type in NumPy's terms: kind is one of "biuf", or "SU" for text.
type element struct {
	kind  byte
	size  int
	order binary.ByteOrder
}

// Array reads one array's rows in order.
type Array struct {
	Name  string // for messages
	Shape []int
	Width int // elements in a row

	element
	r   io.Reader
	row []byte
}

// newArray checks a header's claims. The file has at most limit bytes.
func newArray(name string, r io.Reader, limit int64, e element, shape []int) (*Array, error) {
	if len(shape) == 0 {
		return nil, fault.Inputf("%s holds a single value, not an array of samples", name)
	}
	room := limit / int64(e.size)
	for _, d := range shape {
		if d == 0 {
			return nil, fault.Inputf("%s is empty: its shape is %v", name, shape)
		}
		if room /= int64(d); room == 0 {
			return nil, fault.Inputf("%s is cut short or damaged: it is too small for its shape %v", name, shape)
		}
	}
	width := 1
	for _, d := range shape[1:] {
		width *= d
	}
	if width > MaxWidth {
		return nil, fault.Inputf("%s has %d values in a sample, and the limit is %d", name, width, MaxWidth)
	}
	return &Array{Name: name, Shape: shape, Width: width, element: e, r: r}, nil
}

// Len returns the number of rows.
func (a *Array) Len() int { return a.Shape[0] }

// IsBytes reports whether the elements are unsigned bytes.
func (a *Array) IsBytes() bool { return a.kind == 'u' && a.size == 1 }

// IsText reports whether the elements are strings.
func (a *Array) IsText() bool { return a.kind == 'S' || a.kind == 'U' }

// Next reads the next of the Len rows.
func (a *Array) Next() error {
	if a.row == nil {
		a.row = make([]byte, a.Width*a.size)
	}
	if _, err := io.ReadFull(a.r, a.row); err != nil {
		return input.ReadError(a.Name, err)
	}
	return nil
}

// Finish checks that the file ends after the last row, and with that its checksum if it has one.
func (a *Array) Finish() error {
	_, err := io.ReadFull(a.r, make([]byte, 1))
	switch {
	case err == nil:
		return fault.Inputf("%s goes on after the array of shape %v that its header describes", a.Name, a.Shape)
	case errors.Is(err, io.EOF):
		return nil
	}
	return input.ReadError(a.Name, err)
}

// Bytes returns the current row as it is stored, until the next call of Next.
func (a *Array) Bytes() []byte { return a.row }

// Float returns element i of the current row of an array that is not text.
func (a *Array) Float(i int) float64 {
	bits := a.bits(i)
	switch {
	case a.kind == 'i':
		return float64(a.signed(bits))
	case a.kind != 'f':
		return float64(bits)
	case a.size == 2:
		return float64(float16.Frombits(uint16(bits)).Float32())
	case a.size == 4:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// Text returns element i of the current row of any array as text.
func (a *Array) Text(i int) string {
	raw := a.row[i*a.size:][:a.size]
	switch a.kind {
	case 'S':
		return strings.ToValidUTF8(string(bytes.TrimRight(raw, "\x00")), "?")
	case 'U':
		var text strings.Builder
		for ; len(raw) > 0 && a.order.Uint32(raw) != 0; raw = raw[4:] {
			text.WriteRune(rune(a.order.Uint32(raw)))
		}
		return text.String()
	case 'i':
		return strconv.FormatInt(a.signed(a.bits(i)), 10)
	case 'f':
		return strconv.FormatFloat(a.Float(i), 'f', -1, max(32, 8*a.size))
	}
	return strconv.FormatUint(a.bits(i), 10)
}

func (a *Array) bits(i int) uint64 {
	raw := a.row[i*a.size:]
	switch a.size {
	case 1:
		return uint64(raw[0])
	case 2:
		return uint64(a.order.Uint16(raw))
	case 4:
		return uint64(a.order.Uint32(raw))
	}
	return a.order.Uint64(raw)
}

func (a *Array) signed(bits uint64) int64 {
	shift := 64 - 8*a.size
	return int64(bits<<shift) >> shift
}
