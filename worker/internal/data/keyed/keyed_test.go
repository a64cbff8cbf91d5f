package keyed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/embedding"
)

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func show(s Set, samples ...int) string {
	var batch embedding.Batch
	s.Keys(&batch, []int{0, 0, 0}) // the next call must forget these
	s.Keys(&batch, samples)
	numeric, labels := make([]float32, len(samples)*s.Schema().Dense.Features), make([]float32, len(samples))
	s.Numeric(numeric, samples)
	if !s.Labelled() {
		return fmt.Sprint(batch, numeric)
	}
	s.Labels(labels, samples)
	return fmt.Sprint(batch, numeric, labels)
}

const clicks = "user,note,tags,price,when,clicked\n7,any text,1 | 2.0|-1|-5,10,100.9,yes\n8,,,30,1970-01-01 01:00:00+01:00,no\n"

func clickSpec(path string) Spec {
	return Spec{Train: path, Time: "when", Columns: []string{"user", "tags", "user"}, Numeric: []string{"price"}}
}

func TestLoad(t *testing.T) {
	spec := clickSpec(write(t, clicks))
	spec.Test = write(t, "Clicked;price;tags;user\nyes;25,0;3;9\n")
	train, test, err := Load(spec, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := show(train, 1, 0), "{[{[8 7] [0 1 2]} {[1 2 -5] [0 0 3]} {[8 7] [0 1 2]}] [0 100]} [1 -1] [0 1]"; got != want || train.MostKeys(1) != 3 {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got, want := show(test, 0), "{[{[9] [0 1]} {[3] [0 1]} {[9] [0 1]}] []} [0.5] [1]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	other, _, _ := Load(clickSpec(write(t, strings.Replace(clicks, "-5", "-6", 1))), nil)
	if other.Fingerprint() == train.Fingerprint() {
		t.Error("the fingerprint ignores the keys")
	}
}

func TestInferenceWithAStoredSchema(t *testing.T) {
	const stored = `{"format":1,"columns":["item"],"dense":{"format":1,"label":"label","chosen":true,"classes":["no","yes"]}}`
	var schema Schema
	if err := json.Unmarshal([]byte(stored), &schema); err != nil {
		t.Fatal(err)
	}
	if set, err := LoadInference(write(t, "item\n5\n"), schema, nil); err != nil || show(set, 0) != "{[{[5] [0 1]}] []} []" {
		t.Errorf("%v, or other samples", err)
	}
	var out strings.Builder
	p := NewPredictions(&out, schema)
	if err := errors.Join(p.Write([]float32{0}), p.Write([]float32{99}), p.Close()); err != nil || out.String() != "prediction,probability\nno,0.5\nyes,1\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestKeysKeepTheirValues(t *testing.T) {
	for word, want := range map[string]int64{
		"9223372036854775807": math.MaxInt64, "9007199254740993.0": 1<<53 + 1, "+3": 3,
		"a": 0x2f63dc4c8601ec8c, "foobar": 0x05944171f73967e8, // FNV-1a's published values, less the top bit
	} {
		if got, ok := parseKey(word); got != want || !ok {
			t.Errorf("%s: got %#x", word, got)
		}
	}
	for _, word := range []string{"12e45", "1.5", "18446744073709551615", "C++"} {
		if got, ok := parseKey(word); got < 1<<32 || !ok {
			t.Errorf("%s was not hashed: %d", word, got)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for row, want := range map[string]string{
		"1.2E+18,,,1,5,no":         `t.csv:4: column "user": the key "1.2E+18" was rounded`,
		"1,,,x,5,no":               `t.csv:4: column "price": "x" is not a number`,
		"1,,,1,,no":                "is not a time",
		"1,,,1,01/02/2024,no":      "is not a time",
		"1,,,1,1700000000000,no":   "divide milliseconds",
		"1,,,1,2024-03-01,perhaps": "has 3 different labels",
	} {
		if _, _, err := Load(clickSpec(write(t, clicks+row)), nil); fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", row, err, want)
		}
	}
	for content, want := range map[string]string{"5,6\n7,8\n": "needs a header", "a,item\n1,0\n2,1\n": "both the label and an input", "a,iten\n1,0\n": "did you mean"} {
		if _, _, err := Load(Spec{Train: write(t, content), Columns: []string{"item"}}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Counting how often each key meets each label is enough to predict the test set.
func TestGeneratedLabelsCanBeLearned(t *testing.T) {
	columns := make([]Generated, 40)
	for i := range columns {
		columns[i] = Generated{fmt.Sprint("c", i), 1, 500_000}
	}
	train, test := Generate(1, 20_000, 2_000, columns)
	lean := map[[2]int64]float32{}
	pass := func(s Set, visit func(sample int, key [2]int64, label float32)) []float32 {
		samples, labels := make([]int, s.Len()), make([]float32, s.Len())
		for i := range samples {
			samples[i] = i
		}
		var batch embedding.Batch
		s.Keys(&batch, samples)
		s.Labels(labels, samples)
		for column, bags := range batch.Columns {
			for sample, key := range bags.Keys {
				if key < 0 || key >= 500_000 {
					t.Fatalf("the key %d is out of range", key)
				}
				visit(sample, [2]int64{int64(column), key}, labels[sample])
			}
		}
		return labels
	}
	pass(train, func(_ int, key [2]int64, label float32) { lean[key] += label - 0.5 })
	scores := make([]float32, test.Len())
	labels := pass(test, func(sample int, key [2]int64, _ float32) { scores[sample] += min(max(lean[key], -8), 8) })
	var ordered, pairs float64
	for i, a := range scores {
		for j, b := range scores {
			if labels[i] > labels[j] {
				ordered, pairs = ordered+float64(1+cmp.Compare(a, b))/2, pairs+1
			}
		}
	}
	if area := ordered / pairs; area < 0.62 || show(train, 0) == show(test, 0) {
		t.Errorf("AUC %v, or the test set repeats the training set", area)
	}
}

func TestBatchesAllocateNothing(t *testing.T) {
	file, _, _ := Load(clickSpec(write(t, clicks)), nil)
	generated, _ := Generate(0, 2, 0, []Generated{{"a", 3, 10}})
	for _, s := range []Set{file, generated} {
		var batch embedding.Batch
		samples, values := []int{1, 0}, make([]float32, 2)
		if n := testing.AllocsPerRun(5, func() { s.Keys(&batch, samples); s.Numeric(values, samples); s.Labels(values, samples) }); n != 0 {
			t.Errorf("%T: %v allocations", s, n)
		}
	}
}
