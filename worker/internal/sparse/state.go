package sparse

import (
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
)

// filePrefix starts the name of each replica's file in a checkpoint.
const filePrefix = "tables-"

// Save writes the replicas' files of a step's checkpoint. A table may be larger
// than memory, so unlike the weights it cannot be copied and written later.
func (t *Tables) Save(store *checkpoint.Store, step int) ([]checkpoint.Part, error) {
	var parts []checkpoint.Part
	for i := 0; t != nil && i < len(t.replicas); i++ {
		part, err := store.Write(step, fmt.Sprintf("%s%04d.safetensors", filePrefix, t.rank(&t.replicas[i])), t.replicas[i].Save)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// partsOf deals a checkpoint's files out to the replicas, and returns one's share.
func (t *Tables) partsOf(l *localReplica, m *checkpoint.Manifest) (parts []checkpoint.Part) {
	dealt := 0
	for _, part := range m.Parts {
		if strings.HasPrefix(part.File, filePrefix) {
			if dealt%t.in.Replicas() == t.rank(l) {
				parts = append(parts, part)
			}
			dealt++
		}
	}
	return parts
}

// Verify holds the files that this instance would load to their checksums. It
// is a pass of its own because tables cannot take back what they have loaded.
func (t *Tables) Verify(store *checkpoint.Store, m *checkpoint.Manifest) error {
	for i := 0; t != nil && i < len(t.replicas); i++ {
		for _, part := range t.partsOf(&t.replicas[i], m) {
			if err := store.Read(m.Step, part, func(io.Reader) error { return nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

// Load fills the tables from a checkpoint that every instance has verified.
func (t *Tables) Load(ctx context.Context, store *checkpoint.Store, m *checkpoint.Manifest) error {
	return t.each(func(l *localReplica) error {
		var files []*io.SectionReader
		for _, part := range t.partsOf(l, m) {
			r, err := store.Folder.Open(path.Join(checkpoint.Dir(m.Step), part.File))
			if err != nil {
				return err
			}
			files = append(files, io.NewSectionReader(r, 0, r.Size()))
		}
		return l.Load(ctx, files...)
	})
}

// FitsInSnapshots is false for tables on disk.
func (t *Tables) FitsInSnapshots() bool { return t == nil || t.config.CacheMode != "ssd" }

// Snapshot writes the replicas' files one after another.
func (t *Tables) Snapshot(w io.Writer) error {
	for i := 0; t != nil && i < len(t.replicas); i++ {
		if err := t.replicas[i].Save(w); err != nil {
			return err
		}
	}
	return nil
}

// Restore fills the tables from what Snapshot wrote at the start of r, and returns the rest of r.
func (t *Tables) Restore(ctx context.Context, r *io.SectionReader) (*io.SectionReader, error) {
	var files []*io.SectionReader
	for t != nil && len(files) < len(t.replicas) {
		header, err := safetensors.ReadHeader(io.NewSectionReader(r, 0, r.Size()), -1)
		if err != nil {
			return nil, err
		}
		last := header.Tensors[len(header.Tensors)-1]
		size := last.Offset + last.Size()
		files, r = append(files, io.NewSectionReader(r, 0, size)), io.NewSectionReader(r, size, r.Size()-size)
	}
	return r, t.each(func(l *localReplica) error { return l.Load(ctx, files[l.local]) })
}
