//go:build !linux

package machine

func preferHugePages([]float32) {}
