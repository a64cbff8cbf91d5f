package launcher

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/bootstrap"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/folder"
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

	leader   *rendezvous.Leader // if the user starts each node
	agents   *bootstrap.Agents
	live     map[string]*bootstrap.Agent // by host
	starting sync.WaitGroup

	files     *folder.Service
	slowFiles sync.Once
}

// lead runs a job as its launcher.
func (s *session) lead(ctx context.Context, job Job, leader *rendezvous.Leader) error {
	l := &loop{session: s, leader: leader, queued: make(chan struct{}, 1), live: map[string]*bootstrap.Agent{}}
	var previous *control.Boot
	if leader != nil {
		previous = leader.Previous(job.commandDigest())
	}
	err := s.interruptible(ctx, func(context.Context) (err error) {
		l.config, err = s.configure(&job, previous)
		return err
	})
	if err == nil {
		err = s.console.OpenLogs(l.config.machine.Job, s.log)
	}
	if err != nil {
		leader.Finish(outcomeOf(err))
		return err
	}
	c := l.config.agents
	s.console.Tag = job.Tag
	if leader != nil {
		c.Addr, c.Open = job.Rendezvous.addr, leader.Open
	}
	l.agents, l.files = bootstrap.New(c, l.receive, l.fromGossip), folder.NewService(c.Program.Dir)
	l.files.Contested, l.files.Successor = c.Rejoin, previous != nil
	defer l.close()
	err = l.run(ctx)
	if l.end.Leaving {
		leader.Finish(control.Leaving{})
	} else {
		leader.Finish(outcomeOf(err))
	}
	return err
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
	if sync := l.config.agents.Sync; sync != nil {
		sync.Close()
	}
	l.about = l.machine.Status(l.about)
}

func (l *loop) run(ctx context.Context) error {
	var cancel context.CancelFunc
	l.ctx, cancel = context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	ticker := time.NewTicker(l.config.machine.Tick())
	defer ticker.Stop()
	var actions []supervisor.Action
	l.machine, actions = supervisor.New(l.config.machine)
	l.loop.Store(l)
	var fromNodes <-chan any
	if l.leader != nil {
		fromNodes = l.leader.Events
	}
	l.perform(actions)
	for cancelled := ctx.Done(); l.end == nil; {
		select {
		case <-l.queued:
			l.drain()
		case <-ticker.C:
			l.drain() // what has been heard counts before silence does
			l.step(supervisor.Tick{})
		case sig := <-l.signals:
			l.signalled(signalOf(sig))
		case e := <-fromNodes:
			l.fromNode(e)
		case err := <-l.console.Failed:
			l.outputFailed(err)
		case <-cancelled:
			cancelled = nil
			l.step(supervisor.Interrupted{Outcome: control.Outcome{Code: 1, Report: context.Cause(ctx).Error()}})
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
