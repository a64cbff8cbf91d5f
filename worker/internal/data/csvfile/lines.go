package csvfile

import (
	"bytes"
	"errors"
	"io"
)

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
