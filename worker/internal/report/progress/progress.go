// Package progress shows how far training has come: a bar that redraws itself on a
// terminal, and a plain line now and then anywhere else.
//
// It has no goroutine and reads no clock. Its output usually reaches the terminal
// through the launcher's pipes, so it is told the width, and the bar is one line
// that starts by clearing itself and ends in a carriage return.
package progress

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/polaunch/polaunch/worker/internal/report/record"
)

const (
	clearLine = "\x1b[K"
	// A terminal that has been made narrower cuts the bar off, instead of scrolling at each redraw.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"

	widestBar = 30
	// Plain lines come at each tenth of the run, and at least this often.
	lineInterval = 30 * time.Second
)

// State is the newest step's figures.
type State struct {
	Step             int
	Loss             float64
	SamplesPerSecond float64       // 0 if not known yet
	Left             time.Duration // likewise
}

// Display draws the progress of one attempt.
type Display struct {
	w       io.Writer
	steps   int
	columns int

	shown   State
	shownAt time.Time
}

// New returns a display of a run of the given length. With 0 columns it prints plain lines.
func New(w io.Writer, steps, columns int) *Display {
	return &Display{w: w, steps: max(steps, 1), columns: columns}
}

// Show redraws the bar, or prints a line if one is due.
func (d *Display) Show(now time.Time, s State) {
	switch {
	case d.columns > 0:
		fmt.Fprint(d.w, clearLine+wrapOff+d.bar(s)+wrapOn+"\r")
	case s.Step == d.shown.Step:
		return
	case d.shown.Step == 0 || s.Step*10/d.steps > d.shown.Step*10/d.steps || now.Sub(d.shownAt) >= lineInterval:
		fmt.Fprintln(d.w, strings.Join(d.fields(s), "  "))
	default:
		return
	}
	d.shown, d.shownAt = s, now
}

// Note prints a line that stays. The next Show draws the bar beneath it.
func (d *Display) Note(text string) {
	if d.columns > 0 {
		text = clearLine + text
	}
	fmt.Fprintln(d.w, text)
}

// End leaves the last state on the screen, whether or not the run is complete.
func (d *Display) End(s State) {
	s.Left = 0
	if d.columns > 0 {
		d.Note(d.bar(s))
	} else if s.Step != d.shown.Step {
		d.Note(strings.Join(d.fields(s), "  "))
	}
}

// fields are in order of importance.
func (d *Display) fields(s State) []string {
	total := fmt.Sprint(d.steps)
	fields := []string{fmt.Sprintf("step %*d/%s", len(total), s.Step, total), fmt.Sprintf("loss %#.4g", s.Loss)}
	if s.SamplesPerSecond > 0 {
		fields = append(fields, record.Speed(s.SamplesPerSecond)+" samples/s")
	}
	if left := s.Left.Round(time.Second); left > 0 {
		fields = append(fields, left.String()+" left")
	}
	return fields
}

// bar never reaches the last column, where a terminal would wrap. The bar's own width
// depends on the terminal alone, so it holds still while the figures change.
func (d *Display) bar(s State) string {
	const forFigures = 62
	fields := d.fields(s)
	if width := min(d.columns-forFigures, widestBar); width >= 10 {
		full := min(s.Step, d.steps) * width / d.steps
		fields[0] = strings.Repeat("█", full) + strings.Repeat("░", width-full) + "  " + fields[0]
	}
	for n := len(fields); n > 0; n-- {
		if line := strings.Join(fields[:n], "  "); utf8.RuneCountInString(line) < d.columns {
			return line
		}
	}
	return ""
}
