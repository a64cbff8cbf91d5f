package embedding

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding/internal/shard"
	"github.com/polaunch/polaunch/worker/embedding/internal/store"
)

// Table describes one table. The yaml tags are its keys under model.tables.
type Table struct {
	Name string `yaml:"-"`
	// Dim is the number of weights in a row.
	Dim int `yaml:"dim"`
	// Columns names the inputs that look keys up in this table, each with an
	// output of its own. The default is one column with the table's name.
	Columns []string `yaml:"columns,omitempty,flow"`
	// Pooling combines the rows of one sample's keys: sum (the default) or mean.
	Pooling string `yaml:"pooling,omitempty"`
	// InitDeviation is the deviation of the normal numbers that a row starts as. Default 0.01.
	InitDeviation float64 `yaml:"init_deviation,omitempty"`
	// InitConstant, if set, is the start of every weight instead.
	InitConstant *float64 `yaml:"init_constant,omitempty"`

	// SendCount makes shapes static: each bucket of distinct keys is padded to
	// this size, and a larger one is an error. With 0, sizes are exchanged first.
	SendCount Size `yaml:"send_count,omitempty"`
	// Vocabulary is the number of rows on all replicas together, each having an
	// equal share. With 0, the table grows.
	Vocabulary Size `yaml:"vocabulary,omitempty"`
	// KeysPerSample is the most keys that a sample has in all the table's columns,
	// and KeyRange a bound on the keys, which count from 0. Only [Auto] reads them.
	KeysPerSample int   `yaml:"keys_per_sample,omitempty"`
	KeyRange      int64 `yaml:"key_range,omitempty"`

	// AccessThreshold is the number of occurrences that earns a key its row.
	AccessThreshold int `yaml:"access_threshold,omitempty"`
	// EvictionThreshold, if set, is the age in seconds at which a sweep removes a key.
	EvictionThreshold int64 `yaml:"eviction_threshold,omitempty"`
	// PaddingKeys are looked up like any others, but never trained.
	PaddingKeys []int64 `yaml:"padding_keys,omitempty,flow"`
	// Replicated keeps the whole table on every replica.
	Replicated bool `yaml:"replicated,omitempty"`
}

// Options apply to all tables. The yaml tags are their keys under embedding.
type Options struct {
	// CacheMode says where rows live: hbm (the default) on the device; ddr in
	// host memory, with DeviceRows of them cached on the device; ssd on disk,
	// with HostRows of them cached in host memory as well.
	CacheMode string `yaml:"cache_mode,omitempty"`
	// DeviceRows and HostRows are for each table and replica. Defaults 65536 and 262144.
	DeviceRows int `yaml:"device_rows,omitempty"`
	HostRows   int `yaml:"host_rows,omitempty"`
	// DiskDir holds the rows in ssd mode. The default is the folder for temporary files.
	DiskDir string `yaml:"disk_dir,omitempty"`
	// Optimizer is lazy_adam (the default), sgd or adagrad. It touches only the
	// rows of a step's keys. Its groups match the tables' names.
	Optimizer optimizer.Config `yaml:"optimizer,omitempty"`
	// GradientReduction combines the replicas' gradients: mean (the default) or sum.
	GradientReduction string `yaml:"gradient_reduction,omitempty"`
	// EvictEverySteps is the number of steps between sweeps. Default 100.
	EvictEverySteps int `yaml:"evict_every_steps,omitempty"`
}

// Config describes a replica's tables. All replicas must have the same.
type Config struct {
	Tables []Table
	Options
	// Seed decides the rows' first values.
	Seed uint64
	// Batch is the number of samples in one replica's lookup. Only [Auto] reads it.
	Batch int
	// Kernels is avx512, avx2 or go; by default the fastest that the CPU runs.
	Kernels string
	// DeviceMemory, if set, is the most bytes that the tables may grow to on the device.
	DeviceMemory int64
}

// Size is a count, 0 for none, or [Auto]. As text it is a number or the word auto.
type Size int64

// Auto derives a Size. For R replicas, a SendCount is the lesser of
// 1.1 × Batch × KeysPerSample and KeyRange / R, and a Vocabulary the greater of
// SendCount × R² and KeyRange. For a replicated table R is 1.
const Auto Size = -1

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "auto") {
		*s = Auto
		return nil
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(string(text), "_", ""), 64)
	if err != nil || !(n >= 0 && n <= 1<<53) || n != math.Trunc(n) {
		return fmt.Errorf("%q must be a whole number or auto", text)
	}
	*s = Size(n)
	return nil
}

// MarshalYAML writes what UnmarshalText reads.
func (s Size) MarshalYAML() (any, error) {
	if s == Auto {
		return "auto", nil
	}
	return int64(s), nil
}

func (t Table) columns() []string {
	if len(t.Columns) == 0 {
		return []string{t.Name}
	}
	return t.Columns
}

// Width returns the length of one sample's output: the pooled rows of each
// table's columns, side by side and in order.
func (c Config) Width() int {
	width := 0
	for _, t := range c.Tables {
		width += t.Dim * len(t.columns())
	}
	return width
}

// DeviceBytes returns the memory that the tables take on each replica's device,
// with their optimizer state. A table that grows there counts as its first block.
func (c Config) DeviceBytes(replicas int) int64 {
	c = c.withDefaults()
	var total int64
	for _, t := range c.Tables {
		_, rows := c.sizes(t, replicas)
		if c.CacheMode != "hbm" {
			rows = min(cmp.Or(rows, c.DeviceRows), c.DeviceRows)
		}
		total += int64(cmp.Or(rows, store.BlockRows)) * int64(c.rowWidth(t)) * 4
	}
	return total
}

func (c Config) withDefaults() Config {
	c.CacheMode, c.GradientReduction = cmp.Or(c.CacheMode, "hbm"), cmp.Or(c.GradientReduction, "mean")
	c.DeviceRows, c.HostRows = cmp.Or(c.DeviceRows, 1<<16), cmp.Or(c.HostRows, 1<<18)
	c.Optimizer.Type, c.EvictEverySteps = cmp.Or(c.Optimizer.Type, optimizer.LazyAdam), cmp.Or(c.EvictEverySteps, 100)
	return c
}

func (c Config) rowWidth(t Table) int { return t.Dim * len(shard.Parts(c.Optimizer.Type)) }

// sizes returns a table's bucket size and its rows on each replica, each 0 if it is not fixed.
func (c Config) sizes(t Table, replicas int) (sendCount, rows int) {
	owners := int64(replicas)
	if t.Replicated {
		owners = 1
	}
	share := func(n int64) int64 { return min((n-1)/owners+1, math.MaxInt32) }
	send, vocabulary := int64(t.SendCount), int64(t.Vocabulary)
	if t.SendCount == Auto {
		if send = int64(c.Batch) * int64(t.KeysPerSample) * 11 / 10; t.KeyRange > 0 {
			send = min(send, share(t.KeyRange))
		}
	}
	if t.Vocabulary == Auto {
		vocabulary = max(send*owners*owners, t.KeyRange)
	}
	if vocabulary == 0 {
		return int(send), 0
	}
	return int(send), int(share(vocabulary))
}
