package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// clicks is a recommender's config, beside its files.
type clicks struct {
	t      *testing.T
	config string
}

// newClicks writes data in which the label follows from the user, the item and the price.
func newClicks(t *testing.T) clicks {
	config := writeFile(t, "clicks.yaml", `
model:
  type: recommender
  hidden: [16]
  dropout: 0.1
  tables:
    user: {dim: 8, access_threshold: 2, eviction_threshold: 300}
    item: {dim: 4, columns: [item, history], pooling: mean, padding_keys: [0]}
data: {train: train.csv, test: test.csv, numeric: [price], time: time, shuffle: false}
optimizer: {type: adam, lr: 0.01}
embedding: {optimizer: {lr: 0.05}, evict_every_steps: 7, device_rows: 8, host_rows: 16}
replication_factor: 4
global_batch: 48
gradient_accumulation: 2
steps: 60
`)
	rng := rand.New(rand.NewPCG(1, 2))
	for _, file := range []struct {
		name string
		rows int
	}{{"train.csv", 3000}, {"test.csv", 301}} {
		var text strings.Builder
		text.WriteString("note,user,item,history,price,time,label\n")
		for i := range file.rows {
			user, item, price := rng.IntN(1+rng.IntN(80)), rng.IntN(60)-30, rng.Float64()
			history := []string{"", fmt.Sprint(item + 2), fmt.Sprintf("%d|%d|-1", rng.Int64(), item)}[rng.IntN(3)]
			label := map[bool]string{false: "no", true: "yes"}[float64(user%2+item&1)+price > 1.5]
			fmt.Fprintf(&text, "unread,u%d,%d,%s,%.3f,%d,%s\n", user, item, history, 100*price, i, label)
		}
		if err := os.WriteFile(filepath.Join(filepath.Dir(config), file.name), []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return clicks{t, config}
}

// args returns a command line that trains into out. flags go before the command.
func (c clicks) args(flags, out string, sets ...string) []string {
	return withSets(append(strings.Fields(flags), "train", "--config", c.config, "--out", out, "--resume"), sets...)
}

func (c clicks) train(flags, out string, sets ...string) summary {
	c.t.Helper()
	run(c.t, c.args(flags, out, sets...)...)
	return readSummary(c.t, out)
}

func (c clicks) same(what string, got, want summary) {
	c.t.Helper()
	if got.WeightsSHA256 != want.WeightsSHA256 || got.TestAUC != want.TestAUC {
		c.t.Errorf("%s: weights %.12s and AUC %v, want %.12s and %v", what, got.WeightsSHA256, got.TestAUC, want.WeightsSHA256, want.TestAUC)
	}
}

type tableFigures struct {
	Rows, Evictions int
	DeviceHitRate   float64 `json:"device_hit_rate"`
	HostHitRate     float64 `json:"host_hit_rate"`
}

func readTables(t *testing.T, dir string) []tableFigures {
	t.Helper()
	var s struct{ Tables []tableFigures }
	if err := json.Unmarshal([]byte(readFile(t, filepath.Join(dir, "summary.json"))), &s); err != nil {
		t.Fatal(err)
	}
	return s.Tables
}

func TestRecommenderGivesOneHash(t *testing.T) {
	c, plain := newClicks(t), t.TempDir()
	want := c.train("-n 1", plain)
	if user := readTables(t, plain)[0]; want.TestAUC < 0.9 || user.Rows == 0 || user.Evictions == 0 {
		t.Errorf("the AUC is %v, and the user table has %+v", want.TestAUC, user)
	}

	cached := t.TempDir()
	c.same("ssd on two hosts", c.train("-n 4 -H 127.0.0.2,127.0.0.3", cached, "embedding.cache_mode=ssd", "prefetch=true", "batches_per_step=4"), want)
	if item := readTables(t, cached)[1]; !(item.DeviceHitRate > 0 && item.DeviceHitRate < 1 && item.HostHitRate > 0 && item.HostHitRate < 1) {
		t.Errorf("the caches of the item table have %+v", item)
	}

	resumed := t.TempDir()
	early := c.train("-n 2", resumed, "steps=25", "embedding.cache_mode=ddr", "model.tables.user.send_count=auto", "model.tables.item.vocabulary=5000")
	if other := c.train("-n 3", resumed, "steps=25", "replication_factor=3"); other.WeightsSHA256 != early.WeightsSHA256 {
		t.Error("a checkpoint of 4 replicas has other weights on 3")
	}
	c.same("a resume in another layout", c.train("-n 4 --transport nats", resumed, "model.tables.user.replicated=true", "model.tables.user.pooling=sum"), want)
	if got, want := readTables(t, resumed)[0], readTables(t, plain)[0]; got != want {
		t.Errorf("after a resume the user table has %+v, want %+v", got, want)
	}
}

func TestRecommenderSurvivesAKilledInstance(t *testing.T) {
	testenv.Linux(t)
	c := newClicks(t)
	for mode, source := range map[string]string{"ddr": "the snapshot", "ssd": `\S+/checkpoints/step`} {
		every := map[string]string{"ddr": "0", "ssd": "10"}[mode]
		j := launch{}.start(t, c.args("-n 2 --grace "+patience.String(), "run", "steps=100000000", "checkpoint.every_steps="+every, "embedding.cache_mode="+mode)...)
		j.trainsPast(30) // by when a snapshot is held, or the second checkpoint has begun
		j.strike(j.instancePID(1), syscall.SIGKILL)
		j.prints(`(?s)resuming from ` + source + `.*training recommender`)
		j.signal(syscall.SIGTERM)
		var steps int
		if _, err := fmt.Sscan(j.prints(`stopped after step (\d+)`)[1], &steps); err != nil {
			t.Fatal(err)
		}
		j.exits(143)
		length, resumed, unbroken := fmt.Sprint("steps=", steps+7), filepath.Join(j.dir, "run"), t.TempDir()
		c.same(mode, c.train("-n 1", resumed, length), c.train("-n 1", unbroken, length))
		sameRun(t, resumed, unbroken)
	}
}

func TestRecommenderInfersAndStartsFromWeights(t *testing.T) {
	c, out, scored := newClicks(t), t.TempDir(), t.TempDir()
	want := c.train("-n 2", out, "model.tables.item.send_count=auto")
	run(t, "-n", "3", "infer", "--from", out, "--data", filepath.Join(filepath.Dir(c.config), "test.csv"), "--out", scored)
	if got := readSummary(t, scored); got.WeightsSHA256 != want.WeightsSHA256 || math.Abs(got.TestAUC-want.TestAUC)+math.Abs(got.TestLoss-want.TestLoss) > 1e-6 {
		t.Errorf("infer gave %+v, and training %+v", got, want)
	}
	lines := strings.Fields(readFile(t, filepath.Join(scored, "predictions.csv")))
	if len(lines) != 302 || lines[0] != "prediction,probability" || !slices.ContainsFunc(lines, func(l string) bool { return strings.HasPrefix(l, "yes,0.9") }) {
		t.Errorf("predictions.csv has %d lines, starting with %q", len(lines), lines[:3])
	}

	// Nothing moves at a rate of 0, and the thresholds keep new keys out and old ones in.
	c.same("model.init", c.train("-n 2", t.TempDir(), "model.init="+filepath.Join(out, "model.safetensors"), "steps=1",
		"optimizer.lr=0", "embedding.optimizer.lr=0", "model.tables.user.access_threshold=99", "model.tables.item.access_threshold=99"), want)
}

func TestRecommenderStopsAtALimitAndGoesOnPastIt(t *testing.T) {
	c := newClicks(t)
	want := c.train("-n 1", t.TempDir())
	for set, message := range map[string]string{
		"model.tables.item.send_count=9":   `table item: a batch has \d+ distinct keys for one replica, but send_count is 9; raise it to at least \d+`,
		"model.tables.item.vocabulary=400": `table item is full: its vocabulary gives each replica 100 rows`,
	} {
		out := t.TempDir()
		launch{}.start(t, c.args("-n 2", out, set, "checkpoint.every_steps=1")...).exits(2).prints(message)
		j := run(t, c.args("-n 2", out)...)
		j.prints(`resuming from`)
		c.same("after "+set, readSummary(t, out), want)
	}
}

func TestRecommenderOnAFullDisk(t *testing.T) {
	testenv.Root(t)
	c, out, disk := newClicks(t), t.TempDir(), t.TempDir()
	small := launch{prefix: []string{testenv.Program(t, "unshare"), "--mount", "sh", "-c", `mount -t tmpfs -o size=40k tmpfs "$0" && exec "$@"`, disk}}
	j := small.start(t, c.args("-n 2", out, "embedding.cache_mode=ssd", "embedding.disk_dir="+disk, "checkpoint.every_steps=2")...)
	j.exits(1).prints(`table \w+: write a row to its file in \S+: no space left on device; make room`)
	run(t, c.args("-n 2", out)...).prints(`resuming from`)
	c.same("after a full disk", readSummary(t, out), c.train("-n 1", t.TempDir()))
}

func TestRecommenderDumps(t *testing.T) {
	c := newClicks(t)
	dump := func(flags string, sets ...string) string {
		dir := t.TempDir()
		c.train(flags, t.TempDir(), append(sets, "steps=4", "dump={steps: 1-2, ops: [layers.0], path: "+dir+"}")...)
		return dir
	}
	plain := dump("-n 1")
	if info := readFile(t, filepath.Join(plain, "dump_info.json")); !strings.Contains(info, `"history"`) {
		t.Errorf("dump_info.json is %s", info)
	}
	run(t, "compare", plain, dump("-n 2", "embedding.cache_mode=ddr"))
	launch{}.start(t, "compare", plain, dump("-n 1", "embedding.optimizer.lr=0.06")).exits(1).prints(`first differs at step 1\b.*rows`)
}

func TestRecommenderRefusesMistakes(t *testing.T) {
	c := newClicks(t)
	for set, message := range map[string]string{
		"model.tables.user.dims=3":           `unknown key model.tables.user.dims; did you mean model.tables.user.dim`,
		"model.tables={user, item}":          `model.tables.user needs a dim`,
		"embedding.evict_every_steps=0":      `embedding.evict_every_steps is 0, but must be above 0`,
		"model.tables.user.init_deviation=0": `set init_constant to 0`,
		"model.tables.shop.dim=3":            `train.csv.*shop`,
		"embedding.cache_mode=sd":            `--set embedding.cache_mode=sd: embedding.cache_mode: "sd" is not one of`,
		"data.time=":                         `clicks.yaml:7: model.tables.user.eviction_threshold needs .* data.time`,
		"model.tables.item.vocabulary=1e9":   `embedding tables 11 GiB(.|\n)*cache_mode: ddr`,
	} {
		launch{}.start(t, c.args("-n 2", t.TempDir(), set)...).exits(2).prints(message)
	}
}

// The workloads run here with a small batch; at full size they take minutes.
func TestRecommenderReferenceWorkloads(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	for name, sets := range map[string][]string{
		"simple": {"micro_batch=512", "model.hidden=[32]"},
		"large":  {"micro_batch=256"},
	} {
		c := clicks{t, repo("configs/recommender-" + name + ".yaml")}
		run(t, "-n", "2", "compile", "--config", c.config)
		if got := c.train("-n 2", t.TempDir(), append(sets, "steps=40", "data.generate.test=2000")...); got.TestAUC < 0.55 {
			t.Errorf("the %s workload has an AUC of %v", name, got.TestAUC)
		}
	}
	launch{}.start(t, "-n", "2", "compile", "--config", repo("configs/recommender-large.yaml"), "--set", "embedding.cache_mode=hbm").exits(2).prints(`embedding tables`)
}
