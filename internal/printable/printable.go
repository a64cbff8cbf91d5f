// Package printable keeps text from a user's file from acting on a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Line returns text as it is, or quoted if it holds a control character, such as a tab or an escape.
func Line(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
