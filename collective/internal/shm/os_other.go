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

func doze(word *atomic.Uint32, seen uint32) { sleep(word, seen) }

func wakeAll(*atomic.Uint32) {}

// A Home is the core to which a process returns at each Sync. Only Linux has them.
type Home struct{}

// NewHome returns none.
func NewHome(_, _ int) Home { return Home{} }

func (Home) visit() {}

func coresID() uint64 { return 0 }
