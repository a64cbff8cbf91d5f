package data

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/array"
	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
)

const maxFeatures = array.MaxWidth

// learner makes a schema from the training table. One pass finds each column's kind, and
// a second, if any is needed, collects what only that kind has.
type learner struct {
	source
	schema   Schema
	at       []int // each column's place in the table
	label    int
	profiles []profile
	asked    []bool // data.categorical lists it
	notes    []string
}

func (src source) learn() (Schema, []string, error) {
	t, err := src.open()
	if err != nil {
		return Schema{}, nil, err
	}
	defer t.Close()
	l := &learner{source: src}
	if err := l.chooseColumns(t); err != nil {
		return Schema{}, nil, err
	}
	if a, ok := t.(*arrayTable); ok {
		l.AsIs, a.skipFeatures = l.AsIs || len(a.x.Shape) > 2, l.schema.Pixels || l.schema.Shape != nil
	}
	labels := &labelProfile{byText: map[string]*class{}}
	l.profiles = make([]profile, len(l.at))
	if err := l.scan(t, func() error { return l.firstPass(t, labels) }); err != nil {
		return Schema{}, nil, err
	}
	if csv, ok := t.(*csvfile.Reader); ok {
		l.schema.NumberForm = csv.Form()
	}
	var reason string
	if l.Module != nil {
		err = l.Module.decide(labels, &l.schema, l.Path, l.Task)
	} else {
		reason, err = labels.decide(&l.schema, l.Path, l.Task)
	}
	if err != nil {
		return Schema{}, nil, err
	} else if reason != "" {
		l.notes = append(l.notes, reason)
	}
	if l.schema.Regression && l.Standardize && !l.Foreign {
		l.schema.Scale = labels.numbers.scale()
	}
	if err := l.decideColumns(); err != nil {
		return Schema{}, nil, err
	}
	return l.schema, append(l.notes, l.describe()...), l.countFeatures()
}

// scan calls use for each row that has a label.
func (l *learner) scan(t table, use func() error) error {
	for t.Next() {
		if !missingLabel(t.Cell(l.label)) {
			if err := use(); err != nil {
				return err
			}
		}
	}
	return t.Err()
}

func (l *learner) firstPass(t table, labels *labelProfile) error {
	for i := range l.profiles {
		if l.schema.Columns[i].Kind == "" {
			if err := l.profiles[i].add(t, l.at[i]); err != nil {
				return err
			}
		}
	}
	return labels.add(t, l.label)
}

func (l *learner) decideColumns() error {
	columns := l.schema.Columns
	var again []int
	for i, c := range columns {
		p := &l.profiles[i]
		if c.Kind == "" {
			c = p.decide(c.Name)
		}
		if l.Chosen != nil || (l.AsIs || l.Foreign) && p.numbers.n > 0 && p.textCells == 0 && c.Kind != kindIgnored {
			c = Column{Name: c.Name, Kind: kindNumber, Scale: p.numbers.scale(), MissingFlag: l.Chosen != nil && p.missing > 0}
		}
		if columns[i] = c; c.Kind == kindTime || c.Unit != "" || c.Kind == kindCategory && (l.asked[i] || p.textCells+p.missing < p.rows) {
			again = append(again, i)
		}
	}
	if err := l.secondPass(again); err != nil {
		return err
	}
	for i, c := range columns {
		if c.Kind == kindCategory {
			columns[i] = l.profiles[i].chooseWords(c, l.asked[i])
		}
	}
	nothingLeft := !slices.ContainsFunc(columns, func(c Column) bool { return !c.LeftOut })
	for i, c := range columns {
		if p := &l.profiles[i]; nothingLeft && p.numbers.n > 0 && !idName().MatchString(c.Name) {
			columns[i] = Column{Name: c.Name, Kind: kindNumber, Reason: "the table has nothing else", Scale: p.numbers.scale()}
		}
		if !l.Standardize && c.Kind != kindTime {
			columns[i].Scale = nil
		}
	}
	return nil
}

// secondPass counts every cell of some categories as a word, and measures the times and the numbers with units.
func (l *learner) secondPass(chosen []int) error {
	if chosen == nil {
		return nil
	}
	t, err := l.open()
	if err != nil {
		return err
	}
	defer t.Close()
	times := make([]timeProfile, len(chosen))
	for _, i := range chosen {
		l.profiles[i] = profile{}
	}
	err = l.scan(t, func() error {
		origin := math.Inf(1)
		for k, i := range chosen {
			var err error
			switch c, p := &l.schema.Columns[i], &l.profiles[i]; c.Kind {
			case kindCategory:
				p.rows++
				p.addText(t.Cell(l.at[i]))
			case kindTime:
				err = times[k].add(c, t, l.at[i], &origin)
			default:
				var x float64
				if x, err = c.number(t, l.at[i]); !math.IsNaN(x) {
					p.numbers.add(x)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	for k, i := range chosen {
		if c := l.schema.Columns[i]; c.Kind == kindTime {
			l.schema.Columns[i] = times[k].complete(c)
		} else if c.Unit != "" {
			l.schema.Columns[i].Scale = l.profiles[i].numbers.scale()
		}
	}
	return err
}

func (p *timeProfile) add(c *Column, t table, at int, origin *float64) error {
	when, ok, err := c.time(t, at)
	x := math.NaN()
	if ok {
		x, p.clock = seconds(when), p.clock || when.Hour()+when.Minute() > 0
		p.seconds.add(x)
	}
	if math.IsInf(*origin, 1) {
		*origin = x
	} else if elapsed := x - *origin; !math.IsNaN(elapsed) {
		p.elapsed.add(elapsed)
	}
	return err
}

func (l *learner) countFeatures() error {
	switch l.schema.Features = newLayout(l.schema).features; {
	case l.schema.Features > maxFeatures:
		return fault.Inputf("%s gives %d inputs, and the limit is %d; list some columns in data.ignore", l.Path, l.schema.Features, maxFeatures)
	case l.schema.Features == 0 && l.Chosen == nil:
		return fault.Inputf("%s has no column to learn from: %s", l.Path, strings.Join(append(l.describe(), "it needs features beside the label"), "; "))
	}
	return nil
}

// describe returns a line for the columns that are left out unasked, and one for each with missing values of its own.
func (l *learner) describe() (lines []string) {
	var out []string
	for _, c := range l.schema.Columns {
		if c.LeftOut && c.Kind != kindIgnored {
			out = append(out, fmt.Sprintf("%s (%s)", c.describe(l.schema.Header), c.Reason))
		} else if c.MissingWords != nil && len(lines) < 8 {
			lines = append(lines, fmt.Sprintf("in %s, reading %.20q as missing", c.describe(l.schema.Header), c.MissingWords))
		}
	}
	const shown = 6
	if n := len(out); n > shown {
		out = append(out[:shown], fmt.Sprintf("and %d more, which schema.json lists", n-shown))
	}
	if out != nil {
		lines = append(lines, "leaving out "+strings.Join(out, ", "))
	}
	return lines
}
