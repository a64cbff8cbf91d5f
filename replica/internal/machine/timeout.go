package machine

import (
	"context"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// overran reports whether the op that began at start has broken the op_timeout. Kernels always end,
// so they are judged afterwards. The clock also runs while the process is stopped, as by Ctrl-Z:
// an op is let off if the process has not used that much CPU time since the flow began.
func (l *lane) overran(start time.Time) bool {
	const cpuClockGrain = 20 * time.Millisecond
	limit := l.m.cfg.Timeout
	return time.Since(start) > limit && cpuTime()-l.m.cpuAtFlow+cpuClockGrain > limit
}

// await runs Go code, and gives up on it at the op_timeout. It counts ticks
// instead of reading the clock, so time spent under Ctrl-Z does not count.
func (l *lane) await(call HostFunc) error {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	done := make(chan error, 1)
	go func(step, micro int) { done <- call(ctx, step, micro) }(l.step, l.micro)
	tick := min(l.m.cfg.Timeout, 50*time.Millisecond)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for waited := time.Duration(0); waited < l.m.cfg.Timeout; waited += tick {
		select {
		case <-ticker.C:
		case <-l.ctx.Done():
			return context.Cause(l.ctx)
		case err := <-done:
			if err != nil && l.ctx.Err() == nil {
				return l.failf(ir.Host, "%s: %w", l.op.Function, err)
			}
			return context.Cause(l.ctx)
		}
	}
	return l.timedOut()
}

func (l *lane) timedOut() error {
	return l.failf(ir.Timeout, "took longer than the op_timeout of %v", l.m.cfg.Timeout)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
