// Package plural words numbers for messages, so that all parts word them alike.
//
// It imports only the standard library.
package plural

import (
	"strconv"
	"strings"
)

// Count says how many, as in "1 host" or "3 hosts".
func Count(n int, noun string) string { return strconv.Itoa(n) + " " + inflect(noun, n) }

// Numbered says which, as in "rank 3" or "ranks 0-2,5". The numbers must rise.
func Numbered(noun string, numbers []int) string {
	return inflect(noun, len(numbers)) + " " + Ranges(numbers)
}

// Ranges writes rising numbers as in "0-2,5".
func Ranges(numbers []int) string {
	var runs []string
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		run := strconv.Itoa(numbers[0])
		if n > 1 {
			run += "-" + strconv.Itoa(numbers[n-1])
		}
		runs, numbers = append(runs, run), numbers[n:]
	}
	return strings.Join(runs, ",")
}

func inflect(noun string, n int) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}
