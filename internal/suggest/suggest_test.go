package suggest

import "testing"

func TestHint(t *testing.T) {
	valid := []string{"lr", "steps", "global_batch", "micro_batch"}
	for word, want := range map[string]string{
		"setps":       "; did you mean steps?",
		"GlobalBatch": "; did you mean global_batch?",
		"LR":          "; did you mean lr?",
		"xy":          "",
		"temperature": "",
		"":            "",
	} {
		if got := Hint(word, valid); got != want {
			t.Errorf("Hint(%q) = %q, want %q", word, got, want)
		}
	}
	if got := Hint("steps", nil); got != "" {
		t.Errorf("with no valid words: %q", got)
	}
}
