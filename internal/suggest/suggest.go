// Package suggest finds the valid word that a mistyped one was meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest bounds the quadratic work; no valid word comes near it.
const longest = 256

// Nearest returns the valid word with the fewest edits from word, ignoring letter
// case; the first wins a tie. isClose reports whether it is near enough to be a typo.
func Nearest(word string, valid []string) (nearest string, isClose bool) {
	word = strings.ToLower(word[:min(len(word), longest)])
	best := -1
	for _, candidate := range valid {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); best < 0 || d < best {
			nearest, best = candidate, d
		}
	}
	// Two edits cover a swap of neighbours, unless they replace the whole word.
	return nearest, best >= 0 && best <= max(2, len(word)/3) && best < len(word)
}

// Hint returns "; did you mean X?" for appending to a message, or "" if no valid word is close.
func Hint(word string, valid []string) string {
	if nearest, isClose := Nearest(word, valid); isClose {
		return "; did you mean " + nearest + "?"
	}
	return ""
}

// OneOf returns nil for a valid word, and else an error that lists the valid ones with a [Hint].
func OneOf[S ~string](word S, valid []S) error {
	if slices.Contains(valid, word) {
		return nil
	}
	words := make([]string, len(valid))
	for i, v := range valid {
		words[i] = string(v)
	}
	return fmt.Errorf("%q is not one of %s%s", word, strings.Join(words, ", "), Hint(string(word), words))
}

// Key is [OneOf] for the value of a key, which starts the error.
func Key[S ~string](key string, word S, valid ...S) error {
	if err := OneOf(word, valid); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}
