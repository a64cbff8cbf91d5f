package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/testenv"
)

// withSets appends a --set flag for each KEY=VALUE.
func withSets(args []string, sets ...string) []string {
	args = slices.Clone(args)
	for _, set := range sets {
		args = append(args, "--set", set)
	}
	return args
}

// trained runs a command line that trains, and returns the run's folder.
func trained(t *testing.T, args []string, sets ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "run")
	run(t, append(withSets(args, sets...), "--out", out)...)
	return out
}

// sameRun expects two folders to hold the same weights and the same record of steps.
func sameRun(t *testing.T, got, want string) {
	t.Helper()
	for _, name := range []string{"model.safetensors", "metrics.jsonl"} {
		if readFile(t, filepath.Join(got, name)) != readFile(t, filepath.Join(want, name)) {
			t.Errorf("%s differs", name)
		}
	}
	if a, b := readSummary(t, got), readSummary(t, want); a.WeightsSHA256 != b.WeightsSHA256 || a.TestLoss != b.TestLoss {
		t.Errorf("the summaries differ:\n%+v\n%+v", a, b)
	}
}

func manyProcesses(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("starts 16 processes")
	}
}

func TestTrainLearnsTheDigitsOn16Processes(t *testing.T) {
	manyProcesses(t)
	j := run(t, "-n", "16", "train")
	folder := j.prints(`^folder +(runs/\S+)$`)[1]
	s := readSummary(t, filepath.Join(j.dir, folder))
	if s.TestAccuracy < 0.95 || s.Instances != 16 || s.Replicas != 16 || s.Hosts != 1 || s.BytesSent["shm"] == 0 {
		t.Errorf("the summary is %+v", s)
	}
	j.prints(fmt.Sprintf(`^test accuracy +%.2f%%\nspeed .* samples/s\ntransport .*shared memory.*\nweights .*%s$`, 100*s.TestAccuracy, s.WeightsSHA256))
	if strings.ContainsAny(j.stderr.String(), "\r\x1b") {
		t.Error("a progress bar was drawn on a pipe")
	}
}

func TestTrainGivesOneHashOnEveryLayout(t *testing.T) {
	const steps, parameters = 8, 17226
	var want string
	for _, n := range []int{1, 3, 4, 12} {
		for i, transport := range []string{"auto", "nats"} {
			for k, shard := range []bool{true, false} {
				if testing.Short() && (n == 12 || (n+i+k)%3 != 0) {
					continue
				}
				args := []string{"-n", strconv.Itoa(n), "--num-replicas", "12", "--transport", transport, "train"}
				got := trained(t, args, fmt.Sprint("steps=", steps), fmt.Sprint("shard_optimizer=", shard), "gradient_accumulation=2")
				if want == "" {
					want = got
				}
				sameRun(t, got, want)
				// Each instance's gradients must leave it at least once, less its own share.
				sent, least := readSummary(t, got).BytesSent["nats"], int64(steps*4*parameters*(n-1))
				if transport == "nats" && sent < least || transport == "auto" && sent != 0 {
					t.Errorf("%v sent %d bytes over NATS, and the gradients are %d", args, sent, least)
				}
			}
		}
	}
}

func TestTrainShardsTheOptimizersState(t *testing.T) {
	// Fashion-MNIST's model, on made-up rows of its shape.
	var rows strings.Builder
	for i := range 32 {
		fmt.Fprintf(&rows, "%s%d\n", strings.Repeat(strconv.Itoa(i)+",", 784), i%10)
	}
	const whole = 2 * 4 * (785*512 + 513*256 + 257*10)
	data := "data.train=" + writeFile(t, "rows.csv", rows.String())
	for _, replicas := range []int{2, 16} {
		s := readSummary(t, trained(t, []string{"-n", "2", "--num-replicas", strconv.Itoa(replicas), "train"},
			data, "model.hidden=[512, 256]", "micro_batch=1", "steps=1"))
		if share := float64(s.OptimizerStateBytes) * float64(replicas) / whole; share < 1 || share > 1.1 {
			t.Errorf("one of %d replicas holds %d of %d bytes", replicas, s.OptimizerStateBytes, whole)
		}
	}
}

func TestTrainFashionMNIST(t *testing.T) {
	testenv.File(t, "/usr/share/datasets/fashion-mnist")
	if testing.Short() {
		t.Skip("five epochs of arithmetic")
	}
	args := []string{"-n", "2", "train", "--config", repo("configs/fashion-mnist.yaml")}
	s := readSummary(t, trained(t, args))
	if s.TestAccuracy < 0.86 || s.Steps != 1170 {
		t.Errorf("the summary is %+v", s)
	}
	for _, precision := range []string{"float16", "mixed"} {
		if half := readSummary(t, trained(t, args, "precision="+precision)); half.TestAccuracy < s.TestAccuracy-0.01 {
			t.Errorf("%s reaches %v, and float32 %v", precision, half.TestAccuracy, s.TestAccuracy)
		}
	}
}

