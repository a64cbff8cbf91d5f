package e2e

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// pointsFile writes a CSV file of so many points of a spiral, with the columns that cells gives each.
func pointsFile(t *testing.T, header string, points int, cells func(x, y float64) string) string {
	text := header + "\n"
	for i := range points {
		x, y := spiral(i)
		text += cells(x, y) + "\n"
	}
	return writeFile(t, "points.csv", text)
}

// spiral keeps its points clear of the line x = 0.
func spiral(i int) (x, y float64) {
	x, y = math.Sincos(float64(i))
	return x + math.Copysign(0.5, x), y
}

func side(x float64) string { return map[bool]string{true: "left", false: "right, that is"}[x < 0] }

// predicted runs infer on the run in "out", and returns its predictions and its folder.
func (l launch) predicted(t *testing.T, data string, flags ...string) (predictions []string, folder string) {
	t.Helper()
	folder = filepath.Join(t.TempDir(), "inferred")
	l.start(t, append([]string{"infer", "--from", "out", "--data", data, "--out", folder}, flags...)...).exits(0)
	rows, err := csv.NewReader(strings.NewReader(readFile(t, filepath.Join(folder, "predictions.csv")))).ReadAll()
	if err != nil || rows[0][0] != "prediction" {
		t.Fatalf("got %q, %v", rows, err)
	}
	for _, row := range rows[1:] {
		predictions = append(predictions, row[0])
	}
	return predictions, folder
}

func TestInferKeepsTheInputOrderOnAnyLayout(t *testing.T) {
	const points = 101
	labelled := pointsFile(t, "x,y,side", points, func(x, y float64) string { return fmt.Sprintf("%g,%g,%q", x, y, side(x)) })
	unlabelled := pointsFile(t, "id;Y;X", points, func(x, y float64) string { return fmt.Sprintf("p;%g;%g", y, x) })
	at := launch{dir: t.TempDir()}
	at.start(t, "-n", "2", "train", "--out", "out", "--set", "data.train="+labelled, "--set", "data.test="+labelled, "--set", "steps=100").exits(0)
	trained := readSummary(t, filepath.Join(at.dir, "out"))
	for _, c := range []struct{ data, flags string }{
		{labelled, "-n 1"},
		{labelled, "-n 3 --num-replicas 6 --set micro_batch=5 --set batches_per_step=2"},
		{unlabelled, "-n 2 -H 127.0.0.2,127.0.0.3 --set micro_batch=128"},
	} {
		predictions, folder := at.predicted(t, c.data, strings.Fields(c.flags)...)
		if len(predictions) != points {
			t.Fatalf("%s: %d predictions", c.flags, len(predictions))
		}
		for i, got := range predictions {
			if x, _ := spiral(i); got != side(x) {
				t.Errorf("%s: point %d is predicted as %q", c.flags, i, got)
			}
		}
		got := readSummary(t, folder)
		if c.data == labelled && (got.TestAccuracy != 1 || math.Abs(got.TestLoss/trained.TestLoss-1) > 1e-5) || c.data != labelled && got.TestLoss != 0 {
			t.Errorf("%s: got %+v after training gave %+v", c.flags, got, trained)
		}
	}
	bad := at.start(t, "-n", "4", "infer", "--from", "out", "--data", writeFile(t, "bad.csv", "x,y\n1,2\n3,four\n")).exits(2)
	if n := strings.Count(bad.stderr.String(), `bad.csv:3: column "y": "four" is not a number`); n != 1 {
		t.Errorf("the cause stands %d times", n)
	}
}

func TestInferRegressionWithItsOwnSection(t *testing.T) {
	data := pointsFile(t, "x,target,y", 64, func(x, y float64) string { return fmt.Sprintf("%g,%g,%g", 1000+x, 2*x-y, y) })
	config := writeFile(t, "c.yaml", fmt.Sprintf(`
model: {hidden: []}
data: {train: %q, label: target, task: regression}
optimizer: {type: sgd, lr: 0.1}
steps: 200
inference: {replication_factor: 3}
`, data))
	at := launch{dir: t.TempDir()}
	at.start(t, "train", "--config", config, "--out", "out").exits(0)
	if err := os.Remove(config); err != nil {
		t.Fatal(err)
	}
	predictions, folder := at.predicted(t, data)
	for i, text := range predictions {
		x, y := spiral(i)
		if got, err := strconv.ParseFloat(text, 64); err != nil || math.Abs(got-(2*x-y)) > 1e-3 {
			t.Errorf("point %d is predicted as %s, not %g", i, text, 2*x-y)
		}
	}
	if got := readSummary(t, folder); len(predictions) != 64 || got.Replicas != 3 {
		t.Errorf("got %d predictions and %+v", len(predictions), got)
	}
}

// trainAlphabet trains a tiny gpt2 on the alphabet, into "out", and returns the text's path.
func (l launch) trainAlphabet(t *testing.T) string {
	t.Helper()
	text := writeFile(t, "text", strings.Repeat("abcdefghijklmnopqrstuvwxyz", 10))
	l.start(t, "-n", "2", "train", "--out", "out", "--set", "model={type: gpt2, layers: 2, width: 16, heads: 2, context: 4}",
		"--set", "data.train="+text, "--set", "data.test="+text, "--set", "optimizer.lr=0.01", "--set", "steps=80").exits(0)
	return text
}

func TestInferText(t *testing.T) {
	manyJobs(t)
	at := launch{dir: t.TempDir()}
	predictions, folder := at.predicted(t, at.trainAlphabet(t), "-n", "3")
	// Sample i ends at byte 4i+3, and the prediction is the byte after it.
	for i, got := range predictions {
		if want := strconv.Itoa('a' + (4*i+4)%26); got != want {
			t.Errorf("sample %d: got %s, want %s", i, got, want)
		}
	}
	got, trained := readSummary(t, folder), readSummary(t, filepath.Join(at.dir, "out"))
	if len(predictions) != 64 || math.Abs(got.TestLoss/trained.TestLoss-1) > 1e-5 {
		t.Errorf("got %d predictions and %+v after training gave %+v", len(predictions), got, trained)
	}
}
