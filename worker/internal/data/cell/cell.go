// Package cell reads one cell of a table: a missing value, a number, a truth value, a time or a word.
// Its functions are pure, and know nothing of files.
package cell

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Missing reports whether text is one of the usual spellings of a missing value.
func Missing(text string) bool {
	if len(text) > len("missing") {
		return false
	}
	switch strings.ToLower(text) {
	case "", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil", "missing",
		"?", "-", "--", "–", "—", ".", "..", `\n`, "#null!", "#value!", "#div/0!", "#num!", "#ref!":
		return true
	}
	return false
}

// Boolean reads true or yes as 1, and false or no as 0, in any letter case.
func Boolean(text string) (value float64, ok bool) {
	switch {
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "yes"):
		return 1, true
	case strings.EqualFold(text, "false"), strings.EqualFold(text, "no"):
		return 0, true
	}
	return 0, false
}

// Word is the form in which two spellings of a category are one, whatever their case, width or final period.
// A single character keeps its case, since codes such as a and A are often two things.
func Word(text string) string {
	text = strings.TrimFunc(norm.NFKC.String(text), unicode.IsControl)
	if text = cmp.Or(strings.TrimSuffix(text, "."), text); utf8.RuneCountInString(text) == 1 {
		return text
	}
	return strings.ToLower(strings.Join(strings.Fields(text), " "))
}

// Number reads a number as programs and spreadsheets write it: also with thousands separators,
// a currency sign, a percent sign, or an accountant's parentheses. It is never NaN, and may be infinite.
func Number(text string, decimalComma bool) (value float64, ok bool) {
	if value, ok = digits(text); ok {
		return value, true
	}
	if !decimalComma {
		if value, ok = plain(text); ok {
			return value, true
		}
	}
	if len(text) > 64 || !strings.ContainsAny(text, "0123456789") {
		return 0, false
	}
	const currency = "$€£¥₹ \u00a0\u202f"
	sign, divisor := 1.0, 1.0
	if text[0] == '(' && text[len(text)-1] == ')' {
		text, sign = text[1:len(text)-1], -1
	}
	if text, ok = strings.CutSuffix(text, "%"); ok {
		divisor = 100
	}
	text = strings.Trim(text, currency)
	for _, minus := range []string{"-", "−"} {
		if rest, ok := strings.CutPrefix(text, minus); ok {
			text, sign = strings.TrimLeft(rest, currency), -sign
			break
		}
	}
	mark, grouping := ".", ","
	if decimalComma {
		mark, grouping = ",", "."
	}
	whole, fraction, hasMark := strings.Cut(text, mark)
	if whole, ok = ungroup(whole, grouping+"' ’\u00a0\u202f"); !ok || strings.HasPrefix(whole, "-") {
		return 0, false
	}
	if hasMark {
		whole += "." + fraction
	}
	value, ok = plain(whole)
	return sign * value / divisor, ok
}

// Quantity reads a number with a unit after it, such as 12.5 kg.
func Quantity(text string, decimalComma bool) (value float64, unit string, ok bool) {
	end := strings.IndexFunc(text, func(r rune) bool { return unicode.IsLetter(r) || r == '°' })
	if end <= 0 {
		return 0, "", false
	}
	value, ok = Number(strings.TrimSpace(text[:end]), decimalComma)
	return value, Word(text[end:]), ok
}

// digits is the fast path for pixels and counts.
func digits(text string) (float64, bool) {
	const exact = 15 // digits that always fit a float64
	if text == "" || len(text) > exact {
		return 0, false
	}
	n := 0
	for i := range len(text) {
		d := text[i] - '0'
		if d > 9 {
			return 0, false
		}
		n = n*10 + int(d)
	}
	return float64(n), true
}

func plain(text string) (float64, bool) {
	// Most words end here, since a failed parse allocates.
	if text == "" || !strings.ContainsRune("0123456789+-.iI", rune(text[0])) {
		return 0, false
	}
	value, err := strconv.ParseFloat(text, 64)
	return value, (err == nil || errors.Is(err, strconv.ErrRange)) && !math.IsNaN(value) && !strings.ContainsAny(text, "xX_")
}

// ungroup removes separators that stand between groups of three digits, and refuses any others.
func ungroup(whole, separators string) (string, bool) {
	at := strings.IndexAny(whole, separators)
	if at < 0 {
		return whole, true
	}
	separator, _ := utf8.DecodeRuneInString(whole[at:])
	groups := strings.Split(whole, string(separator))
	for i, group := range groups {
		if _, ok := digits(group); !ok || len(group) > 3 || i > 0 && len(group) < 3 || i == 0 && group[0] == '0' {
			return "", false
		}
	}
	return strings.Join(groups, ""), true
}
