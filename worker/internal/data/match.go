package data

import (
	"cmp"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
)

const noColumn = -1

// namedColumns leaves out those without a name: the row index that pandas and R write, or a margin.
func namedColumns(t table) (columns []int) {
	for i, name := range t.Columns() {
		if name != "" {
			columns = append(columns, i)
		}
	}
	return columns
}

// FindColumns returns the index of each named column.
func FindColumns(t table, names []string) (columns []int, err error) {
	columns = make([]int, len(names))
	for i, name := range names {
		if columns[i], err = t.Column(name); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// chooseColumns takes as the label the named column, or one named label, or the last that is not ignored.
// The others become the schema's Columns, of which those that the config lists have their Kind.
func (l *learner) chooseColumns(t table) (err error) {
	names, all := t.Columns(), namedColumns(t)
	ignored, errIgnored := FindColumns(t, l.Ignore)
	categories, errCategories := FindColumns(t, l.Categorical)
	if err := cmp.Or(errIgnored, errCategories); err != nil {
		return err
	}
	if l.label, err = l.findLabel(t, slices.DeleteFunc(slices.Clone(all), func(i int) bool { return slices.Contains(ignored, i) })); err != nil {
		return err
	}
	s := Schema{Format: schemaFormat, Header: t.HasHeader(), Chosen: l.Chosen != nil, LabelAt: slices.Index(all, l.label)}
	if a, isArray := t.(*arrayTable); isArray {
		if s.Label, s.Pixels = l.Label, a.isPixels(); l.Module != nil {
			l.keepShape(&s, a)
		}
	} else if s.Header {
		s.Label = names[l.label]
	}
	switch {
	case slices.Contains(ignored, l.label) || slices.Contains(categories, l.label):
		return fault.Inputf("%s: data.ignore or data.categorical lists the label %q; remove it there, or set data.label", l.Path, names[l.label])
	case s.Pixels || s.Shape != nil:
		s.Features = len(all) - 1
	case s.Chosen:
		s.LabelAt = 0
		l.at, err = FindColumns(t, l.Chosen)
	case len(all) != len(names)-all[0]:
		err = fault.Inputf("%s: column %d has no name; name it or remove it", l.Path, all[0]+slices.Index(names[all[0]:], "")+1)
	default:
		l.at = slices.Delete(all, s.LabelAt, s.LabelAt+1)
	}
	for _, at := range l.at {
		c := Column{Name: names[at]}
		if slices.Contains(ignored, at) {
			c = leftOut(c.Name, kindIgnored, "data.ignore lists it")
		} else if _, errTwice := t.Column(c.Name); errTwice != nil {
			return errTwice
		} else if slices.Contains(categories, at) {
			c.Kind, c.Reason = kindCategory, "data.categorical lists it"
		}
		s.Columns, l.asked = append(s.Columns, c), append(l.asked, c.Kind == kindCategory)
	}
	l.schema = s
	return err
}

func (l *learner) findLabel(t table, candidates []int) (int, error) {
	_, isArray := t.(*arrayTable) // Its label names an array, which is the last column.
	switch {
	case l.Label != "" && !isArray:
		return t.Column(l.Label)
	case t.Has("label"):
		return t.Column("label")
	case len(candidates) == 0:
		return 0, fault.Inputf("%s: data.ignore lists every column", l.Path)
	}
	return candidates[len(candidates)-1], nil
}

// match finds a schema's columns in a table, and its label or noColumn. Those that are left out need not be there.
func (src source) match(t table, columns []Column) (at []int, label int, err error) {
	s := src.Schema
	if !s.Chosen && (!s.Header || !t.HasHeader()) {
		return src.matchPositions(t, columns)
	}
	at = make([]int, len(columns))
	for i, c := range columns {
		if at[i], err = t.Column(c.Name); err != nil && !c.LeftOut {
			return nil, 0, err
		} else if err != nil {
			at[i] = noColumn
		}
	}
	name := cmp.Or(src.Label, s.Label)
	if src.Role == inference && !t.Has(name) {
		return at, noColumn, nil
	}
	label, err = t.Column(name)
	return at, label, err
}

// matchPositions serves when this file or the training data has no names.
func (src source) matchPositions(t table, columns []Column) (at []int, label int, err error) {
	at, label = namedColumns(t), noColumn
	labelAt := src.Schema.LabelAt
	if t.Has("label") {
		column, _ := t.Column("label")
		labelAt = slices.Index(at, column)
	}
	a, isArray := t.(*arrayTable)
	apart := isArray && a.y != nil
	if apart {
		labelAt = len(at) - 1
	}
	if apart || len(at) == len(columns)+1 && labelAt >= 0 {
		label = at[labelAt]
		at = slices.Delete(at, labelAt, labelAt+1)
	}
	if len(at) != len(columns) || label == noColumn && src.Role != inference {
		return nil, 0, fault.Inputf("%s has %d columns, and the training data has %d and a label", src.Path, len(namedColumns(t)), len(columns))
	}
	return at, label, nil
}

// findID returns the column that names a table's rows, or noColumn: one that the model does not read, with an id's name or kind.
func findID(t table, columns []Column, at []int, label int) int {
	used := map[int]bool{label: true}
	for i, c := range columns {
		used[at[i]] = !c.LeftOut
	}
	if i := slices.IndexFunc(namedColumns(t), func(i int) bool { return !used[i] && idName().MatchString(t.Columns()[i]) }); i >= 0 {
		return namedColumns(t)[i]
	}
	for i, c := range columns {
		if c.Kind == kindID && at[i] != noColumn {
			return at[i]
		}
	}
	return noColumn
}

// agree refuses a config that asks for something else than the stored schema, which decides.
func (s Spec) agree(stored Schema) error {
	kind := func(name string) string {
		if i := slices.IndexFunc(stored.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 && !stored.Columns[i].LeftOut {
			return stored.Columns[i].Kind
		}
		return ""
	}
	key := ""
	switch {
	case stored.Context > 0:
	case s.Task == Regression && !stored.Regression, s.Task == Classification && stored.Regression:
		key = "data.task"
	case slices.ContainsFunc(s.Ignore, func(name string) bool { return kind(name) != "" }):
		key = "data.ignore"
	case slices.ContainsFunc(s.Categorical, func(name string) bool { return kind(name) != "" && kind(name) != kindCategory }):
		key = "data.categorical"
	case s.Normalize == None && slices.ContainsFunc(stored.Columns, func(c Column) bool { return c.Kind == kindNumber && c.Scale != nil }):
		key = "data.normalize"
	}
	if key != "" {
		return fault.Inputf("%s differs from the schema.json that the weights were trained with; leave it as it was, or train from the start", key)
	}
	return nil
}
