package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
)

func source(text string, sets ...string) Source {
	return Source{File: "configs/c.yaml", Text: []byte(text), Sets: sets, WorkDir: "/project", Home: "/home/me"}
}

func launched(s Source, instances, replicas int) Source {
	s.Instances, s.Replicas = instances, replicas
	return s
}

func load(t *testing.T, s Source, mode Mode) *Config {
	t.Helper()
	c, err := Load(s, mode)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func record(t *testing.T, c *Config) []byte {
	t.Helper()
	text, err := c.Record()
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestLaterLayersWin(t *testing.T) {
	const file = "random_seed: 1\nsteps: 5\ntraining: {random_seed: 2}\ninference: {random_seed: 3}\n"
	for _, c := range []struct {
		sets                []string
		training, inference uint64
	}{
		{nil, 2, 3},
		{[]string{"random_seed=4", "random_seed=5"}, 5, 5},
		{[]string{"inference.random_seed=6"}, 2, 6},
		{[]string{"random_seed="}, 0, 0},
	} {
		training, inference := load(t, source(file, c.sets...), Training), load(t, source(file, c.sets...), Inference)
		if training.RandomSeed != c.training || inference.RandomSeed != c.inference || training.Steps != 5 {
			t.Errorf("%v: got the seeds %d and %d, and %d steps", c.sets, training.RandomSeed, inference.RandomSeed, training.Steps)
		}
	}
}

func TestBatchAndLength(t *testing.T) {
	for _, c := range []struct {
		source Source
		mode   Mode
		want   string // global batch, micro batch, replicas, and steps if an epoch has 10
	}{
		{launched(source(""), 128, 0), Training, "128 1 128 1000"},
		{launched(source(""), 1, 0), Training, "128 128 1 1000"},
		{launched(source(""), 3, 0), Training, "129 43 3 1000"},
		{launched(source("gradient_accumulation: 3"), 16, 0), Training, "144 3 16 1000"},
		{launched(source(""), 300, 0), Training, "300 1 300 1000"},
		{launched(source("{global_batch: 48, gradient_accumulation: 2, epochs: 3}"), 2, 4), Training, "48 6 4 30"},
		{launched(source("{replication_factor: 6, micro_batch: 2}"), 3, 0), Training, "12 2 6 1000"},
		{launched(source("{global_batch: 48, epochs: 3}", "micro_batch=5", "steps=7"), 2, 0), Training, "10 5 2 7"},
		{source("{micro_batch: 5, steps: 7, training: {global_batch: 9, epochs: 2}}"), Training, "9 9 1 20"},
		{launched(source("global_batch: 10"), 4, 0), Inference, "12 3 4 1000"},
	} {
		got := load(t, c.source, c.mode)
		if text := fmt.Sprint(got.GlobalBatch, got.MicroBatch, got.ReplicationFactor, got.StepsFor(10)); text != c.want {
			t.Errorf("%s %v: got %s, want %s", c.source.Text, c.source.Sets, text, c.want)
		}
	}
}

func TestPathsAreRelativeToWhereTheyStand(t *testing.T) {
	c := load(t, source("{data: {train: ../a.csv, test: x}, model: {init: ~/w}, training: {dump: {path: d}}}", "data.test=b.csv"), Training)
	got := []string{c.Data.Train, c.Data.Test, c.Model.Init, c.Dump.Path}
	if want := []string{"/project/a.csv", "/project/b.csv", "/home/me/w", "/project/configs/d"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestErrorsGiveValuesAndTheirOrigins(t *testing.T) {
	for _, c := range []struct {
		source Source
		want   []string
	}{
		{source("steps: 5\noptimizer:\n  wieght_decay: 0\n"), []string{"configs/c.yaml:3", "did you mean", "weight_decay"}},
		{source("inference:\n  micro_bach: 4\n"), []string{"c.yaml:2", "micro_batch"}},
		{source("trainng: {steps: 4}"), []string{"c.yaml:1", "did you mean training"}},
		{source("", "stepz=4"), []string{"--set stepz=4", "did you mean steps"}},
		{source("", "steps"), []string{"expected KEY=VALUE"}},
		{source("training: 3"), []string{"c.yaml:1", "must be a section"}},
		{source("\nsteps: 0"), []string{"c.yaml:2", "steps: 0 must be from 1"}},
		{source("", "data.validation=10"), []string{"--set data.validation=10", "such as 0.1"}},
		{source("", "early_stopping.patience=3"), []string{"needs data.validation"}},
		{source("{steps: 5, data: {validation: 0.1}, early_stopping: {patience: 3}}"), []string{"whose length steps or epochs gives"}},
		{source("model: {type: gtp2}"), []string{"did you mean gpt2"}},
		{source("model: {layers: 2}"), []string{"c.yaml:1", "model.layers does not apply to model.type mlp"}},
		{source("", "model.type=gpt2"), []string{"needs a file in data.train"}},
		{source("", "data.task=regress"), []string{"--set data.task=regress", "must be auto, classification or regression"}},
		{source("", "optimizer.momentum=0.9"), []string{"--set optimizer.momentum=0.9", "adamw"}},
		{source("", "optimizer.schedule={type: step, step_size: 5, gamma: 0}"), []string{"optimizer.schedule.gamma is 0"}},
		{source("optimizer: {type: sgd, velocity_scaling: 0}"), []string{"c.yaml:1", "optimizer.velocity_scaling is 0"}},
		{source("optimizer: {loss_scaling: 1e-50}"), []string{"c.yaml:1", "too small for float32"}},
		{source("\nprecision: half"), []string{"c.yaml:2", "float16"}},
		{source("steps: 5\nepochs: 2"), []string{"steps (configs/c.yaml:1) and epochs (configs/c.yaml:2)"}},
		{Source{IPUsPerReplica: 3}, []string{"--ipus-per-replica: ipus_per_replica: gives a replica 3 IPUs"}},
		{launched(source(""), 1, 1<<30), []string{"--num-replicas: replication_factor:"}},
		{launched(source("replication_factor: 4"), 2, 8), []string{"replication_factor is 4 (configs/c.yaml:1), but --num-replicas is 8"}},
		{launched(source("replication_factor: 4"), 3, 0), []string{"4 replicas (replication_factor, configs/c.yaml:1)", "3 instances (--num-instances)"}},
		{launched(source("", "global_batch=10"), 4, 0), []string{"global_batch 10 (--set global_batch=10)", "4 replicas (--num-instances)", "the next that does is 12"}},
		{launched(source("global_batch: 10\nmicro_batch: 4"), 2, 0), []string{"global_batch is 10 (configs/c.yaml:1)", "micro_batch 4 (configs/c.yaml:2)", "is 8"}},
	} {
		_, err := Load(c.source, Training)
		for _, want := range c.want {
			if fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
				t.Errorf("%q %v: got %v, want %q", c.source.Text, c.source.Sets, err, want)
			}
		}
	}
}

func TestRecordRepeatsTheRunFromAnywhere(t *testing.T) {
	for _, file := range []string{
		"",
		"{model: {hidden: []}, data: {train: a.csv, label: '1', ignore: ['no', '2']}, epochs: 2, checkpoint: {every_steps: 0}}",
		"{model: {type: gpt2, dropout: 0.1}, data: {train: a, shuffle: false}, shard_optimizer: false, outlining: false, fp_exceptions: true}",
		"{optimizer: {weight_decay: 0, loss_scaling: auto, groups: [{match: '*.bias', lr: 0}], schedule: {type: step, step_size: 5}}}",
		"{pipeline: {stages: 2}, gradient_accumulation: 4, partials: [half, float], op_timeout: 90s, dump: {path: d, steps: '3'}}",
		"{training: {precision: mixed, micro_batch: 4}, inference: {micro_batch: 64, batches_per_step: 2}}",
		"{global_batch: 64, inference: {global_batch: 128}}",
	} {
		first := launched(source(file), 2, 4)
		recorded := record(t, load(t, first, Training))
		again := Source{File: "/runs/1/config.yaml", Text: recorded, Recorded: true, WorkDir: "/elsewhere", Instances: 1}
		if changes, err := Changes(recorded, record(t, load(t, again, Training))); len(changes) > 0 || err != nil {
			t.Errorf("%s: %q, %v after being recorded as\n%s", file, changes, err, recorded)
		}
		got, want := load(t, launched(again, 2, 4), Inference), load(t, first, Inference)
		if got.MicroBatch != want.MicroBatch || got.Precision != want.Precision || got.BatchesPerStep != want.BatchesPerStep {
			t.Errorf("%s infers with %+v after being recorded as\n%s", file, got, recorded)
		}
	}
}

func TestRecordKeepsTheGlobalBatchOnOtherReplicas(t *testing.T) {
	recorded := record(t, load(t, launched(source("micro_batch: 3"), 4, 0), Training))
	if c := load(t, Source{Text: recorded, Recorded: true, Instances: 3, Replicas: 3}, Training); c.GlobalBatch != 12 || c.MicroBatch != 4 {
		t.Errorf("got batches of %d and %d", c.GlobalBatch, c.MicroBatch)
	}
}

func TestChanges(t *testing.T) {
	saved := record(t, load(t, source(""), Training))
	changes, err := Changes(saved, record(t, load(t, source("steps: 2000"), Training)))
	if err != nil || !slices.Equal(changes, []string{"steps was 1000 and is now 2000"}) {
		t.Errorf("got %q, %v", changes, err)
	}
	_, err = Changes(saved, record(t, load(t, source("{steps: 2000, model: {hidden: [7]}}"), Training)))
	if fault.KindOf(err) != fault.Input || err.Error() != "model.hidden was [128, 64] and is now [7]" {
		t.Errorf("got %v", err)
	}
}

func TestFileAsWindowsSavesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte("\ufeff---\r\nsteps: 7 # a few\r\n\r\nmodel:\r\n    hidden: [3]\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := NewSource(path, nil)
	if c := load(t, s, Training); err != nil || c.Steps != 7 || !slices.Equal(c.Model.Hidden, Sizes{3}) {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestAResumeIsAdvisedOnlyWhatItCanDo(t *testing.T) {
	recorded := source("{replication_factor: 4, global_batch: 24}")
	recorded.Recorded = true
	for layout, want := range map[[2]int]string{
		{3, 0}: "add --num-replicas 3",
		{5, 0}: "an equal block of replicas",
		{5, 5}: "choose a replica count that divides it",
	} {
		if _, err := Load(launched(recorded, layout[0], layout[1]), Training); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", layout, err, want)
		}
	}
}

func TestInferenceNamesTheFlagsThatItDoesNotRead(t *testing.T) {
	c := load(t, source("{steps: 5, data: {train: a.csv}}", "data.label=y", "micro_batch=4", "optimizer={type: sgd, lr: 1}"), Inference)
	if got := c.SetForTraining(); !slices.Equal(got, []string{"--set data.label=y", "--set optimizer={type: sgd, lr: 1}"}) {
		t.Errorf("got %q", got)
	}
}

// A config that loads must leave a record that loads, and that a resume finds unchanged.
func FuzzLoad(f *testing.F) {
	files, _ := filepath.Glob("../../../configs/*.yaml")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text), "data.shuffle=false")
	}
	f.Add("dump: {path: d}\ntraining: {epochs: 2}\ninference: {micro_batch: 4}", "optimizer={type: sgd, momentum: 0.5}")
	f.Fuzz(func(t *testing.T, text, set string) {
		c, err := Load(source(text, set), Training)
		if err != nil {
			if fault.KindOf(err) != fault.Input {
				t.Errorf("%v is not an input error", err)
			}
			return
		}
		first := record(t, c)
		again := source(string(first))
		again.Recorded = true
		if changes, err := Changes(first, record(t, load(t, again, Training))); err != nil || len(changes) > 0 {
			t.Errorf("a resume finds %q, %v in:\n%s", changes, err, first)
		}
	})
}

func TestASectionIsSetKeyByKey(t *testing.T) {
	if _, err := Load(source("", "inference={micro_batch: 4}"), Training); err == nil || !strings.Contains(err.Error(), "inference.micro_batch=") {
		t.Errorf("got %v", err)
	}
}

func TestATimeoutOfThirtyMinutesIsGiven(t *testing.T) {
	recorded := func(text []byte) Source {
		s := source(string(text))
		s.Recorded = true
		return s
	}
	for _, text := range []string{"30m", "30m0s", "1800s", ""} {
		c := load(t, source("", "op_timeout="+text), Training)
		if again := load(t, recorded(record(t, c)), Training); c.Given("op_timeout") != (text != "") || again.Given("op_timeout") != (text != "") {
			t.Errorf("%q is taken wrongly, or recorded wrongly", text)
		}
	}
	if load(t, recorded([]byte("op_timeout: 30m0s")), Training).Given("op_timeout") {
		t.Error("the first release's record of no timeout counts as one")
	}
}
