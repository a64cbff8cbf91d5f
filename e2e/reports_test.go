package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

func TestOtherToolsReadARun(t *testing.T) {
	if testing.Short() {
		t.Skip("starts PyTorch")
	}
	python, at := testenv.Python(t), launch{dir: t.TempDir()}
	at.trainAlphabet(t)
	out, err := exec.CommandContext(t.Context(), python, repo("scripts/check_outputs.py"), filepath.Join(at.dir, "out")).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "TensorBoard: 80 steps") || !strings.Contains(string(out), "Transformers: test loss") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestReportAndTraceCoverEveryReplica(t *testing.T) {
	j := run(t, trial{20}.args([]string{"-n", "2", "-H", "127.0.0.2,127.0.0.3"}, "--trace", "trace.json", "--set", "evaluation.every_steps=10")...)
	var trace struct {
		TraceEvents []struct {
			Name string
			Tid  int
		}
	}
	if err := json.Unmarshal([]byte(readFile(t, filepath.Join(j.dir, "trace.json"))), &trace); err != nil {
		t.Fatal(err)
	}
	computed := map[int]int{}
	for _, event := range trace.TraceEvents {
		if event.Name == "compute" {
			computed[event.Tid]++
		}
	}
	if len(computed) != 6 || computed[6] != 20 {
		t.Errorf("the replicas' compute spans are %v", computed)
	}
	page := readFile(t, filepath.Join(j.dir, "out", "report.html"))
	if strings.Count(page, `<span class="compute"`) != 6 || !strings.Contains(page, "127.0.0.3") || !strings.Contains(page, "Test accuracy <small>") {
		t.Errorf("the page lacks a replica, a host or a curve:\n%s", page)
	}
}

func TestPrometheusSeesALiveRun(t *testing.T) {
	j := launch{}.start(t, trial{1 << 30}.args([]string{"-n", "2"}, "--metrics-addr", "127.0.0.1:0")...)
	url := j.prints(`serving metrics at (\S+)$`)[1]
	j.until("a loss at "+url, func() bool {
		response, err := http.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), "\npolaunch_loss ")
	})
	launch{dir: j.dir}.start(t, "inspect", "out").exits(0).prints("^state +running")
}

func TestCompareAndInspect(t *testing.T) {
	manyJobs(t)
	at := launch{dir: t.TempDir()}
	for out, flags := range map[string]string{"one": "-n 1", "two": "-n 2", "warm": "-n 2 --set optimizer.lr=0.002"} {
		at.start(t, strings.Fields("--num-replicas 2 train --set steps=4 --set dump.path="+out+"/dump --out "+out+" "+flags)...).exits(0)
	}
	at.start(t, "compare", "one", "two").exits(0).prints("^equal$")
	runs := at.start(t, "compare", "one", "warm").exits(1)
	runs.prints(`^losses: first differ at step 2: `)
	runs.prints(`^weights: 6 of 6 tensors differ, first tensor "layers.0.`)
	at.start(t, "compare", "one/dump", "warm/dump").exits(1).prints(`^dump: first differs at step 1 .*, in step-1/replica-0.safetensors: tensor `)
	at.start(t, "compare", "one", "nowhere").exits(2)

	at.start(t, "inspect", "two").exits(0).prints(`^checkpoints/step-00000004 .* verified$`)
	at.start(t, "inspect", "two/checkpoints/step-00000004").exits(0).prints(`^layers.0.weight +\[128 64\] +8,192`)
	cycles := at.start(t, "compile", "--out", "model.exe").exits(0).prints(`^estimated cycles +(\S+)`)[1]
	at.start(t, "inspect", "model.exe").exits(0).prints(`^estimated cycles +` + cycles)
}
