package worker_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

func trainRatings(t *testing.T, model worker.Model, sets ...string) (record.Summary, error) {
	t.Helper()
	out := t.TempDir()
	args := []string{"--out", out, "--set=steps=150", "--set=global_batch=24", "--set=optimizer={type: sgd, lr: 0.05}", "--set=embedding.optimizer={type: sgd, lr: 5}"}
	for _, set := range sets {
		args = append(args, "--set", set)
	}
	if err := worker.Train(t.Context(), model, args); err != nil {
		return record.Summary{}, err
	}
	file, err := os.Open(filepath.Join(out, record.SummaryFile))
	if err != nil {
		return record.Summary{}, err
	}
	defer file.Close()
	return record.ReadSummary(file)
}

// SGD shows any error in the scale of the rows' gradient, which Adam would hide.
func TestRowsGetTheGradientOfTheGlobalMean(t *testing.T) {
	want, err := trainRatings(t, ratingsModel(), "steps=20")
	if err != nil {
		t.Fatal(err)
	}
	for _, sets := range [][]string{
		{"replication_factor=3", "gradient_accumulation=2", "optimizer.loss_scaling=64"},
		{"gradient_accumulation=2", "accumulation_reduction=sum", "optimizer.lr=0.025", "embedding.optimizer.lr=2.5"},
		{"replication_factor=2", "embedding.gradient_reduction=sum", "embedding.optimizer.lr=2.5"},
		{"gradient_accumulation=3", "pipeline.stages=1", "recomputation=standard"},
	} {
		got, err := trainRatings(t, ratingsModel(), append(sets, "steps=20")...)
		if err != nil {
			t.Fatal(err)
		}
		if ratio := *got.TestLoss / *want.TestLoss; ratio < 0.9999 || ratio > 1.0001 {
			t.Errorf("with %v the test loss is %v, want %v", sets, *got.TestLoss, *want.TestLoss)
		}
	}
}

func TestAProgramsOwnTablesLearn(t *testing.T) {
	for _, sets := range [][]string{{"replication_factor=2"}, {"precision=mixed", "optimizer.loss_scaling=auto"}} {
		got, err := trainRatings(t, ratingsModel(), append(sets, "embedding.optimizer={lr: 0.05, schedule: {type: cosine}}")...)
		if err != nil {
			t.Fatal(err)
		}
		if *got.TestLoss > 0.05 || got.Tables[0].Rows != 30 || got.Tables[1].Rows != 20 {
			t.Errorf("with %v the test loss is %v, and the tables are %+v", sets, *got.TestLoss, got.Tables)
		}
	}
}

func TestAModelWithTablesIsChecked(t *testing.T) {
	for want, spoil := range map[string]func(m *worker.Model){
		"need the Keys method":                               func(m *worker.Model) { m.Test = struct{ worker.Dataset }{m.Test} },
		"embedding does not apply to a model with no tables": func(m *worker.Model) { m.Tables = nil },
		"tables.user.dim is 0":                               func(m *worker.Model) { m.Tables[0].Dim = 0 },
		"returns Rows": func(m *worker.Model) {
			build := m.Build
			m.Build = func(g *replica.Graph, batch int) worker.Outputs { return worker.Outputs{Loss: build(g, batch).Loss} }
		},
	} {
		model := ratingsModel()
		spoil(&model)
		if _, err := trainRatings(t, model); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
