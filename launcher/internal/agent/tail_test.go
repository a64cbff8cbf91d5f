package agent

import (
	"slices"
	"strings"
	"testing"
)

func TestARecentExceptionIsFoundBehindAnyOutput(t *testing.T) {
	const traceback = "Traceback (most recent call last):\n  File \"t.py\", line 1, in <module>\nValueError: bad\n"
	noise := func(lines int) string { return strings.Repeat("flushing one more of the many buffers\n", lines) }
	for _, lines := range []int{400, 2000, 3400, 20_000} {
		for _, pieceSize := range []int{100, readSize} {
			var stderr tail
			for piece := range slices.Chunk([]byte(noise(lines)+traceback+noise(lines)+"done\n"), pieceSize) {
				stderr.add(piece)
			}
			got, raised := stderr.read()
			if got.Exception != "ValueError: bad" || raised.IsZero() || got.Lines[len(got.Lines)-1] != "done" || len(stderr.text) >= 3*tailBytes {
				t.Errorf("%d lines in pieces of %d: got %+v from %d bytes", lines, pieceSize, got, len(stderr.text))
			}
			for i := range stderr.pieces { // so the program has survived it
				stderr.pieces[i].at = stderr.pieces[i].at.Add(-maxExitTime)
			}
			if got, _ := stderr.read(); got.Exception != "" {
				t.Errorf("%d lines and %v later, the cause is still %s", lines, maxExitTime, got.Exception)
			}
		}
	}
}
