package numa

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Inherited returns the CPUs that this process may run on.
func Inherited() (Topology, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, fmt.Errorf("read the CPU set: %w", err)
	}
	var allowed []int
	for cpu, count := 0, set.Count(); len(allowed) < count; cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return read(os.DirFS("/sys/devices/system/cpu"), allowed), nil
}

// Do calls start on a thread that has the binding, so that a process started
// there has it from its first instruction. The thread is restored and lives on,
// since a child's parent-death signal is tied to the thread that forked it.
func (b Binding) Do(start func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var before unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		return fmt.Errorf("read the CPU set: %w", err)
	}
	if err := b.Move(0); err != nil {
		return err
	}
	defer func() { _ = unix.SchedSetaffinity(0, &before) }() // it held a moment ago

	restore, err := preferNodes(b.Nodes)
	if err != nil {
		return fmt.Errorf("bind to the memory of nodes %v: %w", b.Nodes, err)
	}
	defer restore()
	return start()
}

// Move binds a process that has one thread. Its new memory then comes from the node of the CPU that first touches it.
func (b Binding) Move(pid int) error {
	var cpus unix.CPUSet
	for _, cpu := range b.CPUs {
		cpus.Set(cpu)
	}
	if err := unix.SchedSetaffinity(pid, &cpus); err != nil {
		return fmt.Errorf("bind to CPUs %v: %w", b.CPUs, err)
	}
	return nil
}

// memoryPolicy is a thread's NUMA policy, as set_mempolicy(2) takes it.
type memoryPolicy struct {
	mode  int32
	nodes [16]uint64
}

const maxNodes = 16 * 64

// preferNodes makes the thread allocate on its node. A preference, unlike a strict
// binding, spills to another node before the kernel kills the process. An instance
// that spans nodes keeps the default: the node of the CPU that first touches a page.
func preferNodes(nodes []int) (restore func(), err error) {
	nothing := func() {}
	if len(nodes) != 1 {
		return nothing, nil
	}
	var before memoryPolicy
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY,
		uintptr(unsafe.Pointer(&before.mode)), uintptr(unsafe.Pointer(&before.nodes)), maxNodes, 0, 0, 0)
	if errno == unix.ENOSYS || errno == unix.EPERM {
		// A kernel without NUMA, or a container's filter: first touch still keeps memory near the CPUs.
		return nothing, nil
	} else if errno != 0 {
		return nil, errno
	}
	policy := memoryPolicy{mode: unix.MPOL_PREFERRED}
	policy.nodes[nodes[0]/64] = 1 << (nodes[0] % 64)
	// EINVAL means that the node has no memory that this process may use.
	if err := policy.set(); err != nil && !errors.Is(err, unix.EINVAL) {
		return nil, err
	}
	return func() { _ = before.set() }, nil
}

func (p *memoryPolicy) set() error {
	if _, _, errno := unix.Syscall(unix.SYS_SET_MEMPOLICY, uintptr(p.mode), uintptr(unsafe.Pointer(&p.nodes)), maxNodes); errno != 0 {
		return errno
	}
	return nil
}
