package csvfile

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/polaunch/polaunch/worker/internal/data/cell"
)

var errHeader = errors.New("this row may be a header or data; set data.header to true or false")

// evidence counts the columns by how their first cell compares with those beneath it.
type evidence struct {
	wordAboveNumbers int // or above times or truth values
	newWord          int // above words that repeat
	repeatedWord     int
	numbers          int
	near, far        int  // numbers, by whether those beneath reach them
	rising           bool // the numbers are two or more, in order, as years and wavelengths are
}

// isHeader decides whether first names the columns of the rows in body.
func isHeader(first []string, body []row, o Options) (bool, error) {
	if o.Header != nil {
		return *o.Header, nil
	}
	if hasKnownNames(first, o) {
		return true, nil
	}
	e := weigh(first, body)
	switch {
	case e.wordAboveNumbers > 0 && !e.rising && e.near > e.wordAboveNumbers+e.far:
		return false, errHeader // or a slip of the hand in the first row of data
	case e.wordAboveNumbers > 0:
		return true, nil
	case slices.ContainsFunc(first, func(text string) bool { return o.Words[cell.Word(text)] }):
		return false, nil
	case e.numbers == 0:
		return e.repeatedWord <= e.newWord, nil
	case e.repeatedWord > 0 || !e.rising:
		return false, nil
	case e.far == e.numbers && (e.newWord > 0 || e.numbers > 2), e.newWord > 0 && evenlySpaced(first):
		return true, nil
	case e.newWord > 0 && e.numbers > 2:
		return false, errHeader
	}
	return false, nil
}

// hasKnownNames is true of a row with most of the expected names, with a usual name
// for the label, or with the names 0, 1, 2, ... that pandas gives to columns.
func hasKnownNames(cells []string, o Options) bool {
	names := map[string]bool{}
	numbers, counting := 0, 0
	for _, text := range cells {
		if names[fold(text)] = true; isNumber(text) {
			numbers++
		}
		if text == strconv.Itoa(counting) {
			counting++
		}
	}
	found, words := 0, 0
	for _, name := range o.Names {
		if names[fold(name)] {
			if found++; !isNumber(name) {
				words++
			}
		}
	}
	return words > 0 && 2*found >= len(o.Names) || found > 2 && found >= len(o.Names)-1 && len(cells) <= len(o.Names)+1 && risingNumbers(cells) ||
		names["label"] || names["class"] || names["target"] || numbers == counting && counting >= max(3, len(cells)-2)
}

func weigh(first []string, body []row) evidence {
	e := evidence{rising: risingNumbers(first)}
	for i, text := range first {
		if cell.Missing(text) {
			continue
		}
		below := summarize(body, i)
		switch value, isNumber := anyNumber(text); {
		case isNumber:
			e.numbers++
			if reach := 2 * (below.high - below.low); below.typed >= 3 && (value < below.low-reach || value > below.high+reach) {
				e.far++
			} else if below.typed > 0 {
				e.near++
			}
		case isTyped(text) && below.typed > 0, below.words[cell.Word(text)] > 0:
			e.repeatedWord++
		case below.typed > 9*below.wordCells:
			e.wordAboveNumbers++
		case below.wordCells >= 2*len(below.words) && below.wordCells > 0:
			e.newWord++
		}
	}
	return e
}

// sample is the cells at the top of one column.
type sample struct {
	typed, wordCells int
	low, high        float64
	words            map[string]int
}

func summarize(body []row, column int) sample {
	s := sample{low: math.Inf(1), high: math.Inf(-1), words: map[string]int{}}
	for _, r := range body {
		if column >= len(r.cells) || cell.Missing(r.cells[column]) {
			continue
		}
		text := r.cells[column]
		if value, ok := anyNumber(text); ok {
			s.typed, s.low, s.high = s.typed+1, min(s.low, value), max(s.high, value)
		} else if isTyped(text) {
			s.typed++
		} else {
			s.words[cell.Word(text)]++
			s.wordCells++
		}
	}
	return s
}

// isTyped is true of a truth value and of a time.
func isTyped(text string) bool {
	if _, ok := cell.Boolean(text); ok {
		return true
	}
	_, dayFirst := cell.Time(text, true)
	_, monthFirst := cell.Time(text, false)
	return dayFirst || monthFirst
}

// gaps returns the differences between a row's consecutive numbers.
func gaps(cells []string) (differences []float64) {
	last := math.NaN()
	for _, text := range cells {
		if value, ok := anyNumber(text); ok {
			if !math.IsNaN(last) {
				differences = append(differences, value-last)
			}
			last = value
		}
	}
	return differences
}

// risingNumbers also takes falling ones, which wavenumbers are.
func risingNumbers(cells []string) bool {
	g := gaps(cells)
	return len(g) > 0 && (slices.Min(g) > 0 || len(g) > 2 && slices.Max(g) < 0)
}

func evenlySpaced(cells []string) bool {
	g := gaps(cells)
	return len(g) > 1 && slices.Max(g)-slices.Min(g) <= math.Abs(g[0])/100
}
