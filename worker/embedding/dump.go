package embedding

import (
	"io"
	"maps"
	"slices"

	"github.com/polaunch/polaunch/internal/safetensors"
)

// Dump writes this replica's part of the step that Update has just ended, as a
// safetensors file for polaunch compare. It sends nothing. The tensors are in
// the order in which they came to be:
//
//	batch.TABLE.keys, .ends       the keys of each column and sample, and where each bag ends
//	lookup.TABLE.keys, .rows      the distinct keys, and the rows that came back
//	model.NAME                    the caller's values, such as the loss
//	update.TABLE.keys, .gradient  the keys that this replica served, and their sums before scaling
//	update.TABLE.weight           their rows afterwards
func (ts *Tables) Dump(w io.Writer, model map[string][]float32) error {
	var batch, lookup, values, update []section
	for _, t := range ts.tables {
		r, s := &t.request, &t.service
		keys, ends := make([]int64, len(r.ids)), make([]int64, len(r.ends))
		for i, id := range r.ids {
			keys[i] = r.distinct.keys[id]
		}
		for i, end := range r.ends {
			ends[i] = int64(end)
		}
		var rows []float32
		for _, at := range locate(ts, t, &ts.rows.in, t.Dim) {
			rows = append(rows, ts.rows.in.data[at:][:t.Dim]...)
		}
		batch = append(batch, sectionOf("batch."+t.Name+".keys", keys, len(keys)), sectionOf("batch."+t.Name+".ends", ends, len(t.Columns), ts.samples))
		asked, served := len(r.distinct.keys), len(s.distinct.keys)
		lookup = append(lookup, sectionOf("lookup."+t.Name+".keys", r.distinct.keys, asked), sectionOf("lookup."+t.Name+".rows", rows, asked, t.Dim))
		update = append(update, sectionOf("update."+t.Name+".keys", s.distinct.keys, served), sectionOf("update."+t.Name+".gradient", s.values, served, t.Dim), section{
			safetensors.Info{Name: "update." + t.Name + ".weight", DType: safetensors.F32, Shape: []int{served, t.Dim}},
			func(w io.Writer) error { return ts.writeRows(w, t, s.distinct.keys, t.Dim) },
		})
	}
	for _, name := range slices.Sorted(maps.Keys(model)) {
		values = append(values, sectionOf("model."+name, model[name], len(model[name])))
	}
	return writeSections(w, slices.Concat(batch, lookup, values, update), nil)
}

// sectionOf returns a section for values that are in memory.
func sectionOf[T int64 | float32](name string, values []T, shape ...int) section {
	info := safetensors.Info{Name: name, DType: safetensors.F32, Shape: shape}
	if _, ok := any(values).([]int64); ok {
		info.DType = safetensors.I64
	}
	return section{info, func(w io.Writer) error {
		_, err := w.Write(safetensors.Bytes(values))
		return err
	}}
}
