package progress

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestPlainLinesAreFew(t *testing.T) {
	var out strings.Builder
	d, start := New(&out, 100, 0), time.Unix(0, 0)
	for _, moment := range []struct{ second, step int }{{0, 1}, {1, 9}, {2, 11}, {3, 12}, {40, 13}, {90, 13}, {91, 14}, {92, 15}} {
		d.Show(start.Add(time.Duration(moment.second)*time.Second), State{moment.step, 0.5, 12345.6, 90 * time.Second})
	}
	d.End(State{100, 0.25, 2.5, time.Second})
	const want = "step   1/100  loss 0.5000  12,345 samples/s  1m30s left\n" +
		"step  11/100  loss 0.5000  12,345 samples/s  1m30s left\n" +
		"step  13/100  loss 0.5000  12,345 samples/s  1m30s left\n" +
		"step  14/100  loss 0.5000  12,345 samples/s  1m30s left\n" +
		"step 100/100  loss 0.2500  2.5 samples/s\n"
	if out.String() != want {
		t.Errorf("got\n%s", &out)
	}
}

func TestBar(t *testing.T) {
	var out strings.Builder
	d := New(&out, 10, 72)
	d.Show(time.Time{}, State{Step: 3, Loss: 2})
	d.Note("saved")
	d.End(State{Step: 10, Loss: 1})
	if want := "\x1b[K\x1b[?7l███░░░░░░░  step  3/10  loss 2.000\x1b[?7h\r\x1b[Ksaved\n\x1b[K██████████  step 10/10  loss 1.000\n"; out.String() != want {
		t.Errorf("got %q", &out)
	}
}

func TestBarNeverWraps(t *testing.T) {
	for columns := 1; columns < 150; columns++ {
		bar := New(nil, 10_000_000, columns).bar(State{9_999_999, 1e-9, 1e9, 1000 * time.Hour})
		if utf8.RuneCountInString(bar) >= columns {
			t.Errorf("%d columns: %q", columns, bar)
		}
	}
}
