package csvfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	// MaxColumns is the width of the widest table.
	MaxColumns = 1 << 18
	// maxRow keeps a file without line ends, or with an open quote, from filling memory.
	maxRow = 32 << 20
)

// syntaxError is a fault of the row that is being read.
type syntaxError string

func (e syntaxError) Error() string { return string(e) }

const (
	errLongRow   syntaxError = "a row is longer than the limit of 32 MiB; look for a quote that is never closed"
	errOpenQuote syntaxError = "a quote is never closed; write a quote inside a quoted cell twice"
)

// The separators that are not one character.
const (
	spaces  = " "  // any run of spaces and tabs
	aligned = "  " // a tab, or two spaces or more
)

// dialect is how a file's rows are written.
type dialect struct {
	separator    string
	lineEnd      byte
	singleQuotes bool
	ends         []int // of the columns, in characters, if they have fixed widths
}

func (d dialect) bySpaces() bool { return d.separator == spaces || d.separator == aligned }

// row is a line of the file, or several if a quoted cell spans them.
type row struct {
	cells      []string // without quotes and the spaces around them
	text       string   // its first line
	line, last int
}

// filled returns the number of cells without the empty ones at the end.
func (r row) filled() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

// isComment is true of the lines that numpy.savetxt writes above and below a table, and not of #N/A or #ff0000.
func (r row) isComment() bool { return r.text == "#" || strings.HasPrefix(r.text, "# ") }

// isRule is true of a line that is drawn under a header.
func (r row) isRule() bool {
	return strings.Trim(r.text, "-=+|: ") == "" && (strings.Contains(r.text, "---") || strings.Contains(r.text, "==="))
}

// scanner cuts a file into rows. Unlike encoding/csv it knows single quotes and runs of
// spaces, and refuses a row that is too wide before it has paid for the cells.
type scanner struct {
	dialect
	r    *bufio.Reader
	row  row // its cells last until the next row
	size int // of the row so far
}

func newScanner(r io.Reader, d dialect) *scanner {
	return &scanner{dialect: d, r: bufio.NewReaderSize(r, 64<<10)}
}

func (s *scanner) readLine() (string, error) {
	var line strings.Builder
	for {
		part, err := s.r.ReadSlice(s.lineEnd)
		if s.size += len(part); s.size > maxRow {
			return "", errLongRow
		}
		line.Write(part)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && line.Len() > 0:
			s.row.last++
			return strings.Trim(line.String(), "\r\n\x1a"), nil
		default:
			return "", err
		}
	}
}

// scan reads the next row, or returns io.EOF.
func (s *scanner) scan() error {
	s.row.cells, s.row.line, s.size = s.row.cells[:0], s.row.last+1, 0
	rest, err := s.readLine()
	if s.row.text = rest; s.bySpaces() {
		rest = strings.TrimSpace(rest)
	}
	if s.ends != nil && err == nil {
		return s.cutFixed()
	}
	for more := err == nil; more; {
		if len(s.row.cells) == MaxColumns {
			return syntaxError(fmt.Sprintf("the row has more than the limit of %d columns", MaxColumns))
		}
		var cell string
		if cell, rest, more, err = s.cell(rest); err != nil {
			return err
		}
		s.row.cells = append(s.row.cells, strings.TrimSpace(cell))
	}
	return err
}

func (s *scanner) cutFixed() error {
	text, start := []rune(s.row.text), 0
	if len(text) == 0 {
		return nil
	}
	for i, end := range s.ends {
		if last := i == len(s.ends)-1; len(text) < end || last && len(text) > end || !last && (len(text) == end || text[end] != ' ') {
			return syntaxError("the row is not aligned with those above it; separate the columns with commas")
		}
		s.row.cells, start = append(s.row.cells, strings.TrimSpace(string(text[start:end]))), end
	}
	return nil
}

// cell takes the first cell from text. A quote that does not enclose the whole cell is part of it.
func (s *scanner) cell(text string) (cell, rest string, more bool, err error) {
	for text != "" && (text[0] == ' ' || text[0] == '\t' && s.separator != "\t") {
		text = text[1:]
	}
	if text != "" && text[0] == '"' && !s.row.isComment() {
		cell, after, err := s.quoted(text[1:])
		if stray, rest, more := s.cut(after); err != nil || strings.TrimSpace(stray) == "" {
			if s.singleQuotes {
				cell = Unquote(cell)
			}
			return cell, rest, more, err
		} else if strings.Contains(cell, "\n") {
			return "", "", false, errOpenQuote
		}
	}
	if text != "" && text[0] == '\'' && s.singleQuotes {
		if end := closingQuote(text[1:], '\''); end >= 0 {
			if stray, rest, more := s.cut(text[end+2:]); strings.TrimSpace(stray) == "" {
				return strings.ReplaceAll(text[1:end+1], "''", "'"), rest, more, nil
			}
		}
	}
	cell, rest, more = s.cut(text)
	return cell, rest, more, nil
}

// quoted reads on from an opening double quote, over as many lines as it takes.
func (s *scanner) quoted(text string) (cell, after string, err error) {
	var earlier strings.Builder
	for {
		if end := closingQuote(text, '"'); end >= 0 {
			return strings.ReplaceAll(earlier.String()+text[:end], `""`, `"`), text[end+1:], nil
		}
		earlier.WriteString(text + "\n")
		if text, err = s.readLine(); errors.Is(err, io.EOF) {
			return "", "", errOpenQuote
		} else if err != nil {
			return "", "", err
		}
	}
}

// closingQuote returns the index of the first quote that is not doubled, or -1.
func closingQuote(text string, quote byte) int {
	for i := 0; i < len(text); i++ {
		if text[i] == quote {
			if i++; i == len(text) || text[i] != quote {
				return i - 1
			}
		}
	}
	return -1
}

// cut splits text at the first separator.
func (d dialect) cut(text string) (before, after string, found bool) {
	if !d.bySpaces() {
		return strings.Cut(text, d.separator)
	}
	for i := range len(text) {
		if text[i] == '\t' || text[i] == ' ' && (d.separator == spaces || strings.HasPrefix(text[i:], aligned)) {
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

// Unquote removes single quotes from around text.
func Unquote(text string) string {
	if n := len(text); n >= 2 && text[0] == '\'' && text[n-1] == '\'' {
		return text[1 : n-1]
	}
	return text
}
