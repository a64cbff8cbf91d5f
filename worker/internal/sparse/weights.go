package sparse

import (
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/embedding"
)

// Holds reports whether a tensor of a file of weights belongs to one of the tables.
func (t *Tables) Holds(tensor string) bool {
	return t != nil && slices.ContainsFunc(t.config.Tables, func(table embedding.Table) bool {
		return tensor == "tables."+table.Name+".keys" || tensor == "tables."+table.Name+".weight"
	})
}

// Import fills the tables from a file of weights. One instance passes it, or none does, and the others nil.
func (t *Tables) Import(ctx context.Context, file *io.SectionReader) error {
	return t.each(func(l *localReplica) error {
		if file != nil && l.local == 0 {
			return l.Load(ctx, file)
		}
		return l.Load(ctx)
	})
}

// Export writes a file of weights: the tables, whose keys come first and so are
// aligned, and then the dense tensors. Only the first instance passes a w.
func (t *Tables) Export(ctx context.Context, w io.Writer, dense []safetensors.Tensor, metadata map[string]string) error {
	if t == nil && w != nil {
		return safetensors.Write(w, dense, metadata)
	}
	return t.each(func(l *localReplica) error {
		if t.rank(l) != 0 {
			return l.Export(ctx, nil)
		}
		var splicing errgroup.Group
		from, to := io.Pipe()
		splicing.Go(func() error {
			err := splice(w, from, dense, metadata)
			from.CloseWithError(err)
			return err
		})
		to.CloseWithError(l.Export(ctx, to))
		return splicing.Wait()
	})
}

// splice copies the safetensors file in r to w, with more tensors after its own.
func splice(w io.Writer, r io.Reader, more []safetensors.Tensor, metadata map[string]string) error {
	header, err := safetensors.ReadHeader(r, -1)
	if err != nil {
		return err
	}
	var infos []safetensors.Info
	for _, e := range header.Tensors {
		infos = append(infos, e.Info)
	}
	for _, tensor := range more {
		infos = append(infos, tensor.Info)
	}
	file, err := safetensors.NewWriter(w, infos, metadata)
	if err != nil {
		return err
	}
	if _, err := io.Copy(file, r); err != nil {
		return err
	}
	for _, tensor := range more {
		if _, err := file.Write(tensor.Data); err != nil {
			return err
		}
	}
	return file.Close()
}
