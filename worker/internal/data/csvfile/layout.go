package csvfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"strings"
)

const (
	// The layout is judged from at most this much of the top of the file.
	headBytes = 1 << 20
	headRows  = 64
)

// layout is how a file's table is written.
type layout struct {
	separator rune
	width     int // the usual number of cells in a row, without empty ones at its end
}

// findLayout picks the separator that cuts the most rows of head alike. Commas come
// last, because they also occur inside the numbers of files with other separators.
func findLayout(head []byte) layout {
	best, bestRows := layout{',', 1}, 0
	for _, separator := range "\t;," {
		if width, rows := usualWidth(head, separator); rows > bestRows {
			best, bestRows = layout{separator, width}, rows
		}
	}
	return best
}

// usualWidth returns the most common width above 1, and how many rows have it.
func usualWidth(head []byte, separator rune) (width, rows int) {
	parser := newParser(bytes.NewReader(head), separator)
	parser.LazyQuotes = true
	counts := map[int]int{}
	for range headRows {
		cells, err := parser.Read()
		if err != nil {
			break
		}
		if n := len(trim(cells)); n > 1 {
			counts[n]++
			if counts[n] >= rows {
				width, rows = n, counts[n]
			}
		}
	}
	return width, rows
}

func newParser(r io.Reader, separator rune) *csv.Reader {
	parser := csv.NewReader(r)
	parser.Comma = separator
	parser.FieldsPerRecord = -1
	parser.ReuseRecord = true
	parser.TrimLeadingSpace = separator != '\t'
	return parser
}

// trim removes the spaces around each cell, and the empty cells at the end.
func trim(cells []string) []string {
	n := 0
	for i, cell := range cells {
		if cells[i] = strings.TrimSpace(cell); cells[i] != "" {
			n = i + 1
		}
	}
	return cells[:n]
}

// maxRow keeps a file without line ends, or with an open quote, from filling memory.
const maxRow = 32 << 20

var errLongRow = errors.New("a row is longer than the limit of 32 MiB; look for a quote that is never closed")

// lines feeds the parser.
type lines struct {
	r       io.Reader
	returns bool // lines end in a carriage return alone, which encoding/csv does not know
	inRow   int  // bytes read since the last row ended
}

func (l *lines) Read(p []byte) (int, error) {
	if l.inRow > maxRow {
		return 0, errLongRow
	}
	n, err := l.r.Read(p)
	l.inRow += n
	if l.returns {
		returnsToNewlines(p[:n])
	}
	return n, err
}

func endsInReturns(head []byte) bool {
	return bytes.Count(head, []byte("\r")) > 2*bytes.Count(head, []byte("\n"))
}

func returnsToNewlines(text []byte) {
	for i, b := range text {
		if b == '\r' {
			text[i] = '\n'
		}
	}
}