func TestTrainCompilesOnceForSixteenInstances(t *testing.T) {
	manyProcesses(t)
	args := withSets([]string{"-n", "16", "--executable-cache-path", t.TempDir(), "train"}, "steps=1")
	run(t, args...).prints(`executable cache: 1 of 16 instances compiled`)
	run(t, args...).prints(`executable cache: 0 of 16 instances compiled`)
}

func TestTrainRefusesMistakesInOneMessage(t *testing.T) {
	manyProcesses(t)
	typo := writeFile(t, "typo.yaml", "steps: 5\noptimizer:\n  weight_decey: 0.1\n")
	eight := writeFile(t, "eight.yaml", "steps: 5\nreplication_factor: 8\nglobal_batch: 100\n")
	ragged := writeFile(t, "ragged.csv", "a,b,label\n1,2,0\n3,oops,1\n5,6,0\n")
	for _, c := range []struct{ args, want string }{
		{"-n 16 train --config " + typo, `typo.yaml:3: .*optimizer.weight_decey.*optimizer.weight_decay`},
		{"-n 16 train --set data.train=absent.csv", `absent.csv: no such file`},
		{"-n 16 train --set data.train=" + ragged, `ragged.csv.*\b3\b.*oops`},
		{"-n 4 --num-replicas 16 train --config " + eight, `replication_factor is 8 \(.*eight.yaml:2\), but --num-replicas is 16`},
		{"-n 3 train --config " + eight, `8 replicas \(.*eight.yaml:2\) is not a multiple of 3 instances`},
		{"-n 4 train --config " + eight, `global_batch 100 \(.*eight.yaml:3\) does not divide by 8 replicas`},
		{"-n 4 train --set global_batch=2000", `2000.*1442|1442.*2000`},
		{"-n 4 train --set optimizer.groups=[{match:\tnothing}]", `--set optimizer.groups.*matches no tensor`},
	} {
		j := launch{}.start(t, strings.Split(c.args, " ")...).exits(2)
		if text := j.stderr.String(); strings.Count(text, "\n") != 1 || !regexp.MustCompile(c.want).MatchString(text) {
			t.Errorf("%s printed %q, want one line with %s", c.args, text, c.want)
		}
		if entries, _ := os.ReadDir(j.dir); len(entries) > 0 {
			t.Errorf("%s left %s behind", c.args, entries[0].Name())
		}
	}
}

func TestTrainRefusesInstancesThatDiffer(t *testing.T) {
	j := launch{}.start(t, "-n", "4", build(t, "e2e/testdata/uneven")).exits(2)
	j.prints(`(?s)training data.*today.*yesterday`)

	j = launch{}.start(t, "-n", "2", "sh", "-c", `exec "$0" --set random_seed=$RANK`, build(t, "examples/custom-model")).exits(2)
	j.prints(`(?s)random_seed=0.*random_seed=1`)
}

func TestTrainStopsWhenTheLossDiverges(t *testing.T) {
	j := launch{}.start(t, withSets([]string{"-n", "4", "train", "--out", "run"}, "optimizer={type: sgd, lr: 1e15}")...).exits(1)
	step := j.prints(`diverged: the loss is \S+ at step (\d+)`)[1]
	lines := strings.Count(readFile(t, filepath.Join(j.dir, "run", "metrics.jsonl")), "\n")
	if text := j.stderr.String(); strings.Count(text, "diverged") != 1 || strings.Count(text, "training mlp") != 1 || strconv.Itoa(lines) != step {
		t.Errorf("%d steps are on record, after:\n%s", lines, text)
	}
}

func TestTrainKeepsItsKernelsOnAResume(t *testing.T) {
	if kernel.Best() == kernel.Go {
		t.Skip("this CPU has one kernel set")
	}
	portable, fast := []string{"--kernels", "go", "train"}, []string{"train"}
	out := trained(t, portable, "steps=3")
	run(t, "train", "--resume", "--out", out, "--set", "steps=6").prints(`, go kernels$`)
	sameRun(t, out, trained(t, portable, "steps=6"))
	run(t, append(portable, "--resume", "--out", trained(t, fast, "steps=3"))...).prints(`cannot keep its avx\S+ kernels`)
}

func TestTrainAProgramsOwnModel(t *testing.T) {
	program := build(t, "examples/custom-model")
	sets := []string{"steps=200", "output_mode=all", "gradient_accumulation=2"}
	four := trained(t, []string{"-n", "4", program}, sets...)
	two := trained(t, []string{"-n", "2", "--num-replicas", "4", program}, sets...)
	sameRun(t, two, four)
	if s := readSummary(t, four); s.TestAccuracy < 0.95 || s.Instances != 4 {
		t.Errorf("the summary is %+v", s)
	}
	if readFile(t, filepath.Join(two, "outputs.safetensors")) != readFile(t, filepath.Join(four, "outputs.safetensors")) {
		t.Error("the outputs depend on the layout")
	}
	launch{}.start(t, "--offline-mode", program).exits(2).prints("attaches no device")
}
