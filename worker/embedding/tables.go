package embedding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding/internal/shard"
	"github.com/polaunch/polaunch/worker/embedding/internal/store"
)

// Tables is one replica's part of a model's tables.
type Tables struct {
	config  Config
	group   *collective.Group
	kernels kernel.Set
	tables  []*table
	columns int
	dynamic bool  // some table has no send count
	spare   int64 // device bytes left for growth
	newest  int64 // the latest time that this replica has trained on

	// The step in progress.
	step, samples   int
	training        bool    // Train has run, and Update has not
	asked, received []int64 // the sizes of the buckets, by peer and table
	keys            exchange[int64]
	rows, gradients exchange[float32]
}

// table is one table's shard, and its part of the step in progress.
type table struct {
	Table
	index, firstColumn int
	offset             int // in a sample's output
	sendCount          int // 0 if dynamic
	capacity           int // 0 if growing
	values             optimizer.Values

	shard        *shard.Shard
	device, host *store.Cache // nil where the mode has none
	disk         *store.Disk
	evictions    int64 // of the keys that this replica owns

	request request
	service service
}

// New returns a replica's empty tables. It sends nothing. The tables use g only
// inside their methods, so other collectives may share it.
func New(g *collective.Group, c Config) (*Tables, error) {
	if err := c.Validate(); err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	c = c.withDefaults()
	c.Optimizer = c.Optimizer.Clone()
	if c.Optimizer.Schedule.NeedsLength() {
		return nil, fault.Inputf("optimizer.schedule.total_steps must be set for a %s schedule", c.Optimizer.Schedule.Type)
	}
	kernels, err := kernel.Choose(c.Kernels)
	if err != nil {
		return nil, err
	}
	ts := &Tables{
		config: c, group: g, kernels: kernels, newest: shard.NoTime,
		spare: cmp.Or(c.DeviceMemory, math.MaxInt64) - c.DeviceBytes(g.Size()),
		asked: make([]int64, g.Size()*len(c.Tables)), received: make([]int64, g.Size()*len(c.Tables)),
	}
	if ts.spare < 0 {
		return nil, fault.Inputf("the tables need %s on the device, which has %s for them; set cache_mode to ddr, or lower device_rows",
			humanize.IBytes(uint64(c.DeviceBytes(g.Size()))), humanize.IBytes(uint64(max(c.DeviceMemory, 0))))
	}
	offset := 0
	for i, spec := range c.Tables {
		t := &table{Table: spec, index: i, firstColumn: ts.columns, offset: offset, values: c.Optimizer.ValuesFor(spec.Name)}
		t.Columns = spec.columns()
		ts.tables, ts.columns, offset = append(ts.tables, t), ts.columns+len(t.Columns), offset+len(t.Columns)*t.Dim
		if err := ts.open(t); err != nil {
			return nil, errors.Join(fmt.Errorf("table %s: %w", t.Name, err), ts.Close())
		}
		ts.dynamic = ts.dynamic || t.sendCount == 0
	}
	return ts, nil
}

// open stacks a table's tiers, and makes its shard.
func (ts *Tables) open(t *table) (err error) {
	c, width := ts.config, ts.config.rowWidth(t.Table)
	if t.sendCount, t.capacity = c.sizes(t.Table, ts.group.Size()); t.SendCount == Auto && t.sendCount <= 0 {
		return fault.Inputf("send_count auto needs keys_per_sample and the size of a batch")
	}
	var rows store.Tier = store.NewMemory(width)
	if c.CacheMode == "ssd" {
		if t.disk, err = store.NewDisk(c.DiskDir, width); err != nil {
			return err
		}
		t.host = store.NewCache(t.disk, width, c.HostRows)
		rows = t.host
	}
	if c.CacheMode != "hbm" {
		t.device = store.NewCache(rows, width, c.DeviceRows)
		rows = t.device
	}
	sc := shard.Config{
		Dim: t.Dim, Rows: rows, Grow: func(n int) bool { return ts.grow(t, n) },
		Threshold: t.AccessThreshold, Timed: t.EvictionThreshold > 0,
		Init: random.New(c.Seed, random.Embedding, 0, random.ID(t.Name)), Deviation: float32(cmp.Or(t.InitDeviation, 0.01)),
	}
	if t.InitConstant != nil {
		sc.Mean, sc.Deviation = float32(*t.InitConstant), 0
	}
	t.shard = shard.New(sc)
	return nil
}

// grow reports whether a table may have n rows, and charges the device for a new block.
func (ts *Tables) grow(t *table, n int) bool {
	if t.capacity > 0 {
		return n <= t.capacity
	}
	if t.device == nil && n > 1 && n%store.BlockRows == 1 {
		ts.spare -= int64(store.BlockRows * ts.config.rowWidth(t.Table) * 4)
	}
	return ts.spare >= 0
}

// explain names the table in an error of its shard, and says what to do about a full one.
func (ts *Tables) explain(t *table, err error) error {
	switch {
	case !errors.Is(err, shard.ErrFull):
		return fmt.Errorf("table %s: %w", t.Name, err)
	case t.capacity > 0:
		return fault.Inputf("table %s is full: its vocabulary gives each replica %d rows, and a new key needs one more; raise the vocabulary, or leave it out to let the table grow",
			t.Name, t.capacity)
	}
	return fault.Inputf("table %s is full: it has grown to %d rows on one replica, and the device has no memory for more; set cache_mode to ddr or ssd",
		t.Name, t.shard.Len())
}

// owner returns the rank that a key belongs to.
func (ts *Tables) owner(key int64) int {
	r := key % int64(ts.group.Size())
	return int(max(r, -r))
}

// owns reports whether this replica answers for a key. In a replicated table it holds others too.
func (ts *Tables) owns(key int64) bool { return ts.owner(key) == ts.group.Rank() }

// Close frees the tables' files. It sends nothing.
func (ts *Tables) Close() error {
	var errs []error
	for _, t := range ts.tables {
		if t.disk != nil {
			errs = append(errs, t.disk.Close())
		}
	}
	return errors.Join(errs...)
}

// Stats describes one table, over all replicas.
type Stats struct {
	// Rows is the number of keys that have a row, and Evictions the number that have lost one.
	Rows, Evictions int64
	// The caches count each distinct key of a lookup, since the tables were made.
	// A new row is a hit, and only a miss on the device goes on to the host.
	DeviceHits, DeviceMisses, HostHits, HostMisses int64
}

// Stats returns the figures of each table, in order.
func (ts *Tables) Stats(ctx context.Context) ([]Stats, error) {
	const fields = 6
	var sums []int64
	for _, t := range ts.tables {
		rows := t.shard.Len()
		if t.Replicated && ts.group.Rank() > 0 {
			rows = 0
		}
		device, host := cmp.Or(t.device, &store.Cache{}), cmp.Or(t.host, &store.Cache{})
		sums = append(sums, int64(rows), t.evictions, device.Hits, device.Misses, host.Hits, host.Misses)
	}
	if err := collective.AllReduce(ctx, ts.group, sums, collective.Sum); err != nil {
		return nil, err
	}
	stats := make([]Stats, len(ts.tables))
	for i := range stats {
		s := sums[i*fields:]
		stats[i] = Stats{s[0], s[1], s[2], s[3], s[4], s[5]}
	}
	return stats, nil
}
