//go:build !linux

package shm

import (
	"runtime"
	"sync/atomic"
	"time"
)

// discard has no portable form: the pages stay until the file goes.
func discard(_, _, _ int) {}

func yieldCore() { runtime.Gosched() }

// sleep polls, for want of a futex.
func sleep(*atomic.Uint32, uint32) { time.Sleep(200 * time.Microsecond) }

func sleepRaw(word *atomic.Uint32, seen uint32) { sleep(word, seen) }

func wakeAll(*atomic.Uint32) {}

func usableCores() cores { return firstCores(runtime.NumCPU()) }
