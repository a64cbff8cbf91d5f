package worker

import (
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must.Do(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// houses writes a table whose price is 1,000 for each unit of area, and 150,000 more by the sea, with some noise.
func houses(t *testing.T, rows int, seed uint64, format string) string {
	random := rand.New(rand.NewPCG(seed, 0))
	text := fmt.Sprintf(format, "id", "area", "place", "price", "dear") + "\n"
	for i := range rows {
		area, place := 50+random.IntN(200), random.IntN(3)
		price := 1000*area + 150_000*(place/2) + random.IntN(30_000)
		text += fmt.Sprintf(format, i, area, []string{"town", "hills", "sea"}[place], price, price > 300_000) + "\n"
	}
	return writeFile(t, "houses.csv", text)
}

const (
	prices  = "%v,%v,%v,%v%.0[3]v"
	classes = "%v,%v,%v,%[5]v"
)

func (r run) predictions(path string) [][]string {
	r.t.Helper()
	out := mustRun(r.t, Request{Command: "infer", From: r.dir, Data: path})
	return must.Get(csv.NewReader(strings.NewReader(out.read(record.PredictionsFile))).ReadAll())
}

func TestPricesNeedNoConfig(t *testing.T) {
	train, test := houses(t, 300, 1, prices), houses(t, 60, 2, prices)
	for _, precision := range []string{"float32", "mixed"} {
		r := mustRun(t, Request{Sets: []string{"data.train=" + train, "data.test=" + test, "precision=" + precision}})
		s, predicted := r.summary(), r.predictions(test)
		var squares, absolutes float64
		for i, row := range must.Get(csv.NewReader(must.Get(os.Open(test))).ReadAll())[1:] {
			miss := must.Get(strconv.ParseFloat(predicted[i+1][0], 64)) - must.Get(strconv.ParseFloat(row[3], 64))
			if squares, absolutes = squares+miss*miss, absolutes+math.Abs(miss); predicted[i+1][1] != row[0] {
				t.Errorf("row %d has the id %s", i, predicted[i+1][1])
			}
		}
		if *s.TestR2 < 0.95 || *s.Baseline.TestR2 > 0 || math.Abs(*s.TestRMSE-math.Sqrt(squares/60)) > 1 || math.Abs(*s.TestMAE-absolutes/60) > 1 {
			t.Errorf("%s: got %s", precision, r.read(record.SummaryFile))
		}
		if !strings.Contains(r.read(record.ConfigFile), "task: regression") || !strings.Contains(r.read(record.PageFile), "Test R² (baseline") {
			t.Error("the config or the report does not tell of a regression")
		}
	}
}

func TestEarlyStoppingKeepsTheBestWeights(t *testing.T) {
	sets := []string{"data.train=" + houses(t, 200, 1, prices), "early_stopping.patience=5"}
	want := mustRun(t, Request{Sets: sets, Replicas: 2})
	s, best := want.summary(), record.Evaluation{Scores: record.Scores{ValidationLoss: new(math.Inf(1))}}
	for e, err := range record.Evaluations(strings.NewReader(want.read(record.ValidationFile))) {
		if must.Do(t, err); *e.ValidationLoss < *best.ValidationLoss {
			best = e
		}
	}
	if s.BestStep != best.Step || *s.ValidationLoss != *best.ValidationLoss || s.Steps != best.Step+5*10 || s.Steps != len(want.losses()) {
		t.Fatalf("the best was after step %d, and the summary is %s", best.Step, want.read(record.SummaryFile))
	}
	recorded := want.path(record.ConfigFile)
	if mustRun(t, Request{Config: recorded, Sets: []string{fmt.Sprint("steps=", s.BestStep)}}).hash() != s.WeightsSHA256 {
		t.Error("a run that ends at the best step has other weights")
	}
	// It is cut between two validations, on one, and after the best.
	r := mustRun(t, Request{Config: recorded, Sets: []string{"early_stopping.max_steps=5", "batches_per_step=3"}})
	for _, steps := range []int{s.BestStep, s.BestStep + 13, 20_000, 20_000} {
		must.Get(r.resume(0, fmt.Sprint("early_stopping.max_steps=", steps)))
	}
	if r.hash() != s.WeightsSHA256 || r.read(record.MetricsFile) != want.read(record.MetricsFile) {
		t.Error("the resumed run differs")
	}
}

func TestAGivenLengthTrainsOnEveryRow(t *testing.T) {
	r := mustRun(t, Request{Sets: []string{"data.train=" + houses(t, 600, 1, prices), "epochs=2", "global_batch=100"}})
	if s := r.summary(); s.Steps != 12 || s.BestStep != 0 || strings.Contains(r.read(record.ConfigFile), "dropout") {
		t.Errorf("got %s", r.read(record.SummaryFile))
	}
}

func TestProbabilitiesAgreeWithTheScoresAndWithGo(t *testing.T) {
	test := houses(t, 100, 2, classes)
	r := mustRun(t, Request{Sets: []string{"data.train=" + houses(t, 300, 1, classes), "data.test=" + test, "data.validation=" + test, "steps=20"}})
	model := must.Get(Load(t.Context(), r.dir))
	defer model.Close()
	s, predicted, fromFile := r.summary(), r.predictions(test), must.Get(model.PredictFile(t.Context(), test))
	if got := fmt.Sprint(predicted[0]); got != "[prediction probability_false probability_true id]" {
		t.Fatalf("the header is %s", got)
	}
	var hits, positives, called float64
	for i, row := range must.Get(csv.NewReader(must.Get(os.Open(test))).ReadAll())[1:] {
		p := must.Get(model.Predict(t.Context(), map[string]string{"area": row[1], "place": row[2]}))[0]
		if p.Class != predicted[i+1][0] || fmt.Sprint(float32(p.Probabilities[1])) != predicted[i+1][2] || !slices.Equal(p.Probabilities, fromFile[i].Probabilities) {
			t.Fatalf("row %d: %v, %v and %v", i, p, fromFile[i], predicted[i+1])
		}
		is, said := float64(strings.Count(row[3], "true")), float64(strings.Count(p.Class, "true"))
		hits, positives, called = hits+is*said, positives+is, called+said
	}
	if *s.TestF1 != 2*hits/(positives+called) || *s.TestAUC < 0.9 || *s.ValidationAUC != *s.TestAUC ||
		*s.Baseline.TestAccuracy != (100-positives)/100 || *s.Baseline.TestAUC != 0.5 || *s.Baseline.TestF1 != 0 {
		t.Errorf("got %s", r.read(record.SummaryFile))
	}
	if p, err := model.Predict(t.Context(), map[string]string{"area": "", "place": "moon"}, map[string]string{"area": "", "place": ""}); len(p) != 2 || err != nil {
		t.Errorf("an unseen word and missing values gave %v, %v", p, err)
	}
	_, err := model.Predict(t.Context(), map[string]string{"area": "80"})
	refused(t, err, fault.Input, `no column "place"`)
}

func TestFineTuningKeepsTheFirstRunsSchema(t *testing.T) {
	test := houses(t, 40, 3, classes)
	first := mustRun(t, Request{Sets: []string{"data.train=" + houses(t, 300, 1, classes), "steps=50"}})
	tune := func(path string, sets ...string) (run, error) {
		return try(t, Request{Sets: append(sets, "model.init="+first.path(record.WeightsFile), "data.train="+path, "steps=1", "optimizer.lr=0")})
	}
	// Other columns first, other means, and one class alone.
	second := must.Get(tune(writeFile(t, "new.csv", "dear,place,area\ntrue,sea,900\ntrue,moon,800\n")))
	if !slices.EqualFunc(first.predictions(test), second.predictions(test), slices.Equal) {
		t.Error("the same weights predict otherwise")
	}
	_, err := tune(writeFile(t, "new.csv", "dear,place,area\ntrue,sea,900\nmaybe,sea,800\n"))
	refused(t, err, fault.Input, "new.csv:3", `"maybe" is not among the model's classes`)
	_, err = tune(test, "data.ignore=[area]")
	refused(t, err, fault.Input, "data.ignore differs")
}

// The folder was written by the first release, with a constant column, row numbers, an unscaled label and its default batch.
func TestARegressionOfFormat1GoesOnAsItWould(t *testing.T) {
	const dir = "testdata/regression-format-1"
	want := readTensors(t, filepath.Join(dir, "after-20-steps.safetensors"))
	for _, request := range []Request{{}, {Config: writeFile(t, "c.yaml", "model: {hidden: [4]}")}} {
		r := run{t, t.TempDir()}
		must.Do(t, os.CopyFS(r.dir, os.DirFS(dir)))
		for i, row := range r.predictions(r.path("train.csv"))[1:] {
			if got, was := must.Get(strconv.ParseFloat(row[0], 32)), must.Get(strconv.ParseFloat(strings.Fields(r.read("predicted.csv"))[i+1], 32)); math.Abs(got-was) > 1e-5 {
				t.Errorf("row %d is predicted as %v, and was as %v", i, got, was)
			}
		}
		request.Out, request.Resume, request.Sets = r.dir, true, []string{"data.train=" + r.path("train.csv"), "steps=20"}
		for name, tensor := range readTensors(t, mustRun(t, request).path(record.WeightsFile)) {
			near(t, name, floats(tensor), floats(want[name]), 1e-6)
		}
	}
}
