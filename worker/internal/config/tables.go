package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/yamltree"
)

// Table is one of the recommender's embedding tables.
type Table struct {
	embedding.Table `yaml:",inline"`
	// KeyRangePerReplica is a key_range that grows with the job, unless the table is replicated.
	KeyRangePerReplica int64 `yaml:"key_range_per_replica,omitempty"`
}

// Generate asks for generated samples in place of files.
type Generate struct {
	Train int `yaml:"train"`
	Test  int `yaml:"test,omitempty"`
}

// tableNames returns the tables of a config in the order written, which is that of their rows in the model's input.
func tableNames(tree *yamltree.Node) (names []string) {
	if tables := tree.Get("model.tables"); tables != nil {
		for _, table := range tables.Children() {
			if table.IsMap() {
				names = append(names, table.Key)
			}
		}
	}
	return names
}

// Tables returns the recommender's tables, in order, each with its Columns.
func (c *Config) Tables() []embedding.Table {
	var tables []embedding.Table
	for _, name := range tableNames(c.given) {
		t := c.Model.Tables[name]
		if t.Name = name; t.Replicated {
			t.KeyRange += t.KeyRangePerReplica
		} else {
			t.KeyRange += t.KeyRangePerReplica * int64(c.ReplicationFactor)
		}
		if len(t.Columns) == 0 {
			t.Columns = []string{name}
		}
		tables = append(tables, t.Table)
	}
	return tables
}

// CheckTables checks a model's tables, which may be a program's own, with the embedding section.
func (c *Config) CheckTables(tables []embedding.Table) error {
	if len(tables) == 0 && c.Model.Type != Recommender {
		if c.Given("embedding") {
			return c.errorf("embedding does not apply to a model with no tables")
		}
		return nil
	}
	err := embedding.Config{Tables: tables, Options: c.Embedding}.Validate()
	switch {
	case err == nil:
		return nil
	case strings.HasPrefix(err.Error(), "tables"):
		return c.errorf("model.%v", err)
	}
	return c.errorf("embedding.%v", err)
}

// TableNotices names the keys that have nothing to act on in training with these tables. They are no
// error, since a resume may change the cache mode of a config that has them.
func (c *Config) TableNotices(tables []embedding.Table) (notices []string) {
	mode := cmp.Or(c.Embedding.CacheMode, "hbm")
	for _, option := range []struct {
		key, needs string
		acts       bool
	}{
		{"embedding.device_rows", "cache_mode ddr or ssd", mode != "hbm"},
		{"embedding.host_rows", "cache_mode ssd", mode == "ssd"},
		{"embedding.disk_dir", "cache_mode ssd", mode == "ssd"},
		{"embedding.evict_every_steps", "a table's eviction_threshold",
			slices.ContainsFunc(tables, func(t embedding.Table) bool { return t.EvictionThreshold > 0 })},
	} {
		if !option.acts && c.Given(option.key) {
			notices = append(notices, fmt.Sprintf("%s has no effect without %s", option.key, option.needs))
		}
	}
	if len(tables) > 0 && c.BatchesPerStep > 1 {
		notices = append(notices, "batches_per_step has no effect on training: a model with embedding tables takes one step in each call")
	}
	return notices
}

func (c *Config) checkRecommender() error {
	if c.Model.Type == Custom {
		return nil // The program's tables are checked when it trains.
	}
	if tables := c.given.Get("model.tables"); tables != nil {
		for _, table := range tables.Children() {
			// A name with nothing after it is a forgotten dim, unless --set is removing that table.
			if key := "model.tables." + table.Key; !table.IsMap() && !strings.HasPrefix(table.Origin, setFlag+key+"=") {
				return c.checkTable(key, Table{})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Model.Tables)) {
		if err := c.checkTable("model.tables."+name, c.Model.Tables[name]); err != nil {
			return err
		}
	}
	if err := c.CheckTables(c.Tables()); err != nil || c.Data.Generate == nil {
		return err
	}
	for _, key := range []string{"data.train", "data.test", "data.label", "data.numeric", "data.time"} {
		if n := c.given.Get(key); n != nil && (n.Text() != "" || len(n.Children()) > 0) {
			return c.errorf("%s does not apply to the samples of data.generate", key)
		}
	}
	if g := c.Data.Generate; g.Train < 1 || g.Test < 0 || max(g.Train, g.Test) > math.MaxInt32 {
		return c.errorf("data.generate needs numbers of samples below 2^31, as in {train: 100000, test: 1000}")
	}
	return nil
}

func (c *Config) checkTable(key string, t Table) error {
	generated := c.Data.Generate != nil
	switch {
	case strings.Count(key, ".") > 2:
		return c.errorf("model.tables has the name %q, which must have no dot; put the column's name under columns", strings.TrimPrefix(key, "model.tables."))
	case t.Dim == 0:
		return c.errorf("%s needs a dim, the number of weights in a row", key)
	case t.InitDeviation == 0 && c.hasNumber(key+".init_deviation"):
		return c.errorf("%s.init_deviation is 0; for rows that start as zeros, set init_constant to 0", key)
	case t.KeyRangePerReplica < 0 || t.KeyRangePerReplica > 1<<46:
		return c.errorf("%s.key_range_per_replica is %d, but must be from 1 to 2^46", key, t.KeyRangePerReplica)
	case t.KeyRangePerReplica != 0 && t.KeyRange != 0:
		return c.errorf("%s.key_range_per_replica cannot be given with key_range", key)
	case generated && cmp.Or(t.KeyRange, t.KeyRangePerReplica) == 0:
		return c.errorf("%s needs a key_range, for data.generate to draw from", key)
	case generated && t.KeysPerSample > 1<<12:
		return c.errorf("%s.keys_per_sample is %d, but data.generate draws at most 4096", key, t.KeysPerSample)
	case generated && t.KeysPerSample%max(len(t.Columns), 1) != 0:
		return c.errorf("%s.keys_per_sample must divide among the table's %d columns, for data.generate", key, len(t.Columns))
	case !generated && t.EvictionThreshold > 0 && c.Data.Time == "":
		return c.errorf("%s.eviction_threshold needs the name of a column of times in data.time", key)
	}
	return nil
}

// orderTables puts the tables of an encoded config back in the order written. It leaves
// out the default pooling, so that spelling it out does not make a resumed run another.
func (c *Config) orderTables(tree *yamltree.Node) {
	if encoded := tree.Get("model.tables"); encoded != nil {
		for _, name := range tableNames(c.given) {
			encoded.Put(name, encoded.Take(name))
			if c.Model.Tables[name].Pooling == "sum" {
				encoded.Take(name + ".pooling")
			}
		}
	}
}

// tableConflicts describes the differences between two configs' tables that Diff cannot see.
func tableConflicts(before, after *yamltree.Node) []string {
	was, is := tableNames(before), tableNames(after)
	if !slices.Equal(was, is) && slices.Equal(slices.Sorted(slices.Values(was)), slices.Sorted(slices.Values(is))) {
		return []string{fmt.Sprintf("model.tables were in the order %v and are now in the order %v", was, is)}
	}
	return nil
}

// definesTable reports whether a key under model.tables shapes the rows or their meaning.
// The others may change on a resume, as after a table or a bucket has overflowed.
func definesTable(key string) bool {
	return slices.Contains([]string{"dim", "columns", "pooling"}, key[strings.LastIndex(key, ".")+1:]) || strings.Count(key, ".") == 2
}
