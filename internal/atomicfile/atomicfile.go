// Package atomicfile replaces a file so that a crash at any moment leaves either
// the old content or the new.
package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write makes what fill writes the content of path, durably. If fill fails, path is untouched.
func Write(path string, fill func(io.Writer) error) error {
	dir := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := fill(file); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	folder, err := os.Open(dir) // whose sync makes the rename durable
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
