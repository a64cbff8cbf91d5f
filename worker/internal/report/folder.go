package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/polaunch/polaunch/launcher/instance"
)

// Replace makes what fill writes the content of a file in the run's folder. A crash
// at any moment leaves the old content or the new.
func Replace(folder *instance.Folder, name string, fill func(io.Writer) error) error {
	partial := name + ".partial"
	file, err := folder.Create(partial)
	if err == nil {
		err = cmp.Or(fill(file), file.Close(), folder.Sync(partial))
	}
	if err == nil {
		err = folder.Rename(partial, name)
	}
	if err != nil {
		_ = folder.RemoveAll(partial) // the first failure is the one to report
		return fmt.Errorf("writing %s: %w", name, err)
	}
	return nil
}

func appendTo(folder *instance.Folder, name string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	file, err := folder.Append(name)
	if err == nil {
		_, err = file.Write(data)
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", name, err)
	}
	return nil
}

// readIfPresent calls read unless the file does not exist.
func readIfPresent(folder *instance.Folder, name string, read func(io.Reader) error) error {
	file, err := folder.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = read(file)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	return nil
}
