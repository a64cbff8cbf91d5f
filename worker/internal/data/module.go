package data

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/replica/onnx"
	"github.com/polaunch/polaunch/worker/internal/data/array"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// Module describes a model that the user brings. The data must fit it, where a built-in model is made to fit the data.
type Module struct {
	Integers bool // its input is
	// Outputs gives the number of its scores for samples of a shape, which is nil for the rows of a table.
	Outputs func(sample []int) (int, error) `json:"-"`
	// IndexRanges gives the rows of the embeddings that each feature of such a sample indexes, or nil.
	IndexRanges func(sample []int) []onnx.Range `json:"-"`
}

// exactIntegers is the range of the whole numbers that a sample's float32 features hold.
const exactIntegers = 1 << 24

// keepShape makes the schema of arrays that go to a module as they are, with no Columns.
func (l *learner) keepShape(s *Schema, a *arrayTable) {
	s.Pixels = s.Pixels && !l.Module.Integers
	if s.Pixels || a.y != nil && !l.Standardize && len(l.Ignore)+len(l.Categorical) == 0 {
		s.Shape = append([]int{}, a.x.Shape[min(1, len(a.x.Shape)):]...)
		if len(s.Shape) == 0 {
			s.Shape = []int{1}
		}
	}
}

// SameLayout reports whether two shapes differ only by axes of extent 1, or one is the other flattened.
func SameLayout(a, b []int) bool {
	long := func(shape []int) (extents []int, size int) {
		size = 1
		for _, extent := range shape {
			if size *= extent; extent != 1 {
				extents = append(extents, extent)
			}
		}
		return extents, size
	}
	x, xSize := long(a)
	y, ySize := long(b)
	return slices.Equal(x, y) || xSize == ySize && min(len(x), len(y)) == 1
}

// checkShape holds a file's samples to those of the training data.
func (src source) checkShape(t table) error {
	if a, ok := t.(*arrayTable); ok && src.Schema.Shape != nil && a.y != nil && !SameLayout(a.x.Shape[1:], src.Schema.Shape) {
		return fault.Inputf("%s has samples of shape %v, and the training data %v", a.x.Name, a.x.Shape[1:], src.Schema.Shape)
	}
	return nil
}

// rowCheck returns what refuses the features that the model cannot take. They come from the table's columns at.
func (m *Module) rowCheck(s Schema, t table, at []int) func(row []float32) error {
	var ranges []onnx.Range
	if m != nil {
		ranges = m.IndexRanges(s.Sample())
	}
	if ranges == nil && (m == nil || !m.Integers) {
		return func([]float32) error { return nil }
	}
	var columns []int // of each number in a row
	for i, c := range s.Inputs() {
		columns = append(columns, slices.Repeat(at[i:i+1], c.numbers())...)
	}
	return func(row []float32) error {
		for i, column := range columns {
			switch x := float64(row[i]); {
			case m.Integers && (x != math.Trunc(x) || math.Abs(x) >= exactIntegers):
				return t.Errorf(column, "the model takes whole numbers below 2^24, and not %v", row[i])
			case ranges != nil && (math.Trunc(x) < float64(ranges[i].Low) || x >= float64(ranges[i].High)):
				return t.Errorf(column, "%v is no row of the model's embedding, whose ids go from 0 to %d", row[i], ranges[i].High-1)
			}
		}
		return nil
	}
}

// decide is labelProfile.decide for a model whose number of outputs is given. The labels 0 to outputs-1 keep their
// numbers even if some never occur. One output is a value, or the logit of the second of two classes.
func (m *Module) decide(p *labelProfile, s *Schema, path, task string) error {
	outputs, err := m.Outputs(s.Shape)
	if err != nil {
		return err
	}
	classes, count := p.classes(), max(outputs, 2)
	numbered := len(classes) > 0 && !slices.ContainsFunc(classes, func(c class) bool {
		return !(c.value >= 0 && c.value < float64(count)) || c.value != math.Trunc(c.value)
	})
	switch {
	case outputs > 1 && task == Regression:
		return fault.Inputf("data.task is regression, which predicts one number, and the model has %d outputs", outputs)
	case outputs == 1 && (task == Regression || task != Classification && len(classes) > 2):
		_, err = p.decide(s, path, Regression)
		return err
	case numbered:
		for i := range count {
			s.Classes = append(s.Classes, strconv.Itoa(i))
		}
		return nil
	case len(classes) != count && len(classes) > 0:
		return fault.Inputf("%s has %d different labels, from %.20q to %.20q, and the model scores %d classes; number the labels from 0 to %d",
			path, len(classes), classes[0].name, classes[len(classes)-1].name, count, count-1)
	}
	_, err = p.decide(s, path, Classification)
	return err
}

// archiveTokens opens the tokens of an .npz file. If it has targets too, they must be the tokens one later.
func (src source) archiveTokens(file *input.File) (next func() (float64, error), width int, err error) {
	archive, err := array.NPZ(file)
	if err != nil {
		return nil, 0, err
	}
	xName, yName, err := chooseArrays(archive.Names(), src)
	if err != nil {
		return nil, 0, err
	}
	x, err := archive.Open(xName)
	if err != nil {
		return nil, 0, err
	}
	inputs, err := elements(x)
	if err != nil || yName == "" {
		return inputs, x.Width, err
	}
	y, err := archive.Open(yName)
	if err != nil {
		return nil, 0, err
	}
	targets, err := elements(y)
	if !slices.Equal(x.Shape, y.Shape) || x.Width != src.Context {
		err = fault.Inputf("%s is %v and %s is %v; for next_token, both must be [samples, %d]", x.Name, x.Shape, y.Name, y.Shape, src.Context)
	}
	at, target := -1, 0.0
	return func() (float64, error) {
		if at = (at + 1) % (x.Width + 1); at == x.Width {
			return target, nil
		}
		token, errX := inputs()
		if errX == nil && at > 0 && token != target {
			return 0, fault.Inputf("%s is not %s moved on by one token, which is all that next_token can learn", y.Name, x.Name)
		}
		var errY error
		if target, errY = targets(); errors.Is(errX, io.EOF) {
			return 0, errY
		}
		return token, cmp.Or(errX, errY)
	}, x.Width + 1, err
}
