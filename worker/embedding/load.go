package embedding

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/embedding/internal/shard"
)

// Load fills empty tables from files that Save or Export wrote, on any number
// of replicas. Each file must be passed by exactly one replica, whichever, and
// a replica may pass none. Keys are streamed to their owners a few at a time.
// Exported rows start with no optimizer state, and other tensors are ignored.
// Keys that come without a time start to age at the next sweep. A key that comes twice is an error.
func (ts *Tables) Load(ctx context.Context, files ...*io.SectionReader) error {
	var sources []*source
	for _, r := range files {
		more, err := ts.openSources(r)
		if err != nil {
			return fault.Mark(fault.Input, err)
		}
		sources = append(sources, more...)
	}
	size := ts.group.Size()
	out := make([][]byte, size)
	var in []byte
	for {
		for peer := range out {
			out[peer] = out[peer][:0]
		}
		for read := 0; len(sources) > 0 && read < streamBytes; {
			n, err := ts.route(sources[0], out)
			if err != nil {
				return fmt.Errorf("table %s: %w", sources[0].table.Name, err)
			}
			if read += n; n == 0 {
				sources = sources[1:]
			}
		}
		more, err := ts.deliver(ctx, out, &in, len(sources) > 0)
		if err == nil {
			err = ts.restore(in)
		}
		if err != nil || !more {
			return err
		}
	}
}

// source is one table's tensors in one file. Those that it lacks are nil.
type source struct {
	table                        *table
	keys, counts, lastSeen, rows *io.SectionReader
	rowBytes                     int
	exported                     bool
}

func (ts *Tables) openSources(r *io.SectionReader) ([]*source, error) {
	file, err := safetensors.NewFile(r, r.Size())
	if err != nil {
		return nil, err
	}
	var n note
	text, saved := file.Metadata[noteKey]
	if saved {
		if err := json.Unmarshal([]byte(text), &n); err != nil || n.Format != stateFormat {
			return nil, fmt.Errorf("the tables were saved in a format that this release does not read: %.80s", text)
		}
		if parts := shard.Parts(ts.config.Optimizer.Type); !slices.Equal(n.Parts, parts) {
			return nil, fmt.Errorf("the tables were saved under another optimizer: their rows hold %v, but those of %s hold %v", n.Parts, ts.config.Optimizer.Type, parts)
		}
		ts.newest = max(ts.newest, n.Newest)
	}
	var sources []*source
	for _, t := range ts.tables {
		s, err := openSource(file, t, n.Parts)
		if err != nil {
			return nil, err
		}
		t.evictions += n.Evictions[t.Name]
		sources = append(sources, s)
	}
	return sources, nil
}

// openSource checks a table's tensors. parts is nil for exported weights.
func openSource(file *safetensors.File, t *table, parts []string) (*source, error) {
	rowsName, rowShape := "rows", []int{len(parts), t.Dim}
	if parts == nil {
		rowsName, rowShape = "weight", []int{t.Dim}
	}
	keys, hasKeys := file.Lookup(tensorName(t, "keys"))
	rows, hasRows := file.Lookup(tensorName(t, rowsName))
	switch {
	case !hasKeys || !hasRows:
		return nil, fmt.Errorf("the file lacks %s or %s", tensorName(t, "keys"), tensorName(t, rowsName))
	case keys.DType != safetensors.I64 || len(keys.Shape) != 1:
		return nil, fmt.Errorf("%s is %s %v, but must be a list of I64", keys.Name, keys.DType, keys.Shape)
	case rows.DType != safetensors.F32 || len(rows.Shape) == 0 || !slices.Equal(rows.Shape[1:], rowShape) ||
		rows.Shape[0] > keys.Len() || parts == nil && rows.Shape[0] != keys.Len():
		return nil, fmt.Errorf("%s is %s %v, but this table needs F32 %v", rows.Name, rows.DType, rows.Shape, append([]int{keys.Len()}, rowShape...))
	}
	s := &source{table: t, keys: file.Section(keys), rows: file.Section(rows), rowBytes: max(len(parts), 1) * t.Dim * 4, exported: parts == nil}
	for suffix, section := range map[string]**io.SectionReader{"counts": &s.counts, "last_seen": &s.lastSeen} {
		if e, ok := file.Lookup(tensorName(t, suffix)); ok {
			if e.DType != keys.DType || !slices.Equal(e.Shape, keys.Shape) {
				return nil, fmt.Errorf("%s is %s %v, but must be like %s", e.Name, e.DType, e.Shape, keys.Name)
			}
			*section = file.Section(e)
		}
	}
	return s, nil
}

