//go:build !linux

package shm

import (
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

// NewFile returns an empty file that has no name.
func NewFile() (*os.File, error) {
	file, err := os.CreateTemp("", "polaunch")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// discard has no portable form: the pages stay until the file goes.
func discard(_, _, _ int) {}

func yieldCore() { runtime.Gosched() }

// sleep polls, for want of a futex.
func sleep(*atomic.Uint32, uint32) { time.Sleep(200 * time.Microsecond) }

func wakeAll(*atomic.Uint32) {}
