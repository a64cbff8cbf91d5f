package instance

import (
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/polaunch/polaunch/launcher/internal/folder"
)

// WriteFile is [Folder.Replace] for one file anywhere on the launcher's machine.
// It makes the folders above the file, and locks none of them.
func (in *Instance) WriteFile(ctx context.Context, path string, fill func(io.Writer) error) error {
	f, err := in.openFolder(ctx, filepath.Dir(path), folder.Request{Unlocked: true})
	if err != nil {
		return err
	}
	return f.Replace(filepath.Base(path), fill)
}

// Replace makes what fill writes the content of a file, on disk. A failure or a
// crash at any moment leaves either the old content or the new.
func (f *Folder) Replace(name string, fill func(io.Writer) error) error {
	temporary := name + ".partial"
	w, err := f.Create(temporary)
	if err != nil {
		return err
	}
	if err = fill(w); err == nil {
		err = w.Sync()
	}
	if err != nil {
		_ = w.upload.settle(0) // or a late piece might land in the next file of that name
	} else if err = f.Rename(temporary, name); err == nil {
		return nil
	}
	return errors.Join(err, f.RemoveAll(temporary))
}
