// Package synced finds a host's copy of a file that --sync has brought along.
//
// It imports only the standard library.
package synced

import (
	"os"
	"path/filepath"
)

// Folder is the user's folder, and one host's copy of it.
type Folder struct{ Original, Copy string }

const originalVariable, copyVariable = "POLAUNCH_SYNC_DIR", "POLAUNCH_SYNC_COPY"

// Variables tell an instance of the folder.
func (f Folder) Variables() []string {
	return []string{originalVariable + "=" + f.Original, copyVariable + "=" + f.Copy}
}

// Path returns the copy of an absolute path, or the path itself if it has none.
func (f Folder) Path(path string) string {
	rest, err := filepath.Rel(f.Original, path)
	if f.Copy == "" || err != nil || !filepath.IsLocal(rest) {
		return path
	}
	if _, err := os.Lstat(filepath.Join(f.Copy, rest)); err != nil {
		return path
	}
	return filepath.Join(f.Copy, rest)
}

// Path is [Folder.Path] for the folder that this process's job has, if it has one.
func Path(path string) string {
	return Folder{os.Getenv(originalVariable), os.Getenv(copyVariable)}.Path(path)
}