// A key travels as a record: its table and the length of its row as uint32, its
// key, count and last time as int64, and then the row.
const recordHeader = 32

// route reads a source's next keys, appends their records to their holders'
// buffers, and returns the bytes read, which are 0 at the source's end.
func (ts *Tables) route(s *source, out [][]byte) (int, error) {
	n := max(streamBytes/(s.rowBytes+recordHeader), 1)
	keys, errKeys := readUpTo(s.keys, n*8)
	counts, errCounts := readNumbers(s.counts, len(keys)/8, 0)
	lastSeen, errTimes := readNumbers(s.lastSeen, len(keys)/8, shard.NoTime)
	rows, errRows := readUpTo(s.rows, n*s.rowBytes)
	if err := cmp.Or(errKeys, errCounts, errTimes, errRows); err != nil {
		return 0, err
	}
	if s.exported && !ts.kernels.Finite(safetensors.View[float32](rows)) {
		return 0, fault.Inputf("%s holds a NaN or an infinity", tensorName(s.table, "weight"))
	}
	if slices.Contains(safetensors.View[int64](keys), NoKey) {
		return 0, fault.Inputf("%s holds %d, which stands for no key", tensorName(s.table, "keys"), NoKey)
	}
	read := len(keys) + len(rows)
	var record []byte
	for at := 0; at < len(keys); at += 8 {
		row := rows[:min(s.rowBytes, len(rows))]
		rows = rows[len(row):]
		record = binary.LittleEndian.AppendUint32(record[:0], uint32(s.table.index))
		record = binary.LittleEndian.AppendUint32(record, uint32(len(row)))
		record = append(append(append(append(record, keys[at:at+8]...), counts[at:at+8]...), lastSeen[at:at+8]...), row...)
		from := ts.owner(int64(binary.LittleEndian.Uint64(keys[at:])))
		to := from + 1
		if s.table.Replicated {
			from, to = 0, len(out)
		}
		for peer := from; peer < to; peer++ {
			out[peer] = append(out[peer], record...)
		}
	}
	return read, nil
}

// readUpTo reads the next size bytes, or as many as are left.
func readUpTo(r *io.SectionReader, size int) ([]byte, error) {
	at, _ := r.Seek(0, io.SeekCurrent)
	data := make([]byte, min(int64(size), r.Size()-at))
	_, err := io.ReadFull(r, data)
	return data, err
}

// readNumbers reads the bytes of n int64s, each of which is absent if r is nil.
func readNumbers(r *io.SectionReader, n int, absent int64) ([]byte, error) {
	if r == nil {
		return safetensors.Bytes(slices.Repeat([]int64{absent}, n)), nil
	}
	return readUpTo(r, n*8)
}

// deliver exchanges a round's records, and reports whether any replica has more.
func (ts *Tables) deliver(ctx context.Context, out [][]byte, in *[]byte, more bool) (bool, error) {
	told, heard := make([]int64, 2*len(out)), make([]int64, 2*len(out))
	sent, received := make([]int, len(out)), make([]int, len(out))
	for peer := range out {
		sent[peer] = len(out[peer])
		if told[2*peer] = int64(sent[peer]); more {
			told[2*peer+1] = 1
		}
	}
	if err := collective.AllToAll(ctx, ts.group, heard, told); err != nil {
		return false, err
	}
	total := 0
	for peer := range out {
		received[peer] = int(heard[2*peer])
		total, more = total+received[peer], more || heard[2*peer+1] != 0
	}
	*in = resize(*in, total)
	return more, collective.AllToAllV(ctx, ts.group, *in, received, slices.Concat(out...), sent)
}

func (ts *Tables) restore(records []byte) error {
	for len(records) > 0 {
		t, size := ts.tables[binary.LittleEndian.Uint32(records)], binary.LittleEndian.Uint32(records[4:])
		number := func(i int) int64 { return int64(binary.LittleEndian.Uint64(records[8+8*i:])) }
		if err := t.shard.Restore(number(0), number(1), number(2), safetensors.View[float32](records[recordHeader:][:size])); err != nil {
			return ts.explain(t, err)
		}
		records = records[recordHeader+size:]
	}
	return nil
}
