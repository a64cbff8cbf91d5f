//go:build !linux

package memory

import "os"

// NewFile returns an empty temporary file that is already unlinked.
func NewFile(name string) (*os.File, error) {
	f, err := os.CreateTemp("", "polaunch-"+name)
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}
