package embedding_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding"
)

func one(t embedding.Table) embedding.Config {
	t.Name = "item"
	return embedding.Config{Tables: []embedding.Table{t}}
}

func count(from, n int64) []int64 {
	keys := make([]int64, n)
	for i := range keys {
		keys[i] = from + int64(i)
	}
	return keys
}

func wantInputError(t *testing.T, err error, want string) {
	t.Helper()
	if fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want bad input with %q", err, want)
	}
}

// The file comes from scripts/make_optimizer_reference.py.
func TestMatchesPyTorch(t *testing.T) {
	file, err := os.ReadFile("testdata/pytorch.safetensors")
	must.Do(t, err)
	const dim, samples, bag = 4, 3, 3 // on each of two replicas
	for _, rule := range []optimizer.Type{optimizer.LazyAdam, optimizer.SGD, optimizer.Adagrad} {
		c := one(embedding.Table{Dim: dim, InitConstant: new(0.25)})
		c.GradientReduction, c.Optimizer = "sum", optimizer.Config{Type: rule, Values: optimizer.Values{LR: new(0.05)}}
		j := startJob(t, c, 2)
		defer j.close()
		keys, gradients := tensor[int64](t, file, "keys"), tensor[float32](t, file, "gradients")
		for n := range 20 {
			var s step
			for range 2 {
				s.batches = append(s.batches, embedding.Batch{Columns: []embedding.Bags{{Keys: keys, Offsets: []int{0, 3, 6, 9}}}})
				s.gradients = append(s.gradients, gradients[:samples*dim])
				keys, gradients = keys[samples*bag:], gradients[samples*dim:]
			}
			j.train(n, s)
		}
		within(t, string(rule), tensor[float32](t, j.export(), "tables.item.weight"), tensor[float32](t, file, string(rule)), 1e-6)
	}
}

func TestFirstValues(t *testing.T) {
	first := func(name string, seed uint64, keysByRank ...[]int64) []float32 {
		c := embedding.Config{Tables: []embedding.Table{{Name: name, Dim: 8}}, Seed: seed}
		c.Optimizer.LR = new(0.0)
		j := startJob(t, c, len(keysByRank))
		defer j.close()
		j.train(0, singles(8, keysByRank...))
		return tensor[float32](t, j.export(), "tables."+name+".weight")
	}
	all := first("a", 1, count(0, 2000))
	if !slices.Equal(all, first("a", 1, count(1000, 1000), nil, count(0, 1000))) {
		t.Error("rows depend on how their keys arrived")
	}
	if slices.Equal(all, first("b", 1, count(0, 2000))) || slices.Equal(all, first("a", 2, count(0, 2000))) {
		t.Error("rows do not depend on the table and the seed")
	}
	var squares float64
	for _, x := range all {
		squares += float64(x * x)
	}
	if deviation := math.Sqrt(squares / float64(len(all))); math.Abs(deviation-0.01) > 3e-4 {
		t.Errorf("the deviation is %v", deviation)
	}
}

func TestStreamsTablesLargerThanItsBuffers(t *testing.T) {
	c := one(embedding.Table{Dim: 64})
	c.CacheMode, c.DeviceRows, c.HostRows, c.DiskDir = "ssd", 100, 1000, t.TempDir()
	j := startJob(t, c, 3)
	defer j.close()
	keys := count(-3000, 9000)
	for i := range 2000 {
		keys = append(keys, 6000+3*int64(i)) // one owner has far more
	}
	j.train(0, singles(64, keys, nil, nil))
	file := j.export()
	if !slices.Equal(tensor[int64](t, file, "tables.item.keys"), slices.DeleteFunc(keys, func(key int64) bool { return key == -1 })) {
		t.Error("the exported keys are not the batch's, in order")
	}
	for name, files := range map[string][][]byte{"saved": j.save(), "exported": {file}} {
		other := startJob(t, one(embedding.Table{Dim: 64}), 2)
		must.Do(t, other.load(files...))
		if !bytes.Equal(other.export(), file) {
			t.Errorf("the %s tables changed on loading", name)
		}
		other.close()
	}
}

