package array

import (
	"bytes"
	"encoding/binary"
	"io"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

const (
	npyMagic = "\x93NUMPY"
	// maxNPYHeader is the most that version 1 can hold. Only record arrays, which are refused, need more.
	maxNPYHeader = 1<<16 - 1
	maxTextSize  = 4096
)

// IsNPY reports whether a file starts like one from numpy.save.
func IsNPY(file *input.File) bool { return file.HasPrefix(npyMagic) }

// NPY reads the header of a file from numpy.save.
func NPY(file *input.File) (*Array, error) { return readNPY(file.Name, file, file.Limit) }

func readNPY(name string, r io.Reader, limit int64) (*Array, error) {
	header, err := readNPYHeader(name, r)
	if err != nil {
		return nil, err
	}
	descr, isPlain := field(header, "descr", "'", "'")
	e, ok := parseElement(descr)
	switch {
	case !isPlain:
		return nil, fault.Inputf("%s holds records with named fields; save a plain array of numbers", name)
	case strings.HasSuffix(descr, "O"):
		return nil, fault.Inputf("%s holds pickled Python objects; convert them with astype(float), or astype(str) for labels", name)
	case !ok:
		return nil, fault.Inputf("%s has the unsupported type %.20q; convert it with astype(float)", name, descr)
	}
	shape, ok := parseShape(header)
	if !ok {
		return nil, fault.Inputf("%s is damaged: its header has no valid shape", name)
	}
	a, err := newArray(name, r, limit, e, shape)
	if err != nil {
		return nil, err
	}
	if _, fortran := field(header, "fortran_order", "True", ""); fortran && a.Width > 1 {
		a.r = &transposer{array: a, source: r}
	}
	return a, nil
}

// readNPYHeader returns the header's Python dictionary, without spaces and with one kind of quote.
func readNPYHeader(name string, r io.Reader) (string, error) {
	start := make([]byte, len(npyMagic)+2)
	if _, err := io.ReadFull(r, start); err != nil {
		return "", input.ReadError(name, err)
	}
	version := start[len(npyMagic)]
	if !bytes.HasPrefix(start, []byte(npyMagic)) || version < 1 || version > 3 {
		return "", fault.Inputf("%s is not a NumPy array of format 1, 2 or 3", name)
	}
	var length [4]byte
	if _, err := io.ReadFull(r, length[:min(2*version, 4)]); err != nil {
		return "", input.ReadError(name, err)
	}
	size := binary.LittleEndian.Uint32(length[:])
	if size > maxNPYHeader {
		return "", fault.Inputf("%s claims a header of %d bytes, and the limit is %d", name, size, maxNPYHeader)
	}
	header := make([]byte, size)
	if _, err := io.ReadFull(r, header); err != nil {
		return "", input.ReadError(name, err)
	}
	return strings.NewReplacer(" ", "", `"`, "'").Replace(string(header)), nil
}

// field returns what stands between the two marks in the value of key.
func field(header, key, before, after string) (string, bool) {
	_, rest, found := strings.Cut(header, "'"+key+"':"+before)
	value, _, closed := strings.Cut(rest, after)
	return value, found && closed
}

func parseElement(descr string) (element, bool) {
	if len(descr) < 3 {
		return element{}, false
	}
	size, err := strconv.Atoi(descr[2:])
	if err != nil || size < 1 || size > maxTextSize {
		return element{}, false
	}
	e := element{descr[1], size, binary.LittleEndian}
	if descr[0] == '>' {
		e.order = binary.BigEndian
	}
	switch descr[1:] {
	case "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8":
		return e, true
	}
	if e.kind == 'U' {
		e.size *= 4
	}
	return e, e.kind == 'U' || e.kind == 'S'
}

func parseShape(header string) ([]int, bool) {
	text, ok := field(header, "shape", "(", ")")
	var shape []int
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		d, err := strconv.Atoi(strings.TrimSuffix(word, "L")) // Python 2 wrote 60000L
		if err != nil || d < 0 {
			return nil, false
		}
		shape = append(shape, d)
	}
	return shape, ok
}

// transposer serves the rows of an array that is stored by columns, as the values
// of a pandas frame often are. It has to hold the whole array.
type transposer struct {
	array   *Array
	source  io.Reader
	data    []byte
	offsets []int // in data, of each element of the first row
	row     int
}

// Read fills p with one whole row.
func (t *transposer) Read(p []byte) (int, error) {
	a := t.array
	if t.row == a.Len() {
		return t.source.Read(p)
	}
	if t.data == nil {
		if err := t.load(); err != nil {
			return 0, err
		}
	}
	for i, offset := range t.offsets {
		copy(p[i*a.size:][:a.size], t.data[offset+t.row*a.size:])
	}
	t.row++
	return a.Width * a.size, nil
}

func (t *transposer) load() error {
	a := t.array
	size := a.Len() * a.Width * a.size
	data, err := io.ReadAll(io.LimitReader(t.source, int64(size)))
	if err != nil {
		return err
	}
	if len(data) < size {
		return io.ErrUnexpectedEOF
	}
	t.data, t.offsets = data, []int{0}
	stride := a.Len() * a.size
	for _, d := range a.Shape[1:] {
		if d == 1 {
			continue
		}
		next := make([]int, 0, len(t.offsets)*d)
		for _, offset := range t.offsets {
			for i := range d {
				next = append(next, offset+i*stride)
			}
		}
		t.offsets, stride = next, stride*d
	}
	return nil
}
