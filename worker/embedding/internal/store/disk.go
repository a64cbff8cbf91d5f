package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
)

// Disk keeps rows in a flat file, slot after slot. It reads and writes instead
// of mapping the file: a full disk is then an error and not a signal, and the
// pages do not count as the process's memory.
type Disk struct {
	file     *os.File
	rowBytes int64
}

// NewDisk makes a file in dir, or in the folder for temporary files if dir is
// empty. The file loses its name at once, so it goes however the process ends.
func NewDisk(dir string, width int) (*Disk, error) {
	file, err := os.CreateTemp(dir, "polaunch-rows-")
	if err == nil {
		if err = os.Remove(file.Name()); err != nil {
			file.Close()
		}
	}
	if err != nil {
		return nil, fault.Inputf("make a file for its rows: %w; set embedding.disk_dir to a folder that exists on every host", err)
	}
	return &Disk{file: file, rowBytes: int64(width) * 4}, nil
}

// Close gives the disk space back.
func (d *Disk) Close() error { return d.file.Close() }

// Read implements Backing.
func (d *Disk) Read(slot int32, dst []float32, _ Access) error { return d.Peek(slot, dst) }

// Peek implements Backing.
func (d *Disk) Peek(slot int32, dst []float32) error {
	_, err := d.file.ReadAt(safetensors.Bytes(dst), int64(slot)*d.rowBytes)
	return d.explain("read a row from", err, "check that disk")
}

// Write implements Backing.
func (d *Disk) Write(slot int32, src []float32) error {
	_, err := d.file.WriteAt(safetensors.Bytes(src), int64(slot)*d.rowBytes)
	return d.explain("write a row to", err, "make room there, or set embedding.disk_dir to a larger disk")
}

func (d *Disk) explain(doing string, err error, advice string) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err // the file's name is gone, and would only mislead
	}
	return fault.Errorf(fault.Permanent, "%s its file in %s: %w; %s", doing, filepath.Dir(d.file.Name()), err, advice)
}