func TestRowsWithoutATimeAgeFromTheFirstSweep(t *testing.T) {
	untimed := startJob(t, one(embedding.Table{Dim: 1}), 2)
	defer untimed.close()
	untimed.train(0, singles(1, count(0, 10), nil))

	c := one(embedding.Table{Dim: 1, EvictionThreshold: 100})
	c.EvictEverySteps = 1
	for name, files := range map[string][][]byte{"saved": untimed.save(), "exported": {untimed.export()}} {
		j := startJob(t, c, 2)
		must.Do(t, j.load(files...))
		for n, want := range []struct{ after, rows int64 }{{0, 10}, {99, 10}, {100, 1}} {
			s := singles(1, []int64{3}, nil)
			s.batches[0].Times = []int64{1_700_000_000 + want.after}
			j.train(n, s)
			if got := j.stats()[0].Rows; got != want.rows {
				t.Errorf("%d of the %s rows are left after %d seconds, want %d", got, name, want.after, want.rows)
			}
		}
		j.close()
	}
}

func TestRefusesWeightsThatAreNotFinite(t *testing.T) {
	j := startJob(t, one(embedding.Table{Dim: 1}), 1)
	defer j.close()
	j.train(0, singles(1, count(0, 3)))
	file := j.export()
	binary.LittleEndian.PutUint32(file[len(file)-4:], math.Float32bits(float32(math.NaN())))
	other := startJob(t, j.config, 2)
	defer other.close()
	wantInputError(t, other.load(file), "tables.item.weight holds a NaN")
}

func TestRefusesKeysThatCannotHaveARow(t *testing.T) {
	for want, keys := range map[string][]int64{"table item: the key 7 is stored twice": {7, 8, 7}, "holds -1": {7, 8, -1}} {
		for _, replicated := range []bool{false, true} {
			var file bytes.Buffer
			must.Do(t, safetensors.Write(&file, []safetensors.Tensor{
				{Info: safetensors.Info{Name: "tables.item.keys", DType: safetensors.I64, Shape: []int{3}}, Data: safetensors.Bytes(keys)},
				safetensors.Float32("tables.item.weight", []int{3, 1}, []float32{1, 2, 3}),
			}, nil))
			j := startJob(t, one(embedding.Table{Dim: 1, Replicated: replicated}), 2)
			wantInputError(t, j.load(file.Bytes()), want)
			j.close()
		}
	}
}

