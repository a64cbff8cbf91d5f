package embedding

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/embedding/internal/shard"
)

const (
	// stateFormat is the version of what Save writes.
	stateFormat = 1
	// noteKey holds a note in a file's metadata.
	noteKey = "polaunch.embedding"
	// streamBytes is about the most that is held of a table that is being written or read.
	streamBytes = 1 << 20
)

// note is the state that is not a tensor.
type note struct {
	Format    int              `json:"format"`
	Parts     []string         `json:"parts"` // of a row
	Newest    int64            `json:"newest"`
	Evictions map[string]int64 `json:"evictions"`
}

func tensorName(t *table, suffix string) string { return "tables." + t.Name + "." + suffix }

// section is a tensor, with the function that writes its bytes.
type section struct {
	safetensors.Info
	write func(io.Writer) error
}

// Save streams all that this replica knows of the keys that it owns, as a
// safetensors file. It sends nothing. The replicas' files together are the
// tables' whole state, which Load restores on any number of replicas.
//
// For each table the file has tables.NAME.keys, and tables.NAME.rows with the
// weights and optimizer state of the first keys; any others are still being
// counted. Tables that need them also have .counts and .last_seen.
func (ts *Tables) Save(w io.Writer) error {
	n := note{Format: stateFormat, Parts: shard.Parts(ts.config.Optimizer.Type), Newest: ts.newest, Evictions: map[string]int64{}}
	var wide, narrow []section // 8-byte elements go first, which aligns them
	for _, t := range ts.tables {
		n.Evictions[t.Name] = t.evictions
		keys, rows := t.shard.Keys(ts.owns)
		wide = append(wide, numbers(t, "keys", keys, func(key int64) int64 { return key }))
		if t.AccessThreshold > 1 {
			wide = append(wide, numbers(t, "counts", keys, func(key int64) int64 { count, _ := t.shard.History(key); return count }))
		}
		if t.EvictionThreshold > 0 {
			wide = append(wide, numbers(t, "last_seen", keys, func(key int64) int64 { _, seen := t.shard.History(key); return seen }))
		}
		narrow = append(narrow, section{
			safetensors.Info{Name: tensorName(t, "rows"), DType: safetensors.F32, Shape: []int{rows, len(n.Parts), t.Dim}},
			func(w io.Writer) error { return ts.writeRows(w, t, keys[:rows], len(n.Parts)*t.Dim) },
		})
	}
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return writeSections(w, append(wide, narrow...), map[string]string{noteKey: string(text)})
}

// numbers returns a tensor with a number for each key.
func numbers(t *table, suffix string, keys []int64, of func(key int64) int64) section {
	return section{
		safetensors.Info{Name: tensorName(t, suffix), DType: safetensors.I64, Shape: []int{len(keys)}},
		func(w io.Writer) error {
			one := make([]int64, 1)
			for _, key := range keys {
				one[0] = of(key)
				if _, err := w.Write(safetensors.Bytes(one)); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// writeRows writes the first width values of each key's row, or zeros if it has none.
func (ts *Tables) writeRows(w io.Writer, t *table, keys []int64, width int) error {
	row := make([]float32, width)
	for _, key := range keys {
		if slot := t.shard.Find(key); slot == shard.NoRow {
			clear(row)
		} else if err := t.shard.Rows.Peek(slot, row); err != nil {
			return ts.explain(t, err)
		}
		if _, err := w.Write(safetensors.Bytes(row)); err != nil {
			return err
		}
	}
	return nil
}

func writeSections(w io.Writer, sections []section, metadata map[string]string) error {
	infos := make([]safetensors.Info, len(sections))
	for i, s := range sections {
		infos[i] = s.Info
	}
	file, err := safetensors.NewWriter(w, infos, metadata)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, streamBytes/4)
	for _, s := range sections {
		if err := s.write(buffered); err != nil {
			return err
		}
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return file.Close()
}
