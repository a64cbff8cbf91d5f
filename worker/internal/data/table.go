package data

import (
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/array"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// table is a file's samples, in order, whatever its format.
type table interface {
	// next moves to the next sample. After it returns false, check err.
	next() bool
	err() error
	close()

	features(dst []float64) error
	pixels() []byte // only if the shape says so
	class() (string, error)
	target() (float64, error)
	// place says where the current sample's label is, for messages.
	place() string
}

// tableShape is what a table's header says.
type tableShape struct {
	features int
	pixels   bool
	labelled bool
	// As in Schema.
	columns []string
	label   string
	labelAt int
}

// openTable opens the source in the format that its first bytes show.
func openTable(src source) (table, tableShape, error) {
	file, err := openFile(src.Path)
	if err != nil {
		return nil, tableShape{}, err
	}
	t, shape, err := openFormat(file, src)
	if err != nil {
		file.Close()
	}
	return t, shape, err
}

func openFormat(file *input.File, src source) (table, tableShape, error) {
	switch {
	case !array.IsNPZ(file) && !array.IsNPY(file) && !array.IsIDX(file):
		return openCSV(file, src)
	case len(src.Ignore) > 0:
		return nil, tableShape{}, fault.Inputf("data.ignore is set, but %s has no named columns; remove the key", src.Path)
	case array.IsNPZ(file):
		return openArchive(file, src)
	}
	return openArrays(file, src)
}

func openFile(path string) (*input.File, error) {
	if IsBuiltin(path) {
		return openBuiltin(path)
	}
	return input.Open(path)
}