func TestHitRates(t *testing.T) {
	c := one(embedding.Table{Dim: 1})
	c.CacheMode, c.DeviceRows, c.HostRows, c.DiskDir = "ssd", 2, 100, t.TempDir()
	j := startJob(t, c, 1)
	defer j.close()
	j.train(0, singles(1, count(0, 10)), singles(1, count(5, 5)))
	if got, want := j.stats()[0], (embedding.Stats{Rows: 10, DeviceHits: 10, DeviceMisses: 5, HostHits: 5}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLimits(t *testing.T) {
	growing := one(embedding.Table{Dim: 1})
	growing.DeviceMemory = 2 * 1024 * 3 * 4
	for _, c := range []struct {
		config     embedding.Config
		fits, more []int64
		want       string
	}{
		{one(embedding.Table{Dim: 1, SendCount: 2}), []int64{0, 2, 2, 1, 3}, []int64{0, 2, 4, 6, 1}, "table item: a batch has 4 distinct keys for one replica, but send_count is 2; raise it to at least 4"},
		{one(embedding.Table{Dim: 1, Vocabulary: 5}), count(0, 6), []int64{6}, "table item is full: its vocabulary gives each replica 3 rows"},
		{one(embedding.Table{Dim: 1, Vocabulary: 5, Replicated: true}), count(0, 5), []int64{5}, "each replica 5 rows"},
		{growing, count(0, 4096), []int64{4096}, "table item is full: it has grown to 2048 rows"},
	} {
		j := startJob(t, c.config, 2)
		j.train(0, singles(1, c.fits, nil))
		_, err := j.run(1, singles(1, c.more, nil))
		wantInputError(t, err, c.want)
		j.close()
	}
}

func TestAutomaticSizes(t *testing.T) {
	for _, c := range []struct {
		table           embedding.Table
		batch, replicas int
		sendCount       string
		rows            int64
	}{
		{embedding.Table{KeysPerSample: 16, KeyRange: 80000 * 2}, 4096, 2, "72089", 72089 * 2},
		{embedding.Table{KeysPerSample: 1, KeyRange: 500000}, 9600, 2, "10560", 250000},
		{embedding.Table{KeysPerSample: 3, KeyRange: 5001}, 4096, 2, "2501", 5002},
		{embedding.Table{KeysPerSample: 3, KeyRange: 5000, Replicated: true}, 4096, 2, "5000", 5000},
	} {
		c.table.Dim, c.table.SendCount, c.table.Vocabulary = 1, embedding.Auto, embedding.Auto
		config := one(c.table)
		config.Batch = c.batch
		if got := config.DeviceBytes(c.replicas); got != c.rows*12 {
			t.Errorf("%+v takes %d bytes, want %d rows of 12", c.table, got, c.rows)
		}
		j := startJob(t, config, c.replicas)
		_, err := j.run(0, singles(1, count(0, 150000), nil))
		wantInputError(t, err, "send_count is "+c.sendCount+";")
		j.close()
	}
}

func TestASkippedUpdateChangesNoRow(t *testing.T) {
	j := startJob(t, one(embedding.Table{Dim: 1, InitConstant: new(2.0)}), 1)
	defer j.close()
	tables, batch := j.replicas[0], singles(1, []int64{7}).batches[0]
	must.Do(t, tables.Train(t.Context(), 0, batch, make([]float32, 1)))
	must.Do(t, tables.Update(t.Context(), nil, 0))
	within(t, "the row", tensor[float32](t, j.export(), "tables.item.weight"), []float32{2}, 0)
	if err := tables.Update(t.Context(), []float32{1}, 1); err == nil {
		t.Error("a second Update was accepted")
	}
}

func TestMalformedBatches(t *testing.T) {
	j := startJob(t, one(embedding.Table{Dim: 1, EvictionThreshold: 1}), 1)
	defer j.close()
	for want, bags := range map[string][]embedding.Bags{
		"has 0 columns":          nil,
		"room for 1 values":      {{Offsets: []int{0, 0, 0}}},
		"rise within its 1 keys": {{Keys: []int64{1}, Offsets: []int{0, 2}}},
		"needs a time":           {{Keys: []int64{1}, Offsets: []int{0, 1}}},
	} {
		if err := j.replicas[0].Train(t.Context(), 0, embedding.Batch{Columns: bags}, make([]float32, 1)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestValidate(t *testing.T) {
	for _, c := range []struct{ table, options, want string }{
		{`{dim: 4, send_count: Auto, vocabulary: 1e6}`, `{optimizer: {lr: 1}}`, ""},
		{`{}`, `{}`, "tables.item.dim is 0, but must be at least 1"},
		{`{dim: 4, pooling: men}`, `{}`, `tables.item.pooling: "men" is not one of sum, mean; did you mean mean?`},
		{`{dim: 4, vocabulary: auto}`, `{}`, "tables.item.vocabulary auto needs a send_count and a key_range"},
		{`{dim: 4, init_constant: 0, init_deviation: 1}`, `{}`, "tables.item.init_constant"},
		{`{dim: 4}`, `{cache_mode: sdd}`, `cache_mode: "sdd" is not one of`},
		{`{dim: 4}`, `{device_rows: -5}`, "device_rows is -5"},
		{`{dim: 4}`, `{optimizer: {type: adamw}}`, `optimizer.type: "adamw" is not one of lazy_adam, sgd, adagrad`},
		{`{dim: 4}`, `{optimizer: {type: sgd, momentum: 0.9}}`, "optimizer.momentum does not apply to the rows"},
		{`{dim: 4}`, `{optimizer: {groups: [{match: user}]}}`, "optimizer.groups.0.match"},
	} {
		config := one(embedding.Table{})
		must.Do(t, yaml.Unmarshal([]byte(c.table), &config.Tables[0]))
		must.Do(t, yaml.Unmarshal([]byte(c.options), &config.Options))
		if err := config.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s with %s: got %v, want %q", c.table, c.options, err, c.want)
		}
	}
}

var rewrite = flag.Bool("write-sample", false, "write the sample of a new format")

func TestOpensFormat1(t *testing.T) {
	const path = "testdata/format-1.safetensors"
	c := one(embedding.Table{Dim: 2, InitConstant: new(1.0), AccessThreshold: 2, EvictionThreshold: 100})
	c.Optimizer.LR = new(0.25)
	if *rewrite {
		j, s := startJob(t, c, 1), singles(2, []int64{-5, -5, 9})
		s.batches[0].Times = []int64{10, 20, 30}
		j.train(0, s)
		must.Do(t, os.WriteFile(path, j.save()[0], 0o644))
	}
	file, err := os.ReadFile(path)
	must.Do(t, err)
	j := startJob(t, c, 1)
	defer j.close()
	must.Do(t, j.load(file))
	saved := j.save()[0]
	within(t, "the row", tensor[float32](t, saved, "tables.item.rows"), []float32{0.75, 0.75, 0.2, 0.2, 0.004, 0.004}, 1e-6)
	for name, want := range map[string][]int64{"keys": {-5, 9}, "counts": {2, 1}, "last_seen": {20, 30}} {
		if got := tensor[int64](t, saved, "tables.item."+name); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}

	sgd := c
	sgd.Optimizer.Type = optimizer.SGD
	for want, other := range map[string]embedding.Config{
		"tables.item.rows is F32 [1 3 2], but this table needs": one(embedding.Table{Dim: 3}),
		"lacks tables.user.keys":                                {Tables: []embedding.Table{{Name: "user", Dim: 2}}},
		"but those of sgd hold [weight]":                        sgd,
	} {
		j := startJob(t, other, 1)
		wantInputError(t, j.load(file), want)
		j.close()
	}
}

func TestDump(t *testing.T) {
	c := one(embedding.Table{Dim: 1, InitConstant: new(1.0)})
	c.Optimizer = optimizer.Config{Type: optimizer.SGD, Values: optimizer.Values{LR: new(1.0)}}
	j := startJob(t, c, 2)
	defer j.close()
	j.train(0, singles(1, []int64{3, 2, 3}, []int64{3, 5}))
	var file bytes.Buffer
	must.Do(t, j.replicas[1].Dump(&file, map[string][]float32{"loss": {0.5}}))
	for name, want := range map[string][]int64{"batch.item.keys": {3, 5}, "batch.item.ends": {1, 2}, "update.item.keys": {3, 5}} {
		if got := tensor[int64](t, file.Bytes(), name); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	for name, want := range map[string][]float32{"lookup.item.rows": {1, 1}, "model.loss": {0.5}, "update.item.gradient": {3, 1}, "update.item.weight": {-0.5, 0.5}} {
		within(t, name, tensor[float32](t, file.Bytes(), name), want, 0)
	}
}

func TestAllColumnsShareEachExchange(t *testing.T) {
	collectives := func(tables ...embedding.Table) int64 {
		c := embedding.Config{Tables: tables}
		j := startJob(t, c, 2)
		defer j.close()
		batch := embedding.Batch{Columns: slices.Repeat([]embedding.Bags{{Keys: []int64{1, 2}, Offsets: []int{0, 2}}}, c.Width())}
		j.train(0, step{[]embedding.Batch{batch, batch}, [][]float32{make([]float32, c.Width()), make([]float32, c.Width())}})
		return j.world.Status()[0].Calls
	}
	single := collectives(embedding.Table{Name: "a", Dim: 1})
	if many := collectives(embedding.Table{Name: "a", Dim: 1, Columns: []string{"x", "y"}}, embedding.Table{Name: "b", Dim: 1}); many != single {
		t.Errorf("three columns take %d collectives, and one takes %d", many, single)
	}
	if static := collectives(embedding.Table{Name: "a", Dim: 1, SendCount: 8}); static != single-1 {
		t.Errorf("static shapes take %d collectives, and dynamic ones %d", static, single)
	}
}
