package failure

import (
	"strings"
	"testing"
)

func traced(frame, exception string) string {
	return "Traceback (most recent call last):\n  File \"t.py\", line 1, in " + frame + "\n    step()\n" + exception + "\n"
}

func TestTheExceptionIsFoundWhereverItIsBuried(t *testing.T) {
	fatal, noise := traced("<module>", "ValueError: bad"), strings.Repeat("flushing\n", 20)
	for name, text := range map[string]string{
		"last":                       noise + fatal,
		"before exit hooks":          fatal + noise,
		"with a long message":        traced("<module>", "ValueError: bad\n"+noise),
		"after one that was handled": traced("load", "OSError: retrying") + fatal + noise,
		"before an ignored one":      fatal + "Exception ignored in: <function f>\n" + traced("__del__", "KeyError: 1") + noise,
		"first of a chain":           fatal + "\nDuring handling of the above exception, another exception occurred:\n\n" + traced("<module>", "OSError: x") + noise,
		"behind PyTorch's margin":    "[rank1]: " + strings.ReplaceAll(fatal, "\n", "\n[rank1]: ") + "\n" + noise,
		"in colour, after a bar":     "1%\r2%\n" + strings.ReplaceAll(fatal, "ValueError", "\x1b[1;35mValueError\x1b[0m") + noise,
	} {
		stderr, exception := ReadStderr([]byte(text), 0)
		if stderr.Exception != "ValueError: bad" || !exception.Uncaught || !strings.Contains(strings.Join(stderr.Lines, "\n"), "ValueError: bad") {
			t.Errorf("%s: got %+v, %+v", name, stderr, exception)
		}
	}
}

func TestTheLinesOfAPanicAreItsFirst(t *testing.T) {
	stderr, _ := ReadStderr([]byte("working\npanic: oops\n"+strings.Repeat("\tframe\n", 40)), 0)
	if len(stderr.Lines) != tailLines || stderr.Lines[0] != "panic: oops" {
		t.Errorf("got %q", stderr.Lines)
	}
}

func FuzzReadStderr(f *testing.F) {
	f.Add([]byte(traced("<module>", "ValueError: bad") + "\rmore\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if stderr, exception := ReadStderr(text, 0); len(stderr.Lines) > 2*tailLines || exception.Offset > len(text) {
			t.Errorf("got %+v, %+v", stderr, exception)
		}
	})
}
