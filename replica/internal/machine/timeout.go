package machine

import (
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

func (l *lane) timedOut() error {
	return l.failf(ir.Timeout, "took longer than the op_timeout of %v", l.m.cfg.Timeout)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
