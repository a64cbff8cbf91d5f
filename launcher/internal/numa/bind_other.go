//go:build !linux

package numa

import (
	"fmt"
	"os"
	"runtime"
)

// Inherited returns every CPU, as one node.
func Inherited() (Topology, error) {
	allowed := make([]int, runtime.NumCPU())
	for cpu := range allowed {
		allowed[cpu] = cpu
	}
	return read(os.DirFS("/sys/devices/system/cpu"), allowed), nil
}

// Do fails: this system cannot bind a process.
func (Binding) Do(func() error) error {
	return fmt.Errorf("%s cannot bind a process to CPUs; leave --numa-aware out", runtime.GOOS)
}

// Move fails as Do does.
func (b Binding) Move(int) error { return b.Do(nil) }
