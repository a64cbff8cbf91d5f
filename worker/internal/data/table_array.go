package data

import (
	"fmt"
	"math"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/array"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// arrayTable reads an array of features in step with an array of labels.
type arrayTable struct {
	files   []*input.File
	x, y    *array.Array // y is x if the labels are one of its columns, and nil without labels
	labelAt int          // in a row of y
	row     int
	failure error
}

// openArrays opens an IDX or .npy file, and the labels beside it.
func openArrays(file *input.File, src source) (table, tableShape, error) {
	if src.Label != "" {
		return nil, tableShape{}, fault.Inputf("data.label is %q, but %s has no named columns; remove the key", src.Label, file.Name)
	}
	x, err := openArray(file)
	if err != nil {
		return nil, tableShape{}, err
	}
	t := &arrayTable{files: []*input.File{file}, x: x}
	path, found := labelsBeside(src.Path)
	if !found {
		return t.pair(src, "there is no file "+path)
	}
	labels, err := input.Open(path)
	if err != nil {
		return nil, tableShape{}, err
	}
	t.files = append(t.files, labels)
	var shape tableShape
	if t.y, err = openArray(labels); err == nil {
		_, shape, err = t.pair(src, "")
	}
	if err != nil {
		labels.Close()
	}
	return t, shape, err
}

func openArray(file *input.File) (*array.Array, error) {
	if array.IsNPY(file) {
		return array.NPY(file)
	}
	return array.IDX(file)
}

// openArchive opens the two arrays of an .npz file that suit the source's role.
func openArchive(file *input.File, src source) (table, tableShape, error) {
	archive, err := array.NPZ(file)
	if err != nil {
		return nil, tableShape{}, err
	}
	x, y, err := chooseArrays(archive.Names(), src)
	if err != nil {
		return nil, tableShape{}, err
	}
	t := &arrayTable{files: []*input.File{file}}
	if t.x, err = archive.Open(x); err == nil && y != "" {
		t.y, err = archive.Open(y)
	}
	if err != nil {
		return nil, tableShape{}, err
	}
	_, shape, err := t.pair(src, "it holds no array named y or labels")
	shape.label = src.Label
	return t, shape, err
}

// pair checks x against y. Without y, a matrix holds its labels in a column, as a CSV file does.
func (t *arrayTable) pair(src source, whyNoLabels string) (table, tableShape, error) {
	x, y := t.x, t.y
	shape := tableShape{features: x.Width, labelAt: x.Width, pixels: x.IsBytes() && len(x.Shape) > 2}
	var err error
	switch {
	case x.IsText():
		err = fault.Inputf("%s holds text, and features must be numbers", x.Name)
	case y != nil && y.Width != 1:
		err = fault.Inputf("%s has the shape %v, but must hold one label for each sample; use argmax on one-hot labels", y.Name, y.Shape)
	case y != nil && y.Len() != x.Len():
		err = fault.Inputf("%s has %d samples, and %s has %d labels", x.Name, x.Len(), y.Name, y.Len())
	case y != nil:
	case len(x.Shape) == 2 && src.Role == training && !namesFeatures(src.Path):
		t.y, t.labelAt = x, x.Width-1
		shape.features, shape.labelAt = t.labelAt, t.labelAt
	case len(x.Shape) == 2 && src.Role != training && x.Width == src.Schema.Features+1:
		t.y, t.labelAt = x, src.Schema.LabelAt
		shape.features--
	case len(x.Shape) == 1 && src.Role != inference:
		err = fault.Inputf("%s has one value for each sample, as labels do; name the file of images or features", x.Name)
	case src.Role != inference:
		err = fault.Inputf("%s has no labels: %s", x.Name, whyNoLabels)
	}
	if err == nil && t.y != nil && t.y.IsText() && src.Schema.Regression {
		err = fault.Inputf("%s holds text, and the targets of a regression must be numbers", t.y.Name)
	}
	shape.labelled = t.y != nil
	return t, shape, err
}

func (t *arrayTable) next() bool {
	step := (*array.Array).Next
	if t.row++; t.row > t.x.Len() {
		step = (*array.Array).Finish
	}
	if t.failure = step(t.x); t.failure == nil && t.y != nil && t.y != t.x {
		t.failure = step(t.y)
	}
	return t.failure == nil && t.row <= t.x.Len()
}

func (t *arrayTable) features(dst []float64) (err error) {
	for i := range dst {
		at := i
		if t.y == t.x && i >= t.labelAt {
			at++
		}
		if dst[i], err = t.number(t.x, at); err != nil {
			return err
		}
	}
	return nil
}

func (t *arrayTable) number(a *array.Array, i int) (float64, error) {
	value := a.Float(i)
	if !(math.Abs(value) <= math.MaxFloat32) {
		return 0, fault.Inputf("%s: row %d, element %d (both from 0) is %v, not a finite float32", a.Name, t.row-1, i, value)
	}
	return value, nil
}

func (t *arrayTable) class() (string, error) {
	if !t.y.IsText() {
		if _, err := t.target(); err != nil {
			return "", err
		}
	}
	return t.y.Text(t.labelAt), nil
}

func (t *arrayTable) target() (float64, error) { return t.number(t.y, t.labelAt) }
func (t *arrayTable) pixels() []byte           { return t.x.Bytes() }
func (t *arrayTable) place() string            { return fmt.Sprintf("%s: row %d (from 0)", t.y.Name, t.row-1) }
func (t *arrayTable) err() error               { return t.failure }

func (t *arrayTable) close() {
	for _, file := range t.files {
		file.Close()
	}
}
