package csvfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/textfile"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// Options are what is known of a file before it is read.
type Options struct {
	Header *bool           // nil to judge from the first rows
	Names  []string        // that a header would have
	Words  map[string]bool // that a row of data may have, as cell.Word gives them
	Form   NumberForm      // of the training data
	// NoHeaderBefore says that the training data had none, which settles a doubt.
	NoHeaderBefore bool
	// Plain is for the recommender's keys, of which bars, spaces and single quotes may be a part.
	Plain bool
}

// Reader reads a table's rows in order.
type Reader struct {
	file    *input.File
	scanner *scanner
	ahead   []row // read to judge the file, and not yet handed out
	end     error // what ended the scanner

	names     []string
	byName    map[string]int // by folded name; -1 if two columns share it
	hasHeader bool
	comments  bool // the file starts with some

	row  row
	rows int
	// totals counts the rows that start with such a word as Total, and totalAt is the last of them.
	totals, totalAt int
	err             error

	nextLine  int // where the next row would start if no empty one came first
	emptyLine int // the first empty row that a row of data follows

	form                 NumberForm
	marks                marks
	watching             bool // the separator suggests decimal commas, so marks goes on past the top
	doubt                error
	pointLine, commaLine int // where each decimal mark was last seen
}

// New reads the top of a file, and finds its columns.
func New(file *input.File, o Options) (*Reader, error) {
	text := textfile.NewReader(file)
	head, err := io.ReadAll(io.LimitReader(text, headBytes))
	if err != nil {
		return nil, input.ReadError(file.Name, err)
	}
	if first, _, _ := bytes.Cut(head, []byte("\n")); bytes.IndexByte(first, 0) >= 0 {
		return nil, fault.Inputf("%s is not text; save it as CSV in UTF-8", file.Name)
	}
	r := &Reader{nextLine: 1, file: file, scanner: newScanner(io.MultiReader(bytes.NewReader(head), text), findDialect(head, o))}
	for size := 0; len(r.ahead) < headRows && (size < headBytes || len(r.ahead) < 4) && r.scan(); size += r.scanner.size {
		at := r.scanner.row
		at.cells = slices.Clone(at.cells)
		r.ahead = append(r.ahead, at)
	}
	if len(r.ahead) == 0 && !errors.Is(r.end, io.EOF) {
		return nil, r.end
	}
	r.findForm(o.Form)
	return r, r.findColumns(o)
}

// scan moves the scanner to the next row that is not empty.
func (r *Reader) scan() bool {
	for r.end == nil {
		err := r.scanner.scan()
		switch at := r.scanner.row; {
		case errors.Is(err, io.EOF):
			r.end = err
		case errors.As(err, new(syntaxError)):
			r.end = fault.Inputf("%s:%d: %w", r.file.Name, at.line, err)
		case err != nil:
			r.end = input.ReadError(r.file.Name, err)
		// In a table of one column, writers spell an empty cell "", to tell it from an empty line.
		case at.filled() > 0 && !at.isRule(), at.text == `""`:
			return true
		}
	}
	return false
}

// Next moves to the next row. After it returns false, check Err.
func (r *Reader) Next() bool {
	width := len(r.names)
	if r.err != nil || !r.advance() {
		if r.err == nil && !errors.Is(r.end, io.EOF) {
			r.err = r.end
		} else if r.err == nil && r.rows == 0 {
			r.err = fault.Inputf("%s has a header but no rows", r.file.Name)
		} else if r.err == nil && r.totals == 1 && r.totalAt == r.rows && r.rows > 2 {
			r.err = fault.Inputf("%s:%d: the last row holds totals, and is no sample; remove it", r.file.Name, r.nextLine-1)
		}
		return false
	}
	switch {
	case len(r.row.cells) < width || r.row.filled() > width:
		r.err = r.widthError(r.row, width)
	case r.emptyLine > 0 && width == 1:
		r.err = fault.Inputf("%s:%d: the line is empty, which in a table of one column may be a missing value; fill it in or remove it", r.file.Name, r.emptyLine)
	}
	if r.rows++; isTotal(r.row.cells[0]) {
		r.totals, r.totalAt = r.totals+1, r.rows
	}
	return r.err == nil
}

func isTotal(text string) bool {
	return slices.ContainsFunc([]string{"total", "totals", "grand total", "sum"}, func(word string) bool {
		return strings.EqualFold(word, strings.TrimSuffix(text, ":"))
	})
}

// advance moves to the next row that is no comment.
func (r *Reader) advance() bool {
	for {
		if len(r.ahead) > 0 {
			r.row, r.ahead = r.ahead[0], r.ahead[1:]
		} else if r.scan() {
			r.row = r.scanner.row
		} else {
			return false
		}
		if r.row.line > r.nextLine && r.emptyLine == 0 {
			r.emptyLine = r.nextLine
		}
		r.nextLine = r.row.last + 1
		if !r.row.isComment() || !r.comments && len(r.row.cells) == len(r.names) && !r.scanner.bySpaces() {
			return true
		}
	}
}

// Err returns what stopped Next, or nil at the end of a table with at least one row.
func (r *Reader) Err() error { return r.err }

// EmptyLine returns the line of the first empty row that Next has passed over, or 0.
func (r *Reader) EmptyLine() int { return r.emptyLine }

// Cell returns a cell of the current row, without quotes and the spaces around it.
// It shares memory with the whole row: clone what is kept.
func (r *Reader) Cell(column int) string { return r.row.cells[column] }

// Text is Cell for text that must be valid, with its accents in one form.
func (r *Reader) Text(column int) (string, error) {
	text := r.Cell(column)
	if !utf8.ValidString(text) {
		return "", r.Errorf(column, "%s is not UTF-8; save the file as UTF-8", Quote(text))
	}
	return norm.NFC.String(text), nil
}

// Errorf returns an error about a cell of the current row.
func (r *Reader) Errorf(column int, format string, args ...any) error {
	name := strconv.Itoa(column + 1)
	if r.hasHeader && r.names[column] != "" {
		name = Quote(r.names[column])
	}
	return fault.Inputf("%s:%d: column %s: %s", r.file.Name, r.row.line, name, fmt.Sprintf(format, args...))
}

// Close releases the file.
func (r *Reader) Close() { r.file.Close() }

func (r *Reader) widthError(at row, want int) error {
	cells := at.cells[:max(at.filled(), min(len(at.cells), want))]
	return fault.Inputf("%s:%d: the table has %d columns, but this row has %d: %s", r.file.Name, at.line, want, len(cells), list(cells))
}

// Quote keeps a message short whatever the file holds.
func Quote(text string) string {
	const longest = 40
	if len(text) > longest {
		return fmt.Sprintf("%.*q...", longest, text)
	}
	return strconv.Quote(text)
}

func list(cells []string) string {
	const most = 8
	var quoted []string
	for _, text := range cells[:min(len(cells), most)] {
		quoted = append(quoted, Quote(text))
	}
	if len(cells) > most {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
