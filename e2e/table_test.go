package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestEarlyStoppingGivesOneHashOnEveryLayout(t *testing.T) {
	houses, err := filepath.Abs("../examples/houses")
	if err != nil {
		t.Fatal(err)
	}
	sets := []string{"data.train=" + houses + "/train.csv", "data.test=" + houses + "/test.csv", "early_stopping.patience=4"}
	want := trained(t, strings.Fields("--num-replicas 6 train"), sets...)
	sameRun(t, trained(t, strings.Fields("-n 2 -H 127.0.0.2,127.0.0.3 --num-replicas 6 train"), sets...), want)

	// Three instances' shares of the best and the averaged weights are cut anew for two.
	cut := trained(t, strings.Fields("-n 3 --num-replicas 6 train"), append(sets, "early_stopping.max_steps=35")...)
	run(t, "-n", "2", "train", "--resume", "--out", cut, "--set", "early_stopping.max_steps=")
	sameRun(t, cut, want)
}

func TestGenerateContinuesThePrompt(t *testing.T) {
	at := launch{dir: t.TempDir()}
	at.trainAlphabet(t)
	at.start(t, "generate", "--from", "out", "--prompt", "wx", "--tokens", "8", "--temperature", "0").exits(0).prints("^wxyzabcdef$")
}
