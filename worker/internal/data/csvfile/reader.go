package csvfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/textfile"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// Reader reads a table's rows in order.
type Reader struct {
	file   *input.File
	lines  *lines
	parser *csv.Reader

	names     []string
	byName    map[string]int // by folded name; -1 if two columns share it
	hasHeader bool

	cells   []string
	line    int
	pending bool // cells is the first row of a file with no header, not yet handed out
	rows    int
	err     error

	nextLine  int // where the next row would start if no empty one came first
	emptyLine int // the first empty row that a row of data follows

	pointLine, commaLine int // where each decimal mark was last seen
}

// Open opens a file and reads its header.
func Open(path string) (*Reader, error) {
	file, err := input.Open(path)
	if err != nil {
		return nil, err
	}
	r, err := New(file)
	if err != nil {
		file.Close()
	}
	return r, err
}

// New reads the header of a file that is already open.
func New(file *input.File) (*Reader, error) {
	text := textfile.NewReader(file)
	head, err := io.ReadAll(io.LimitReader(text, headBytes))
	if err != nil {
		return nil, input.ReadError(file.Name, err)
	}
	if first, _, _ := bytes.Cut(head, []byte("\n")); bytes.IndexByte(first, 0) >= 0 {
		return nil, fault.Inputf("%s is not text; save it as CSV in UTF-8", file.Name)
	}
	source := &lines{r: io.MultiReader(bytes.NewReader(head), text), returns: endsInReturns(head)}
	if source.returns {
		returnsToNewlines(head)
	}
	table := findLayout(head)
	r := &Reader{nextLine: 1, file: file, lines: source, parser: newParser(source, table.separator)}
	if err := r.readHeader(table.width); err != nil {
		return nil, err
	}
	return r, nil
}

// Name returns the file's name.
func (r *Reader) Name() string { return r.file.Name }

// Next moves to the next row. After it returns false, check Err.
func (r *Reader) Next() bool {
	if !r.pending && !r.readRow() {
		if r.err == nil && r.rows == 0 {
			r.err = fault.Inputf("%s has a header but no rows", r.file.Name)
		}
		return false
	}
	r.pending = false
	if width := len(r.names); len(r.cells) > width {
		r.err = r.widthError(width)
		return false
	}
	if r.emptyLine > 0 && len(r.names) == 1 {
		r.err = fault.Inputf("%s:%d: the line is empty, which in a table of one column may be a missing value; fill it in or remove it", r.file.Name, r.emptyLine)
		return false
	}
	r.rows++
	return true
}

// readRow reads the next row that is not empty. It keeps the empty cells that
// lie within the table's width, so that a row with too few cells can be told.
func (r *Reader) readRow() bool {
	for r.err == nil {
		cells, err := r.parser.Read()
		r.lines.inRow = 0
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			r.err = r.parseError(err)
			break
		}
		line, column := r.parser.FieldPos(0)
		lastLine, _ := r.parser.FieldPos(len(cells) - 1)
		lastLine += strings.Count(cells[len(cells)-1], "\n")
		// In a table of one column, writers spell an empty cell "", to tell it from an empty line.
		spelled := len(r.names) == 1 && len(cells) == 1 && cells[0] == "" && column == 1
		if r.cells = trim(cells); len(r.cells) == 0 && !spelled {
			continue
		}
		if line > r.nextLine && r.emptyLine == 0 {
			r.emptyLine = r.nextLine
		}
		r.line, r.nextLine = line, lastLine+1
		if len(cells) < len(r.names) {
			r.err = r.widthError(len(r.names))
			break
		}
		r.cells = cells[:max(len(r.cells), len(r.names))]
		return true
	}
	return false
}

// Err returns what stopped Next, or nil at the end of a table with at least one row.
func (r *Reader) Err() error { return r.err }

// Line returns the line on which the current row starts.
func (r *Reader) Line() int { return r.line }

// EmptyLine returns the line of the first empty row that Next has passed over, or 0.
func (r *Reader) EmptyLine() int { return r.emptyLine }

// Errorf returns an error about a cell of the current row.
func (r *Reader) Errorf(column int, format string, args ...any) error {
	name := strconv.Itoa(column + 1)
	if r.hasHeader && r.names[column] != "" {
		name = quote(r.names[column])
	}
	return fault.Inputf("%s:%d: column %s: %s", r.file.Name, r.line, name, fmt.Sprintf(format, args...))
}

// Close releases the file.
func (r *Reader) Close() { r.file.Close() }

func (r *Reader) widthError(want int) error {
	return fault.Inputf("%s:%d: the table has %d columns, but this row has %d: %s", r.file.Name, r.line, want, len(r.cells), list(r.cells))
}

func (r *Reader) parseError(err error) error {
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		return fault.Inputf("%s:%d: %w", r.file.Name, bad.StartLine, bad.Err)
	}
	if errors.Is(err, errLongRow) {
		return fault.Inputf("%s:%d: %w", r.file.Name, r.line+1, err)
	}
	return input.ReadError(r.file.Name, err)
}

// quote and list keep a message short whatever the file holds.
func quote(cell string) string {
	const longest = 40
	if len(cell) > longest {
		return fmt.Sprintf("%.*q...", longest, cell)
	}
	return strconv.Quote(cell)
}

func list(cells []string) string {
	const most = 8
	var quoted []string
	for _, cell := range cells[:min(len(cells), most)] {
		quoted = append(quoted, quote(cell))
	}
	if len(cells) > most {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
