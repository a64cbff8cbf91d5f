//go:build !linux

package proc

import "syscall"

func adoptOrphans() error { return nil }

func attributes(bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func children() []int { return nil }

// Busy reports whether a process has an excuse for not answering. Only Linux tells.
func Busy(int) bool { return false }
