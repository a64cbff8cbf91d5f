package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Reaper waits for all of this process's children, adopted ones too. A process
// has at most one, and then must not use os/exec.
type Reaper struct {
	// Limited says why orphans are not adopted, on a system that should allow it.
	// Only process groups are then within reach.
	Limited error

	mu       sync.Mutex
	watchers map[int]func(syscall.WaitStatus)
	groups   map[int]int   // those that may still have a member, each with the started process that it is of
	lasting  map[int]bool  // see Command.Lasting
	changed  chan struct{} // closed and replaced after each round of reaping
	batch    bool          // since Batch
}

// NewReaper starts reaping, for the life of the process.
func NewReaper() *Reaper {
	r := &Reaper{watchers: map[int]func(syscall.WaitStatus){}, groups: map[int]int{}, lasting: map[int]bool{}, changed: make(chan struct{})}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go func() {
		for range deaths {
			r.reap()
		}
	}()
	r.Limited = adoptOrphans()
	return r
}

// Command is a process to start.
type Command struct {
	Path      string
	Args, Env []string
	// Files are its descriptors, by number. Nil ones are closed.
	Files []*os.File
	// Tied makes it die with this process, where the system can do that.
	Tied bool
	// Lasting exempts it from AwaitGroups and Sweep, though not from KillAll.
	Lasting bool
	// TimerSlack, unless it is 0, is how late the system may end the process's timed sleeps.
	TimerSlack time.Duration
}

// Start starts a process as the leader of a new group. Watch is told each time it
// stops or continues, and last that it has ended. It must not block or call the reaper.
func (r *Reaper) Start(c Command, watch func(syscall.WaitStatus)) (pid int, err error) {
	attr := &syscall.ProcAttr{Env: c.Env, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if c.Tied {
		Tie(attr.Sys)
	}
	for _, f := range c.Files {
		attr.Files = append(attr.Files, f.Fd())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.batch {
		defer leaveBatch()()
	}
	if c.TimerSlack > 0 {
		defer setTimerSlack(c.TimerSlack)()
	}
	if pid, err = syscall.ForkExec(c.Path, c.Args, attr); err != nil {
		return 0, err
	}
	if r.watchers[pid] = watch; c.Lasting {
		r.lasting[pid] = true
	} else {
		r.groups[pid] = pid
	}
	return pid, nil
}

// Run starts a process and waits for its end. It kills one that outlasts the context.
func (r *Reaper) Run(ctx context.Context, c Command) (syscall.WaitStatus, error) {
	ended := make(chan syscall.WaitStatus, 1)
	pid, err := r.Start(c, func(status syscall.WaitStatus) {
		if Ended(status) {
			ended <- status
		}
	})
	if err != nil {
		return 0, err
	}
	select {
	case status := <-ended:
		return status, nil
	case <-ctx.Done():
		r.SignalGroup(pid, syscall.SIGKILL)
		return 0, ctx.Err()
	}
}

// Adopt is Start for the leader of a new group that a descendant forks, and leaves an orphan.
// Nobody is reaped while fork runs, so its end cannot be missed.
func (r *Reaper) Adopt(fork func() (int, error), watch func(syscall.WaitStatus)) (pid int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pid, err = fork(); err == nil {
		r.watchers[pid], r.groups[pid] = watch, pid
	}
	return pid, err
}

// reap reports whether any child is left.
func (r *Reaper) reap() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for reaped := false; ; reaped = true {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED|syscall.WCONTINUED, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			if reaped {
				r.forgetEndedGroups()
				close(r.changed)
				r.changed = make(chan struct{})
			}
			return err == nil
		}
		if watch := r.watchers[pid]; watch != nil {
			if Ended(status) {
				delete(r.watchers, pid)
				delete(r.lasting, pid)
				RemoveOpenMPFile(pid)
			}
			watch(status)
		}
	}
}

// RemoveOpenMPFile removes the shared memory that LLVM's OpenMP, and so PyTorch, leaves when it is killed.
func RemoveOpenMPFile(pid int) {
	_ = os.Remove(fmt.Sprintf("/dev/shm/__KMP_REGISTERED_LIB_%d_%d", pid, os.Getuid()))
}

// forgetEndedGroups keeps a recycled number from being taken for one of our groups. A leader holds
// the number until it is reaped. After that the group can end unseen, if its last member is not our
// child, and the number can pass to a stranger. The groups that we start never leave our session.
func (r *Reaper) forgetEndedGroups() {
	all := sync.OnceValue(processes)
	session, _ := unix.Getsid(0)
	for group, started := range r.groups {
		stranger := func(p process) bool { return p.group == group && p.session != session }
		if r.watchers[group] == nil && (syscall.Kill(-group, 0) != nil || group == started && slices.ContainsFunc(all(), stranger)) {
			delete(r.groups, group)
		}
	}
}

// Ended reports whether a status is a process's last.
func Ended(status syscall.WaitStatus) bool { return status.Exited() || status.Signaled() }

// Signal sends a signal to a process from [Reaper.Start], unless it has ended.
func (r *Reaper) Signal(pid int, sig syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watchers[pid] != nil {
		_ = syscall.Kill(pid, sig)
	}
}

// SignalGroup sends a signal to the group that a process from [Reaper.Start] leads or led,
// and to those of its descendants that [Reaper.Terminate] has told.
func (r *Reaper) SignalGroup(pid int, sig syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetEndedGroups()
	for group, started := range r.groups {
		if started == pid {
			_ = syscall.Kill(-group, sig)
		}
	}
}

// recheck covers a process whose end sends us no SIGCHLD, because it is not our child.
const recheck = 100 * time.Millisecond

// await returns once done is true, or ctx ends.
func (r *Reaper) await(ctx context.Context, done func() bool) {
	for ctx.Err() == nil {
		r.mu.Lock()
		changed := r.changed
		r.mu.Unlock()
		if done() {
			return
		}
		select {
		case <-changed:
		case <-time.After(recheck):
		case <-ctx.Done():
		}
	}
}

// AwaitGroups waits until every group that was started is empty. So a program
// behind a wrapper script keeps its grace time when the script dies at once.
func (r *Reaper) AwaitGroups(ctx context.Context) {
	r.await(ctx, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.forgetEndedGroups()
		return len(r.groups) == 0
	})
}

// KillAll kills every descendant, and returns when they are gone or ctx ends.
func (r *Reaper) KillAll(ctx context.Context) {
	r.mu.Lock()
	clear(r.lasting)
	r.mu.Unlock()
	r.Sweep(ctx)
}

// Sweep is KillAll for all but the lasting processes.
func (r *Reaper) Sweep(ctx context.Context) {
	r.await(ctx, func() bool {
		if !r.reap() {
			return true
		}
		// Nobody is reaped while the lock is held, so no child's number is recycled.
		r.mu.Lock()
		defer r.mu.Unlock()
		r.forgetEndedGroups()
		for group := range r.groups {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
		swept := len(r.lasting) > 0 && len(r.watchers) == len(r.lasting)
		for _, p := range processes() {
			if p.parent == os.Getpid() && !r.lasting[p.pid] {
				_, swept = syscall.Kill(p.pid, syscall.SIGKILL), false
			}
		}
		return swept
	})
}
