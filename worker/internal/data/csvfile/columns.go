package csvfile

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/suggest"
)

// findColumns names the columns, and leaves the rows of data in r.ahead. Titles and notes
// above the table are narrower than it, or are comments.
func (r *Reader) findColumns(o Options) error {
	width := usualWidth(r.ahead)
	start := slices.IndexFunc(r.ahead, func(at row) bool { return !at.isComment() && at.filled() >= width })
	if start < 0 {
		return fault.Inputf("%s is empty", r.file.Name)
	}
	first, above := r.ahead[start], r.ahead[:start]
	r.comments = slices.ContainsFunc(above, row.isComment)
	body := slices.DeleteFunc(slices.Clone(r.ahead[start+1:]), row.isComment)
	names, err := r.namesAbove(above, len(first.cells), o)
	isFirst, doubt := isHeader(first.cells, body, o)
	switch {
	case err != nil && !isFirst:
		return err
	case isFirst && (names == nil || o.Header == nil):
		names, start = first.cells[:first.filled()], start+1
		r.nextLine = first.last + 1
	case doubt != nil && names == nil && !o.NoHeaderBefore:
		return fault.Inputf("%s:%d: %s: %w", r.file.Name, first.line, list(first.cells), doubt)
	default:
		// Rows of data that end in missing values are narrower too.
		for start > 0 && names == nil && r.isData(r.ahead[start-1], len(first.cells)) {
			start--
		}
		if width > 1 || names != nil {
			r.nextLine = r.ahead[start].line // Empty rows above the table do not count.
		}
	}
	r.ahead, r.hasHeader = r.ahead[start:], names != nil
	for _, at := range r.ahead {
		if !r.hasHeader && len(at.cells) == len(first.cells) {
			width = max(width, at.filled())
		}
	}
	for i := 0; !r.hasHeader && i < width; i++ {
		names = append(names, strconv.Itoa(i+1))
	}
	r.setNames(names)
	return nil
}

// isData tells a row whose last cells are empty from a title that a spreadsheet has padded.
func (r *Reader) isData(at row, width int) bool {
	return len(at.cells) == width && !at.isComment() && (slices.ContainsFunc(at.cells, isNumber) || 2*at.filled() > width)
}

// namesAbove returns the names in the line above a table of the given width, if it has them in a form of its own.
func (r *Reader) namesAbove(above []row, width int, o Options) ([]string, error) {
	if len(above) == 0 {
		return nil, nil
	}
	wanted := o.Header == nil || *o.Header
	switch last := above[len(above)-1]; {
	case last.isComment(): // numpy.savetxt's header, which need not use the table's separator
		for _, separator := range []string{r.scanner.separator, ",", ";", spaces} {
			s := newScanner(strings.NewReader(last.text[1:]), dialect{separator, '\n', true, nil})
			if wanted && s.scan() == nil && s.row.filled() == width {
				return s.row.cells[:width], nil
			}
		}
	case r.scanner.bySpaces() && len(last.cells) == width-1 && wanted: // R and pandas give the row index no name.
		return append([]string{""}, last.cells...), nil
	case len(last.cells) != width && (last.filled() > 1 || isNumber(last.cells[0])):
		return nil, r.widthError(last, width)
	}
	return nil, nil
}

func (r *Reader) setNames(names []string) {
	r.byName = make(map[string]int, len(names))
	for i, name := range names {
		r.names = append(r.names, strings.ToValidUTF8(name, "?"))
		key := fold(r.names[i])
		if _, taken := r.byName[key]; taken {
			i = -1
		}
		r.byName[key] = i
	}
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
		return 0, fault.Inputf("%s has no header, so no column %q; its columns are numbered 1 to %d (if its first row is a header, set data.header to true)",
			r.file.Name, name, len(r.names))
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

// fold is the form in which two spellings of a column's name are one.
func fold(name string) string {
	if len(name) > 1 {
		name = strings.TrimPrefix(name, "#")
	}
	return strings.ToLower(norm.NFC.String(Unquote(strings.TrimSpace(name))))
}
