package machine

import (
	"context"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// overran reports whether the op that began at start has broken the op_timeout. Kernels always end,
// so they are judged afterwards. The clock also runs while the process is stopped, as by Ctrl-Z:
// an op is let off if the process has not used that much CPU time since the pipeline started.
func (m *Machine) overran(start time.Time) bool {
	const cpuClockGrain = 20 * time.Millisecond
	limit := m.cfg.Timeout
	return time.Since(start) > limit && cpuTime()-m.cpuAtStart+cpuClockGrain > limit
}

// await runs Go code, and gives up on it at the op_timeout. It counts intervals
// instead of reading the clock, so time spent under Ctrl-Z does not count.
func (m *Machine) await(x *ops.Exec, call HostFunc) error {
	ctx, cancel := context.WithCancel(x.Context)
	defer cancel()
	done := make(chan error, 1)
	go func(step, micro int) { done <- call(ctx, step, micro) }(x.Step, x.Micro)
	interval := min(m.cfg.Timeout, 50*time.Millisecond)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for waited := time.Duration(0); waited < m.cfg.Timeout; waited += interval {
		select {
		case <-ticker.C:
		case <-x.Context.Done():
			return context.Cause(x.Context)
		case err := <-done:
			if err != nil && x.Context.Err() == nil {
				return x.Failf(ir.Host, "%s: %w", x.Function, err)
			}
			return context.Cause(x.Context)
		}
	}
	return m.timedOut(x)
}

func (m *Machine) timedOut(x *ops.Exec) error {
	return x.Failf(ir.Timeout, "took longer than the op_timeout of %v", m.cfg.Timeout)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
