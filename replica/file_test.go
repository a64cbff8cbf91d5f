package replica_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
)

var writeSample = flag.Bool("write-sample", false, "write the sample executable of a new format")

func TestASavedExecutableTrainsToTheSameWeights(t *testing.T) {
	const settings = "pipeline: {stages: 2}, gradient_accumulation: 3, recomputation: standard, precision: mixed, random_seed: 7"
	m, path := smallTransformer(), filepath.Join(t.TempDir(), "model.popexe")
	exe := compiled(t, m.training(adamw()), settings)
	must.Do(t, exe.Save(path, map[string]string{"owner": "tests"}))
	loaded, err := replica.Load(path)
	must.Do(t, err)
	if loaded.IR() != exe.IR() || loaded.Metadata()["owner"] != "tests" || loaded.Seed() != 7 {
		t.Errorf("loaded as\n%s", loaded.Report())
	}
	if m.train(t, attach(t, loaded), options(t, settings), 3); digest(loaded) != m.trained(t, settings) {
		t.Error("the loaded executable trains to other weights")
	}
}

func TestControlCharactersInAFileStayTextInItsReport(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.popexe")
	must.Do(t, compiled(t, smallTransformer().training(adamw())).Save(path, map[string]string{"a\x1b[2J": "plain\r\nb\x1b[2J"}))
	loaded := must.Get(replica.Load(path))
	defer loaded.Close()
	if want := `metadata "a\x1b[2J":` + "\n  plain\n  " + `"b\x1b[2J"` + "\n"; !strings.HasSuffix(loaded.Report(), want) {
		t.Errorf("the report is %q", loaded.Report())
	}
}

func TestTheFirstFormatStillRuns(t *testing.T) {
	const path = "testdata/format-1.popexe"
	if *writeSample {
		g := replica.NewGraph()
		y := g.Input("x", replica.Float32, 1, 2).MatMul(g.Weight("w", replica.Values(1, 2), 2, 1)).ReLU()
		g.Minimize(product(y, y).Mean(), sgd(0.5))
		must.Do(t, compiled(t, g).Save(path, nil))
	}
	exe, err := replica.Load(path)
	must.Do(t, err)
	inputs := replica.Arrays{"x": floats(3, 1)}
	_, err = attach(t, exe).Run(t.Context(), inputs)
	failsWith(t, err, `custom op "product" is not registered`)
	exe.RegisterCustomOp(productOp())
	same(t, "the loss", run(t, exe, inputs).Loss, 25)
	same(t, "w", weight(t, exe, "w"), -14, -3)
}

func TestADamagedOrForeignFileIsRefused(t *testing.T) {
	good, err := os.ReadFile("testdata/format-1.popexe")
	must.Do(t, err)
	path := filepath.Join(t.TempDir(), "bad.popexe")
	refused := func(content []byte, want string) {
		t.Helper()
		must.Do(t, os.WriteFile(path, content, 0o600))
		_, err := replica.Load(path)
		failsWith(t, err, path, want)
	}
	refused([]byte("\x7fELF\n"), "not a polaunch executable")
	refused(bytes.Replace(good, []byte("executable 1"), []byte("executable 2"), 1), `format "2"`)
	refused(good[:len(good)-1], "truncated or damaged")
	for at := 0; at < len(good); at += 53 {
		refused(good[:at], "")
		flipped := bytes.Clone(good)
		flipped[at] ^= 1
		refused(flipped, "")
	}
}

func FuzzLoad(f *testing.F) {
	good, err := os.ReadFile("testdata/format-1.popexe")
	must.Do(f, err)
	f.Add(good)
	f.Add([]byte("polaunch executable 1\n\n{}"))
	path := filepath.Join(f.TempDir(), "any.popexe")
	f.Fuzz(func(t *testing.T, content []byte) {
		must.Do(t, os.WriteFile(path, content, 0o600))
		if _, err := replica.Load(path); err != nil {
			failsWith(t, err, path)
		} else if !bytes.HasSuffix(content, good[bytes.IndexByte(good, '\n'):]) {
			t.Error("a changed file was loaded")
		}
	})
}

func TestSixteenWhoAskAtOnceCompileOnce(t *testing.T) {
	o := options(t)
	o.ExecutableCacheDir = filepath.Join(t.TempDir(), "new")
	var compilations atomic.Int32
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			if exe, err := replica.Compile(smallTransformer().training(adamw()), o); err != nil {
				t.Error(err)
			} else if !exe.Cached() {
				compilations.Add(1)
			}
		})
	}
	if all.Wait(); compilations.Load() != 1 {
		t.Errorf("%d compilations", compilations.Load())
	}
}

func TestTheCacheKeyHoldsWhatIsCompiledIn(t *testing.T) {
	m, dir := smallTransformer(), t.TempDir()
	cache := "executable_cache_dir: '" + dir + "'"
	wider, faster, decayed := m, adamw(), adamw()
	wider.width, faster.LR, decayed.WeightDecay = 32, new(0.1), new(0.5)
	expect := func(what string, hit bool, g *replica.Graph, settings string) *replica.Executable {
		t.Helper()
		exe := compiled(t, g, cache, settings)
		if exe.Cached() != hit {
			t.Errorf("%s: Cached is %v", what, exe.Cached())
		}
		return exe
	}
	expect("a cold cache", false, m.training(faster), "")
	entries, err := filepath.Glob(filepath.Join(dir, "*.popexe"))
	must.Do(t, err)
	exe := expect("another rate and seed", true, m.training(adamw()), "random_seed: 5")
	if m.train(t, attach(t, exe), options(t), 3); digest(exe) != m.trained(t, "random_seed: 5") {
		t.Error("a cached executable trains to other weights")
	}
	expect("another constant", false, m.training(decayed), "")
	expect("another shape", false, wider.training(adamw()), "")
	other := expect("another option", false, m.training(adamw()), "patterns: none")

	must.Do(t, os.Truncate(entries[0], 500))
	expect("a damaged entry", false, m.training(adamw()), "")
	must.Do(t, other.Save(entries[0], nil))
	expect("a foreign entry", false, m.training(adamw()), "")
	expect("a rebuilt entry", true, m.training(adamw()), "")
}
