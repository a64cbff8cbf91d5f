package csvfile

import (
	"bytes"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/worker/internal/data/cell"
)

// How a file is written is judged from at most this much of its top.
const (
	headBytes = 1 << 20
	headRows  = 256
)

// findDialect picks the separator that cuts the most rows of head alike, and among equals the
// one that leaves more numbers. Commas also occur inside numbers, and spaces inside words.
func findDialect(head []byte, o Options) dialect {
	best := dialect{separator: ",", lineEnd: '\n', singleQuotes: !o.Plain}
	if bytes.Count(head, []byte("\r")) > 2*bytes.Count(head, []byte("\n")) {
		best.lineEnd = '\r'
	}
	if !bytes.ContainsAny(head, "\t;| ") {
		return best
	}
	separators := []string{"\t", ";", ",", "|", aligned, spaces}
	first, _, _ := bytes.Cut(head, []byte{best.lineEnd})
	if o.Plain || slices.ContainsFunc(o.Names, func(name string) bool { return fold(name) == fold(string(first)) }) {
		separators = separators[:3] // The others lie inside the cells of a table with one column.
	}
	var most fit
	for i, separator := range separators {
		d := dialect{separator, best.lineEnd, best.singleQuotes, nil}
		f := d.fit(head)
		if (i < 3 || 2*f.alike > f.rows) && (f.alike > most.alike || f.alike == most.alike && f.numbers > most.numbers) {
			best, most = d, f
		}
	}
	if len(separators) > 3 && (most.alike < most.rows || most.rows == 0) && (most.alike == 0 || best.bySpaces()) {
		if best.ends = fixedWidths(head, best.lineEnd); best.ends != nil {
			best.separator = aligned
		}
	}
	return best
}

// fixedWidths returns where the columns end in a table that is aligned to the right, as pandas prints
// one, or else nil. There one space may part two columns, and also lie inside a cell.
func fixedWidths(head []byte, lineEnd byte) (ends []int) {
	lines := strings.Split(strings.TrimRight(string(head), "\r\n"), string(lineEnd))
	if len(head) == headBytes {
		lines = lines[:len(lines)-1]
	}
	if len(lines) < 3 {
		return nil
	}
	var text []rune
	var filled []int // the rows that have no space there
	for _, line := range lines {
		if text = []rune(strings.TrimRight(line, "\r")); filled == nil {
			filled = make([]int, len(text)+1)
		} else if len(text) != len(filled)-1 {
			return nil
		}
		for i, r := range text {
			if r != ' ' {
				filled[i]++
			}
		}
	}
	header := []rune(lines[0])
	for i := 1; i <= len(text); i++ {
		// A column ends under the end of its name, unless it is the row index. A date before its time of day is none.
		isDate := i+3 < len(text) && text[i+3] == ':' && strings.ContainsAny(string(text[max(0, i-5):i]), "-/")
		if filled[i] == 0 && (header[i-1] != ' ' && filled[i-1] > 1 || ends == nil && header[i-1] == ' ' && filled[i-1] > 0 && !isDate) {
			ends = append(ends, i)
		}
	}
	if len(ends) < 2 || ends[len(ends)-1] != len(text) {
		return nil
	}
	return ends
}

// fit is how well a dialect reads the top of a file.
type fit struct {
	rows    int
	alike   int     // the rows of the commonest width above 1
	numbers float64 // the share of cells that are numbers
}

func (d dialect) fit(head []byte) (f fit) {
	s := newScanner(bytes.NewReader(head), d)
	widths, cells := map[int]int{}, 0
	for f.rows < headRows {
		err := s.scan()
		if len(s.row.cells) == MaxColumns {
			return fit{headRows, headRows + 1, 0} // The reader will refuse it.
		} else if err != nil {
			break
		}
		if s.row.filled() == 0 || s.row.isComment() || s.row.isRule() {
			continue
		}
		if f.rows++; len(s.row.cells) > 1 {
			widths[len(s.row.cells)]++
			f.alike = max(f.alike, widths[len(s.row.cells)])
		}
		for _, text := range s.row.cells[:min(len(s.row.cells), 64)] {
			if cells++; isNumber(text) {
				f.numbers++
			}
		}
	}
	f.numbers /= float64(max(cells, 1))
	return f
}

func anyNumber(text string) (float64, bool) {
	if value, ok := cell.Number(text, false); ok {
		return value, true
	}
	return cell.Number(text, true)
}

// isNumber leaves out groups of digits with spaces between them, which may as well be several numbers.
func isNumber(text string) bool {
	_, ok := anyNumber(text)
	return ok && !strings.Contains(text, " ")
}

// usualWidth returns the commonest number of filled cells above 1, or else 1.
func usualWidth(rows []row) int {
	counts, width := map[int]int{}, 1
	for _, r := range rows {
		if n := r.filled(); n > 1 && !r.isComment() {
			if counts[n]++; counts[n] >= counts[width] {
				width = n
			}
		}
	}
	return width
}
