//go:build !linux

package memfile

import "os"

// New returns an empty temporary file that is already unlinked.
func New(name string) (*os.File, error) {
	file, err := os.CreateTemp("", "polaunch-"+name)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
