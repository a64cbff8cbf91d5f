package csvfile

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/suggest"
)

// readHeader skips the titles and notes above the table, which are narrower than it.
func (r *Reader) readHeader(width int) error {
	var skipped error // a narrow row that may have been the header
	for {
		if !r.readRow() {
			if r.err == nil {
				r.err = fault.Inputf("%s is empty", r.file.Name)
			}
			return r.err
		}
		if len(r.cells) >= width {
			break
		}
		if len(r.cells) > 1 || looksNumeric(r.cells[0]) {
			skipped = r.widthError(width)
		}
	}
	r.hasHeader = isHeader(r.cells)
	if !r.hasHeader && skipped != nil {
		return skipped
	}
	if r.hasHeader || len(r.cells) > 1 {
		r.emptyLine = 0 // It lay above the table.
	}
	r.pending = !r.hasHeader
	r.byName = make(map[string]int, len(r.cells))
	for i, name := range r.cells {
		if !r.hasHeader {
			name = strconv.Itoa(i + 1)
		}
		r.names = append(r.names, strings.ToValidUTF8(name, "?"))
		key := fold(r.names[i])
		if _, taken := r.byName[key]; taken {
			i = -1
		}
		r.byName[key] = i
	}
	return nil
}

// isHeader tells column names from a first row of data, which is at least half
// numbers. The names 0, 1, 2, ... that pandas gives to columns are a header too,
// and so are years or wavelengths beside a usual name for the label.
func isHeader(cells []string) bool {
	numbers, counting := 0, 0
	for _, cell := range cells {
		if slices.Contains([]string{"label", "class", "target"}, fold(cell)) {
			return true
		}
		if looksNumeric(cell) {
			numbers++
		}
		if cell == strconv.Itoa(counting) {
			counting++
		}
	}
	return 2*numbers < len(cells) || numbers == counting && counting >= max(3, len(cells)-2)
}

func looksNumeric(cell string) bool {
	_, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return err == nil
}

// HasHeader reports whether the file names its columns.
func (r *Reader) HasHeader() bool { return r.hasHeader }

// Columns returns the names of the columns: "1", "2", ... if the file has no header.
func (r *Reader) Columns() []string { return r.names }

// Has reports whether any column has the name, in any letter case.
func (r *Reader) Has(name string) bool {
	_, ok := r.byName[fold(name)]
	return ok
}

// Column returns the index of the one column with the name, in any letter case.
func (r *Reader) Column(name string) (int, error) {
	i, ok := r.byName[fold(name)]
	switch {
	case !ok && !r.hasHeader:
		return 0, fault.Inputf("%s has no header, so no column %q; its columns are numbered 1 to %d", r.file.Name, name, len(r.names))
	case !ok:
		return 0, fault.Inputf("%s has no column %q among %s%s", r.file.Name, name, list(r.names), suggest.Hint(name, r.names))
	case i >= 0:
		return i, nil
	}
	// Letter case may still tell them apart, as in x and X.
	if i = slices.Index(r.names, name); i >= 0 && !slices.Contains(r.names[i+1:], name) {
		return i, nil
	}
	return 0, fault.Inputf("%s has more than one column named %q", r.file.Name, name)
}

func fold(name string) string { return strings.ToLower(norm.NFC.String(strings.TrimSpace(name))) }
