package data

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

const noColumn = -1

type csvTable struct {
	*csvfile.Reader
	columns []int // of the features, in the schema's order
	label   int
	// headerLine is set for a training set with a header.
	headerLine int
}

func openCSV(file *input.File, src source) (table, tableShape, error) {
	r, err := csvfile.New(file)
	if err != nil {
		return nil, tableShape{}, err
	}
	t := &csvTable{Reader: r, label: noColumn}
	// A column without a name is the row index that pandas and R write, or a margin.
	for i, name := range r.Columns() {
		if name != "" {
			t.columns = append(t.columns, i)
		}
	}
	var shape tableShape
	switch {
	case src.Role == training:
		shape, err = t.chooseColumns(src)
	case src.Schema.Chosen, r.HasHeader() && src.Schema.Columns != nil:
		err = t.matchNames(src)
	default:
		err = t.matchPositions(src)
	}
	shape.features, shape.labelled = len(t.columns), t.label != noColumn
	return t, shape, err
}

// chooseColumns takes as the label the named column, or one named label, or the last
// that is not ignored. The others are the features.
func (t *csvTable) chooseColumns(src source) (tableShape, error) {
	names := t.Columns()
	if first := t.columns[0]; !src.Schema.Chosen && len(t.columns) != len(names)-first {
		return tableShape{}, fault.Inputf("%s:%d: column %d has no name; name it or remove it", t.Name(), t.Line(), first+slices.Index(names[first:], "")+1)
	}
	if err := t.ignore(src.Ignore); err != nil {
		return tableShape{}, err
	}
	name := cmp.Or(src.Label, "label")
	if src.Label == "" && !t.Has(name) && len(t.columns) > 0 {
		name = names[t.columns[len(t.columns)-1]]
	}
	label, err := t.Column(name)
	if err != nil {
		return tableShape{}, err
	}
	if src.Schema.Chosen {
		src.Schema.Label = names[label]
		return tableShape{columns: src.Schema.Columns, label: names[label]}, t.matchNames(src)
	}
	shape := tableShape{labelAt: slices.Index(t.columns, label)}
	if shape.labelAt < 0 {
		return tableShape{}, fault.Inputf("%s: data.ignore lists the label %q; remove it there, or set data.label", t.Name(), name)
	}
	t.takeLabel(shape.labelAt)
	if !t.HasHeader() {
		return shape, nil
	}
	shape.label, t.headerLine = names[label], t.Line()
	for _, column := range t.columns {
		if _, err := t.Column(names[column]); err != nil {
			return tableShape{}, err
		}
		shape.columns = append(shape.columns, names[column])
	}
	return shape, nil
}

func (t *csvTable) ignore(names []string) error {
	// Other files are matched to this one by position if it has no names.
	if len(names) > 0 && !t.HasHeader() {
		return fault.Inputf("data.ignore needs named columns, and %s has no header", t.Name())
	}
	for _, name := range names {
		ignored, err := t.Column(name)
		if err != nil {
			return err
		}
		t.columns = slices.DeleteFunc(t.columns, func(column int) bool { return column == ignored })
	}
	return nil
}

// matchNames finds the training data's columns, in any order and among any others.
func (t *csvTable) matchNames(src source) error {
	t.columns = nil
	for _, name := range src.Schema.Columns {
		column, err := t.Column(name)
		if err != nil {
			return err
		}
		t.columns = append(t.columns, column)
	}
	if src.Role == inference && !t.Has(src.Schema.Label) {
		return nil
	}
	var err error
	t.label, err = t.Column(src.Schema.Label)
	return err
}

// matchPositions serves when this file or the training data has no names.
func (t *csvTable) matchPositions(src source) error {
	features := src.Schema.Features
	switch {
	case len(t.columns) == features+1 && t.Has("label"):
		label, err := t.Column("label")
		if err != nil {
			return err
		}
		t.takeLabel(slices.Index(t.columns, label))
	case len(t.columns) == features+1:
		t.takeLabel(src.Schema.LabelAt)
	case len(t.columns) != features || src.Role != inference:
		return fault.Inputf("%s has %d columns, and the training data has %d features and a label", t.Name(), len(t.columns), features)
	}
	return nil
}

func (t *csvTable) takeLabel(at int) {
	t.label = t.columns[at]
	t.columns = slices.Delete(t.columns, at, at+1)
}

func (t *csvTable) next() bool     { return t.Next() }
func (t *csvTable) err() error     { return t.Err() }
func (t *csvTable) close()         { t.Close() }
func (t *csvTable) pixels() []byte { return nil }
func (t *csvTable) place() string  { return fmt.Sprintf("%s:%d", t.Name(), t.Line()) }

func (t *csvTable) class() (string, error)   { return t.Text(t.label) }
func (t *csvTable) target() (float64, error) { return t.Float(t.label) }

func (t *csvTable) features(dst []float64) (err error) {
	for i, column := range t.columns {
		if dst[i], err = t.Float(column); err != nil {
			return t.advise(err)
		}
	}
	return nil
}

// advise adds what to do if a training set's very first row fails, as a column of names or notes
// makes it, or a label that is not the last column.
func (t *csvTable) advise(err error) error {
	if t.headerLine > 0 && t.Line() == t.headerLine+1 {
		return fmt.Errorf("%w (to predict this column, set data.label; to leave it out, list it in data.ignore)", err)
	}
	return err
}
