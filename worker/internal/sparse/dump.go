package sparse

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
)

// dumpInfo is dump_info.json: what someone who compares two dumps must know of each.
type dumpInfo struct {
	Format   int           `json:"format"`
	Release  string        `json:"release"`
	Kernels  string        `json:"kernels"`
	Replicas int           `json:"replicas"`
	Batch    int           `json:"batch_per_replica"`
	Seed     uint64        `json:"random_seed"`
	Steps    string        `json:"steps,omitempty"`
	Tables   []dumpedTable `json:"tables"`
}

type dumpedTable struct {
	Name    string   `json:"name"`
	Dim     int      `json:"dim"`
	Columns []string `json:"columns,omitempty"`
}

// Dump writes the step that has just ended beside the device's dump of it, if it
// is a chosen one. losses has an entry for each of the instance's replicas.
func (t *Tables) Dump(to *instance.Folder, d replica.Dump, step int, losses []float32) error {
	if t == nil || !d.Includes(step) {
		return nil
	}
	var err error
	for i := 0; err == nil && i < len(t.replicas); i++ {
		l := &t.replicas[i]
		err = to.Replace(fmt.Sprintf("step-%d/embedding-%d.safetensors", step, t.rank(l)), func(w io.Writer) error {
			return l.Dump(w, map[string][]float32{"loss": losses[i : i+1]})
		})
	}
	if err == nil && t.in.Index() == 0 {
		err = to.Replace("dump_info.json", func(w io.Writer) error { return t.writeDumpInfo(w, d) })
	}
	if err != nil {
		return fault.Errorf(fault.Permanent, "dump.path: %w", err)
	}
	return nil
}

func (t *Tables) writeDumpInfo(w io.Writer, d replica.Dump) error {
	c := t.config
	info := dumpInfo{Format: 1, Release: version.Release, Kernels: c.Kernels, Replicas: t.in.Replicas(), Batch: c.Batch, Seed: c.Seed, Steps: d.Steps}
	for _, table := range c.Tables {
		info.Tables = append(info.Tables, dumpedTable{table.Name, table.Dim, table.Columns})
	}
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	return out.Encode(info)
}
