package data

import (
	"fmt"
	"math"
	"strconv"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/array"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// arrayTable reads an array of features in step with an array of labels, which is its last column.
type arrayTable struct {
	files        []*input.File
	x, y         *array.Array // y is nil if the labels are a column of x, or absent
	skipFeatures bool
	names        []string
	row          int
	failure      error
}

// openArrays opens an IDX or .npy file, and the labels beside it.
func openArrays(file *input.File, src source) (table, error) {
	if src.Label != "" {
		return nil, fault.Inputf("data.label is %q, but %s has no named columns; remove the key", src.Label, file.Name)
	}
	x, err := openArray(file)
	if err != nil {
		return nil, err
	}
	t := &arrayTable{files: []*input.File{file}, x: x}
	path, found := labelsBeside(src.Path)
	if !found {
		return t, t.check(src, "there is no file "+path)
	}
	labels, err := input.Open(path)
	if err != nil {
		return nil, err
	}
	t.files = append(t.files, labels)
	if t.y, err = openArray(labels); err == nil {
		err = t.check(src, "")
	}
	if err != nil {
		labels.Close()
	}
	return t, err
}

func openArray(file *input.File) (*array.Array, error) {
	if array.IsNPY(file) {
		return array.NPY(file)
	}
	return array.IDX(file)
}

// openArchive opens the two arrays of an .npz file that suit the source's role.
func openArchive(file *input.File, src source) (table, error) {
	archive, err := array.NPZ(file)
	if err != nil {
		return nil, err
	}
	x, y, err := chooseArrays(archive.Names(), src)
	if err != nil {
		return nil, err
	}
	t := &arrayTable{files: []*input.File{file}}
	if t.x, err = archive.Open(x); err == nil && y != "" {
		t.y, err = archive.Open(y)
	}
	if err != nil {
		return nil, err
	}
	return t, t.check(src, "it holds no array named y or labels")
}

// check holds x against y. Without y, a matrix holds its labels in a column, as a CSV file does.
func (t *arrayTable) check(src source, whyNoLabels string) error {
	switch x, y := t.x, t.y; {
	case x.IsText():
		return fault.Inputf("%s holds text, and features must be numbers", x.Name)
	case len(x.Shape) > 2 && len(src.Ignore)+len(src.Categorical) > 0:
		return fault.Inputf("data.ignore or data.categorical is set, but %s has no columns; remove the key", x.Name)
	case y != nil && y.Width != 1:
		return fault.Inputf("%s has the shape %v, but must hold one label for each sample; use argmax on one-hot labels", y.Name, y.Shape)
	case y != nil && y.Len() != x.Len():
		return fault.Inputf("%s has %d samples, and %s has %d labels", x.Name, x.Len(), y.Name, y.Len())
	case y != nil, src.Role == inference:
		return nil
	case len(x.Shape) == 1:
		return fault.Inputf("%s has one value for each sample, as labels do; name the file of images or features", x.Name)
	case len(x.Shape) == 2 && (src.Schema == nil && !namesFeatures(src.Path) || src.Schema != nil && x.Width > len(src.Schema.Columns)):
		return nil
	}
	return fault.Inputf("%s has no labels: %s", t.x.Name, whyNoLabels)
}

func (t *arrayTable) isPixels() bool { return t.x.IsBytes() && len(t.x.Shape) > 2 }

func (t *arrayTable) Next() bool {
	step := (*array.Array).Next
	if t.row++; t.row > t.x.Len() {
		step = (*array.Array).Finish
	}
	if !t.skipFeatures {
		t.failure = step(t.x)
	}
	if t.failure == nil && t.y != nil {
		t.failure = step(t.y)
	}
	return t.failure == nil && t.row <= t.x.Len()
}

func (t *arrayTable) Err() error      { return t.failure }
func (t *arrayTable) HasHeader() bool { return false }
func (t *arrayTable) Has(string) bool { return false }

func (t *arrayTable) Columns() []string {
	for len(t.names) < t.x.Width || t.y != nil && len(t.names) == t.x.Width {
		t.names = append(t.names, strconv.Itoa(len(t.names)+1))
	}
	return t.names
}

func (t *arrayTable) Column(name string) (int, error) {
	if n, err := strconv.Atoi(name); err == nil && n >= 1 && n <= len(t.Columns()) {
		return n - 1, nil
	}
	return 0, fault.Inputf("%s has no column %q; its columns are numbered 1 to %d", t.x.Name, name, len(t.Columns()))
}

func (t *arrayTable) locate(column int) (*array.Array, int) {
	if column == t.x.Width {
		return t.y, 0
	}
	return t.x, column
}

func (t *arrayTable) Cell(column int) string {
	a, i := t.locate(column)
	return a.Text(i)
}

func (t *arrayTable) Text(column int) (string, error) { return t.Cell(column), nil }

func (t *arrayTable) Number(column int) (float64, error) {
	if a, i := t.locate(column); !a.IsText() {
		return a.Float(i), nil
	}
	return math.NaN(), nil
}

func (t *arrayTable) Errorf(column int, format string, args ...any) error {
	a, i := t.locate(column)
	return fault.Inputf("%s: row %d, element %d (both from 0): %s", a.Name, t.row-1, i, fmt.Sprintf(format, args...))
}

func (t *arrayTable) Close() {
	for _, file := range t.files {
		file.Close()
	}
}
