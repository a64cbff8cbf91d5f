package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/polaunch/polaunch/launcher/instance"
)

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
