//go:build !linux

package proc

import (
	"syscall"
	"time"
)

func adoptOrphans() error { return nil }

// Tie makes the process that attr starts die with this one. Only Linux can.
func Tie(*syscall.SysProcAttr) {}

func processes() []process { return nil }

func describe(int) process { return process{} }

// Descends reports whether the process is a descendant of this one. Only Linux can deny it.
func (Process) Descends() bool { return true }

func programName(int) string { return "" }

// Busy reports whether a process has an excuse for not answering. Only Linux tells.
func Busy(int) bool { return false }

// Batch makes this process's threads wait for a core when they wake. Only Linux can.
func (*Reaper) Batch() {}

func leaveBatch() (rejoin func()) { return func() {} }

func setTimerSlack(time.Duration) (restore func()) { return func() {} }

// UnreadBytes is the ioctl FIONREAD.
const UnreadBytes = 0x4004667f
