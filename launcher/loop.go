package launcher

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/bootstrap"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/rendezvous"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

// loop drives a job's state machine. It owns the links, processes and timers, and decides nothing.
// Output and file requests pass it by, so a paused pager or a slow disk keeps no attempt from stopping.
type loop struct {
	*session
	config
	ctx     context.Context // ends with the job
	machine *supervisor.Machine
	end     *supervisor.End

	mu     sync.Mutex
	queue  []func() supervisor.Event
	queued chan struct{}

	agents   *bootstrap.Agents
	live     map[string]*bootstrap.Agent // by host
	starting sync.WaitGroup

	files     *folder.Service
	slowFiles sync.Once
	status    *jobs.Publisher
	about     jobs.Job
}

// lead runs a job as its launcher. Nodes are those that have met, if the user starts each.
func (s *session) lead(ctx context.Context, job Job, nodes rendezvous.Nodes) error {
	l := &loop{session: s, queued: make(chan struct{}, 1), live: map[string]*bootstrap.Agent{}}
	err := s.interruptible(ctx, func(context.Context) (err error) {
		l.config, err = s.configure(&job)
		return err
	})
	if err == nil {
		err = s.console.OpenLogs(l.config.machine.Job, s.log)
	}
	if err != nil {
		nodes.Dismiss(outcomeOf(err))
		return err
	}
	if nodes != nil {
		l.config.agents.Addr = job.Rendezvous.addr
		l.config.agents.Open = func(_ context.Context, host hosts.Host) (*remote.Conn, error) {
			return nodes[slices.IndexFunc(job.Rendezvous.met, func(h hosts.Host) bool { return h.Name == host.Name })].Open()
		}
	}
	s.console.Tag = job.Tag
	l.open()
	defer l.close()
	err = l.run(ctx)
	nodes.Dismiss(outcomeOf(err))
	return err
}

func (l *loop) open() {
	c := l.config.agents
	l.agents, l.files = bootstrap.New(c, l.receive, l.overhear), folder.NewService(c.Program.Dir)
	l.about = jobs.Job{ID: c.Job, Command: c.Program.Commands[0].Args, Dir: c.Program.Dir, PID: os.Getpid(), Started: time.Now()}
	if c.Program.Builtin || len(c.Program.Commands) > 1 {
		// A URL among the arguments may hold a password.
		args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool { return strings.Contains(arg, "://") })
		l.about.Command = append([]string{"polaunch"}, args...)
	}
	var err error
	if l.status, err = jobs.NewPublisher(c.Job); err != nil {
		l.log.Debug().Msgf("polaunch status will not show this job: %v", err)
	} else if err := l.status.Serve(l.answer); err != nil {
		l.log.Debug().Msgf("polaunch stacks will not reach this job: %v", err)
	}
}

func (l *loop) close() {
	l.starting.Wait()
	l.agents.Close()
	if l.interrupted { // and so no longer waiting for a file system that has stalled
		closed := make(chan struct{})
		go func() { l.files.Close(); close(closed) }()
		select {
		case <-closed:
		case <-time.After(lastWait):
		}
	} else {
		l.files.Close()
	}
	l.status.Close()
}

func (l *loop) run(ctx context.Context) error {
	var cancel context.CancelFunc
	l.ctx, cancel = context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	ticker := time.NewTicker(l.config.machine.Tick())
	defer ticker.Stop()
	var actions []supervisor.Action
	l.machine, actions = supervisor.New(l.config.machine)
	l.perform(actions)
	for cancelled := ctx.Done(); l.end == nil; {
		select {
		case <-l.queued:
			l.drain()
		case <-ticker.C:
			l.drain() // what has been heard counts before silence does
			l.step(supervisor.Tick{})
		case sig := <-l.signals:
			l.signalled(sig.(syscall.Signal))
		case err := <-l.console.Failed:
			l.outputFailed(err)
		case <-cancelled:
			cancelled = nil
			l.interrupt(supervisor.Interrupted{Outcome: control.Outcome{Code: 1, Report: context.Cause(ctx).Error()}})
		}
	}
	return cmp.Or(l.end.Err, errorOf(l.end.Outcome))
}

func (l *loop) step(event supervisor.Event) { l.perform(l.machine.Step(event, time.Now())) }

// post queues an event. It never blocks, because gossip posts under its own lock.
func (l *loop) post(event supervisor.Event) { l.postFunc(func() supervisor.Event { return event }) }

// postFunc is post for an event that needs the loop's own state. It may turn out to be nil.
func (l *loop) postFunc(event func() supervisor.Event) {
	l.mu.Lock()
	l.queue = append(l.queue, event)
	l.mu.Unlock()
	select {
	case l.queued <- struct{}{}:
	default:
	}
}

func (l *loop) drain() {
	l.mu.Lock()
	queue := l.queue
	l.queue = nil
	l.mu.Unlock()
	for _, event := range queue {
		l.step(event())
	}
}
