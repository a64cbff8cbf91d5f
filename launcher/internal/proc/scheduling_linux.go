package proc

import (
	"os"
	"runtime"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Batch makes this process's threads wait for a core when they wake, instead of
// taking one from whoever runs. Their share of time stays the same. A process that
// relays data then moves it in long runs, and not one packet for each switch.
//
// What [Reaper.Start] starts does not inherit this. A policy that the user chose is left alone.
func (r *Reaper) Batch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if attr, err := unix.SchedGetAttr(0, 0); err != nil || attr.Policy != unix.SCHED_NORMAL {
		return
	}
	r.batch = true
	// A new thread has its parent's policy, so the second pass finds few to change.
	for range 2 {
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			setPolicy(id, unix.SCHED_BATCH)
		}
	}
}

// leaveBatch takes the calling goroutine's thread out of Batch, for a child to inherit.
func leaveBatch() (rejoin func()) {
	runtime.LockOSThread()
	setPolicy(0, unix.SCHED_NORMAL)
	return func() {
		setPolicy(0, unix.SCHED_BATCH)
		runtime.UnlockOSThread()
	}
}

// setTimerSlack changes the calling goroutine's thread, for a child to inherit. A failure costs only speed.
func setTimerSlack(slack time.Duration) (restore func()) {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack.Nanoseconds()), 0, 0, 0)
	return func() {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) // 0 is the slack that the thread began with
		runtime.UnlockOSThread()
	}
}

// setPolicy keeps the thread's niceness. A failure costs only speed.
func setPolicy(thread, policy int) {
	var priority int32
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_SETSCHEDULER, uintptr(thread), uintptr(policy), uintptr(unsafe.Pointer(&priority)))
}
