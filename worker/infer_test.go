package worker

import (
	"os"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

func TestInferMakesUpNoPrediction(t *testing.T) {
	files := run{t, t.TempDir()}
	must.Do(t, os.WriteFile(files.path("train.csv"), []byte("x,label\n0.001,a\n0.002,b\n"), 0o644))
	must.Do(t, os.WriteFile(files.path("new.csv"), []byte("x\n0.001\n3e38\n"), 0o644))
	trained := mustRun(t, Request{Sets: []string{"steps=1", "micro_batch=2", "data.train=" + files.path("train.csv")}})
	_, err := try(t, Request{Command: "infer", From: trained.dir, Data: files.path("new.csv")})
	refused(t, err, fault.Input, "new.csv: sample 2 ")
}

func TestInferLosesNoRowInSilence(t *testing.T) {
	files := run{t, t.TempDir()}
	must.Do(t, os.WriteFile(files.path("train.csv"), []byte("x,label\n1,a\n2,b\n"), 0o644))
	stderr, err := os.Create(files.path("stderr"))
	must.Do(t, err)
	defer stderr.Close()
	defer func(was *os.File) { os.Stderr = was }(os.Stderr)
	os.Stderr = stderr
	for _, model := range []string{"{type: mlp}", "{type: recommender, tables: {x: {dim: 2}}}"} {
		trained := mustRun(t, Request{Sets: []string{"steps=1", "micro_batch=2", "model=" + model, "data.train=" + files.path("train.csv")}})
		infer := func(content string) error {
			must.Do(t, os.WriteFile(files.path("new.csv"), []byte(content), 0o644))
			_, err := try(t, Request{Command: "infer", From: trained.dir, Data: files.path("new.csv")})
			return err
		}
		refused(t, infer("x\n1\n\n2\n"), fault.Input, "new.csv:3: the line is empty")
		must.Do(t, infer("x,note\n1,a\n2,b\n,\n2,c\n"))
	}
	if said := files.read("stderr"); strings.Count(said, "new.csv:4: empty rows") != 2 {
		t.Errorf("infer said:\n%s", said)
	}
}

func TestInferRefusesTheWeightsOfAnEarlierEnd(t *testing.T) {
	r := mustRun(t, Request{Config: reference("mlp-sgd.yaml")})
	_, err := r.resume(0, "steps=30", "optimizer.lr=1e12")
	refused(t, err, fault.Permanent, "diverged")
	request := Request{Command: "infer", From: r.dir, Data: reference("test.csv")}
	_, err = try(t, request)
	refused(t, err, fault.Input, "stopped before its end", "--resume --out "+r.dir)

	_, err = r.resume(0, "optimizer.lr=0.05")
	must.Do(t, err)
	mustRun(t, request)
	// A copy for inference alone needs no records.
	must.Do(t, os.Remove(r.path(record.SummaryFile)))
	must.Do(t, os.Remove(r.path(record.MetricsFile)))
	mustRun(t, request)
}

func TestInferExplainsItsFlags(t *testing.T) {
	for want, r := range map[string]Request{
		"needs --from":                           {Data: "new.csv"},
		"there is no testdata/model.safetensors": {From: "testdata", Data: "new.csv"},
		"name a folder":                          {From: "testdata/run-format-1", Data: "new.csv", Out: "scored.csv"},
	} {
		r.Command = "infer"
		_, err := Prepare(r)
		refused(t, err, fault.Input, want)
	}
}

func TestInferRefusesChangedWeights(t *testing.T) {
	r := mustRun(t, Request{Config: reference("mlp-sgd.yaml")})
	weights := []byte(r.read(record.WeightsFile))
	weights[len(weights)-4] ^= 1
	must.Do(t, os.WriteFile(r.path(record.WeightsFile), weights, 0o644))
	request := Request{Command: "infer", From: r.dir, Data: reference("test.csv")}
	_, err := try(t, request)
	refused(t, err, fault.Input, "model.safetensors has changed", "--resume")
	must.Get(r.resume(0))
	mustRun(t, request)
}
