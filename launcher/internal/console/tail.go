package console

import (
	"slices"
	"strings"
)

const (
	tailBytes = 16 << 10
	tailLines = 12
	lineBytes = 400
)

func keepTail(tail, data []byte) []byte {
	tail = append(tail, data...)
	if len(tail) > 2*tailBytes {
		tail = slices.Clone(tail[len(tail)-tailBytes:])
	}
	return tail
}

// lastLines returns the lines as a terminal would leave them. Of a Go panic it
// takes the start, since that is where the cause stands.
func lastLines(tail []byte) []string {
	var lines []string
	start := -1
	for line := range strings.Lines(string(tail)) {
		line = strings.TrimRight(line, "\r\n ")
		line = strings.ReplaceAll(line[strings.LastIndexByte(line, '\r')+1:], eraseLine, "")
		if len(line) > lineBytes {
			line = strings.ToValidUTF8(line[:lineBytes], "") + "..."
		}
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			start = len(lines)
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	if start < 0 {
		start = max(len(lines)-tailLines, 0)
	}
	return lines[start:min(start+tailLines, len(lines))]
}
