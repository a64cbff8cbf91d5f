package data

import (
	"github.com/polaunch/polaunch/worker/internal/data/array"
	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// table is a file's rows, in order, whatever its format. [csvfile.Reader] documents the methods.
type table interface {
	Next() bool
	Err() error
	Close()

	HasHeader() bool
	Columns() []string
	Has(name string) bool
	Column(name string) (int, error)

	Cell(column int) string
	Text(column int) (string, error)
	Number(column int) (float64, error)
	Errorf(column int, format string, args ...any) error
}

// open opens the source in the format that its first bytes show. A new format is a case here.
func (src source) open() (t table, err error) {
	file, err := src.openFile()
	if err != nil {
		return nil, err
	}
	switch {
	case array.IsNPZ(file):
		t, err = openArchive(file, src)
	case array.IsNPY(file) || array.IsIDX(file):
		t, err = openArrays(file, src)
	default:
		t, err = csvfile.New(file, src.csvOptions())
	}
	if err != nil {
		file.Close()
	}
	return t, err
}

func (src source) openFile() (*input.File, error) {
	switch {
	case src.content != nil:
		return input.FromBytes(src.Path, src.content)
	case IsBuiltin(src.Path):
		return openBuiltin(src.Path)
	}
	return input.Open(src.Path)
}

// csvOptions passes on what the config and the training data say of the file's first row.
func (src source) csvOptions() csvfile.Options {
	o := csvfile.Options{Header: src.Header, Names: src.Chosen, Plain: src.Chosen != nil || src.content != nil}
	if src.Label != "" && src.Schema == nil {
		o.Names = append([]string{src.Label}, o.Names...)
	}
	if s := src.Schema; s != nil {
		o.Form = s.NumberForm
		o.Plain, o.NoHeaderBefore, o.Words = o.Plain || s.Chosen, !s.Header, map[string]bool{}
		for _, c := range s.Columns {
			if s.Header && !c.LeftOut {
				o.Names = append(o.Names, c.Name)
			}
			for _, word := range c.Words {
				o.Words[word] = true
			}
		}
		for _, class := range s.Classes {
			o.Words[word(class)] = true
		}
		if src.Resumed && o.Header == nil && !s.Pixels {
			o.Header = &s.Header
		}
	}
	if src.Chosen != nil || src.Schema != nil && src.Schema.Chosen {
		o.Header = new(true)
	}
	return o
}
