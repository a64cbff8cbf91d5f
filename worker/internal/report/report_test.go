package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

func openFolder(t *testing.T) *instance.Folder {
	t.Helper()
	in, err := instance.Join(t.Context())
	must.Do(t, err)
	t.Cleanup(func() { _ = in.Close() })
	folder, err := in.OpenFolder(t.Context(), t.TempDir())
	must.Do(t, err)
	return folder
}

func read(t *testing.T, folder *instance.Folder, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(folder.Path(), name))
	must.Do(t, err)
	return string(content)
}

// attempt records the steps after done up to last, with an evaluation after every second one.
func attempt(t *testing.T, folder *instance.Folder, done, last int, loss float64) *Recorder {
	t.Helper()
	r, err := Start(Options{Folder: folder, Done: done, Steps: 4, GlobalBatch: 8})
	must.Do(t, err)
	for step := done + 1; step <= last; step++ {
		must.Do(t, r.Step(record.Step{Step: step, Loss: loss, LR: 0.5}))
		if step%2 == 0 {
			must.Do(t, r.Evaluation(step, record.Scores{TestLoss: &loss}))
		}
	}
	must.Do(t, r.Close())
	return r
}

// restarted is a run whose attempts had the losses 1, 2 and 3, and each went past the next one's start.
func restarted(t *testing.T) (*instance.Folder, *Recorder) {
	t.Helper()
	folder := openFolder(t)
	attempt(t, folder, 0, 4, 1)
	attempt(t, folder, 2, 3, 2)
	must.Do(t, appendTo(folder, record.MetricsFile, []byte(`{"step":4,"lo`)))
	return folder, attempt(t, folder, 3, 4, 3)
}

func TestEachStepStandsOnce(t *testing.T) {
	folder, _ := restarted(t)
	// Resuming a finished run trains no step, and evaluates again.
	r, err := Start(Options{Folder: folder, Done: 4, Steps: 4})
	must.Do(t, err)
	must.Do(t, r.Evaluation(4, record.Scores{TestLoss: new(3.0)}))
	must.Do(t, r.Sync())
	var want string
	for i, loss := range []int{1, 1, 2, 3} {
		want += fmt.Sprintf(`{"step":%d,"loss":%d,"lr":0.5}`+"\n", i+1, loss)
	}
	if got := read(t, folder, record.MetricsFile); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got := read(t, folder, record.EvaluationsFile); got != `{"step":2,"test_loss":1}`+"\n"+`{"step":4,"test_loss":3}`+"\n" {
		t.Errorf("got\n%s", got)
	}
	must.Do(t, r.Close())
}

func TestTensorBoardReadsEachStepOnce(t *testing.T) {
	python := testenv.Python(t)
	folder, _ := restarted(t)
	out, err := exec.CommandContext(t.Context(), python, "-c", `
import sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
print({tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in ("loss", "test_loss")})`,
		filepath.Join(folder.Path(), "tensorboard")).Output()
	const want = "{'loss': [(1, 1.0), (2, 1.0), (3, 2.0), (4, 3.0)], 'test_loss': [(2, 1.0), (4, 3.0)]}\n"
	if string(out) != want || err != nil {
		t.Errorf("got %s, %v", out, err)
	}
}

func TestFinish(t *testing.T) {
	folder, r := restarted(t)
	summary := record.Summary{Steps: 4, Replicas: 2, FinalLoss: new(3.0), Result: record.Result{Scores: record.Scores{TestAUC: new(math.NaN())}}}
	must.Do(t, r.Finish(Result{Name: "run", Summary: summary, Config: []byte("steps: 4")}))
	var got map[string]any
	must.Do(t, json.Unmarshal([]byte(read(t, folder, record.SummaryFile)), &got))
	if got["format"] != 1.0 || got["final_loss"] != 3.0 || got["restarts"] != 0.0 || got["test_auc"] != nil {
		t.Errorf("got %v", got)
	}
	if page := read(t, folder, record.PageFile); !strings.Contains(page, "step 3: 2<") || !strings.Contains(page, "steps: 4") {
		t.Errorf("the page lacks the earlier attempts' steps or the config:\n%s", page)
	}
}

func TestFailedWriteReachesTheLoop(t *testing.T) {
	folder := openFolder(t)
	must.Do(t, os.Mkdir(filepath.Join(folder.Path(), record.MetricsFile), 0o700))
	r, err := Start(Options{Folder: folder, Steps: 2})
	must.Do(t, err)
	for _, err := range []error{r.Flush(), r.Step(record.Step{Step: 1}), r.Close()} {
		if err == nil || !strings.Contains(err.Error(), record.MetricsFile) {
			t.Errorf("got %v", err)
		}
	}
}

// While the terminal takes nothing, steps still go in, and reach the file with no call of Flush.
func TestBlockedTerminalHoldsNothingUp(t *testing.T) {
	folder := openFolder(t)
	screen, terminal := io.Pipe()
	r, err := Start(Options{Folder: folder, Steps: 9, Progress: terminal, Columns: 80})
	must.Do(t, err)
	must.Do(t, r.Step(record.Step{Step: 1}))
	_, err = screen.Read(make([]byte, 1)) // the bar is now stuck in the middle of its write
	must.Do(t, err)
	must.Do(t, r.Step(record.Step{Step: 2}))
	for poll := time.Tick(10 * time.Millisecond); ; <-poll {
		if content, _ := os.ReadFile(filepath.Join(folder.Path(), record.MetricsFile)); bytes.Count(content, []byte("\n")) == 2 {
			break
		}
	}
	must.Do(t, screen.Close())
	must.Do(t, r.Close())
}

func TestPrometheus(t *testing.T) {
	options := Options{Folder: openFolder(t), Steps: 9, Restarts: 1, MetricsAddr: "127.0.0.1:0"}
	r, err := Start(options)
	must.Do(t, err)
	must.Do(t, r.Step(record.Step{Step: 1, Loss: 2.5}))
	must.Do(t, r.Evaluation(1, record.Scores{TestAccuracy: new(0.75)}))
	response, err := http.Get(r.exporter.url)
	must.Do(t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	for _, want := range []string{"polaunch_step 1\n", "polaunch_loss 2.5\n", "polaunch_test_accuracy 0.75\n", "polaunch_restarts_total counter\n"} {
		if !bytes.Contains(body, []byte(want)) {
			t.Errorf("no %q in\n%s", want, body)
		}
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	if _, err := parser.TextToMetricFamilies(bytes.NewReader(body)); err != nil || expfmt.ResponseFormat(response.Header).FormatType() != expfmt.TypeTextPlain {
		t.Errorf("Prometheus cannot read %s: %v", response.Header.Get("Content-Type"), err)
	}
	options.MetricsAddr = response.Request.URL.Host
	if _, err := Start(options); fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), "--metrics-addr") {
		t.Errorf("with the port in use: %v", err)
	}
	must.Do(t, r.Close())
}
