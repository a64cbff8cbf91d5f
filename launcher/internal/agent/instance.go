package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/environ"
	"github.com/polaunch/polaunch/launcher/internal/numa"
	"github.com/polaunch/polaunch/launcher/internal/plan"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/python"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// These lie above the descriptors that shell scripts take for themselves.
const listenerFD, stacksFD, pmiFD = 100, 101, 102

// oversubscribedSlack is the timer slack of our own instances where they outnumber the cores. The Go
// runtime's monitor thread sleeps for 20 µs at a time, and each time that it wakes it takes a core
// from another instance. The slack is about one time slice, which a ready thread waits there anyway.
const oversubscribedSlack = 3 * time.Millisecond

// instance is one process of the user's program.
type instance struct {
	plan.Instance
	attempt *attempt
	binding *numa.Binding
	server  *python.ForkServer // with --preload

	pid          int
	listener     *wire.Listener
	stacks       *python.StackReader // for a program that runs Python
	countersFile *os.File
	counters     *control.Counters
	connect      control.InstanceStreams
	tail         tail
	streams      []*stream

	suspended, asked, ended atomic.Bool
	// raising says that it had printed an uncaught exception when its attempt was aborted.
	raising atomic.Bool

	// Under the attempt's lock:
	link     *wire.Peer   // while it is joined
	joined   proc.Process // which is not pid behind a wrapper
	probing  bool
	silent   time.Duration
	ranks    []control.Rank
	stopping bool
	timers   []*time.Timer
}

// start is called with the attempt's lock held.
func (in *instance) start() (err error) {
	t, a := in.attempt, in.attempt.agent
	files := make([]*os.File, pmiFD+1)
	defer func() {
		for _, f := range files {
			_ = f.Close()
		}
		if err != nil {
			in.release()
		}
	}()
	if err := in.open(files); err != nil {
		return err
	}
	which := a.program.CommandOf(in.Index)
	command := proc.Command{Path: a.paths[which], Args: a.program.Commands[which].Args, Env: in.environment(), Files: files, Tied: true}
	if a.program.Builtin && len(t.Plan.Hosts[t.Host].Instances) > t.cores {
		command.TimerSlack = oversubscribedSlack
	}
	start := func() (err error) {
		in.pid, err = a.reaper.Start(command, in.changed)
		return err
	}
	t.reports.Add(1)
	switch {
	case in.server != nil:
		in.pid, err = in.server.Fork(command, in.changed, in.bind)
	case in.binding != nil:
		err = in.binding.Do(start)
	default:
		err = start()
	}
	if err != nil {
		t.reports.Done()
		return err
	}
	in.tell(control.Started{PID: in.pid})
	if a.program.ReportBindings && in.binding != nil {
		in.tell(control.Notice{Text: "is bound to " + plural.Numbered("CPU", in.binding.CPUs)})
	} else if a.program.ReportBindings {
		in.tell(control.Notice{Text: "is not bound"})
	}
	go in.admit()
	return nil
}

// open makes the instance's connections, and puts their far ends in files.
func (in *instance) open(files []*os.File) (err error) {
	t, a := in.attempt, in.attempt.agent
	if in.listener, err = wire.NewListener(); err != nil {
		return err
	}
	files[listenerFD] = in.listener.Child
	if a.python {
		if in.stacks, err = python.NewStackReader(); err != nil {
			return err
		}
		files[stacksFD] = in.stacks.Child
	}
	if files[pmiFD], err = in.openPMI(); err != nil {
		return err
	}
	if in.countersFile, err = memfile.New("counters"); err != nil {
		return err
	}
	if in.counters, err = control.MapCounters(in.countersFile); err != nil {
		return err
	}
	if files[0], err = in.openInput(); err != nil {
		return err
	}
	for fd := 1; fd <= 2; fd++ {
		if fd == 2 && in.connect.Merged {
			files[2] = files[1]
			break
		}
		var tail *tail
		if fd == 2 || in.connect.Merged {
			tail = &in.tail
		}
		// Under mpirun stdout is a terminal, so MPI programs do not flush it, even before MPI_Abort.
		terminal := t.streams.Terminal[fd-1] && !a.program.Builtin || fd == 1 && a.linksMPI
		s, far, err := t.output.open(in.Index, fd, terminal, tail)
		if err != nil {
			return err
		}
		in.streams, files[fd] = append(in.streams, s), far
	}
	in.resize(t.streams.Window)
	return nil
}

func (in *instance) openInput() (*os.File, error) {
	if !in.connect.Stdin || in.attempt.agent.program.Builtin {
		return os.Open(os.DevNull)
	}
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	far, err := unix.FcntlInt(read.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	in.attempt.reports.Go(func() { input{read, write}.feed(in.attempt.ctx, in.attempt.console) })
	return os.NewFile(uintptr(far), "stdin"), err
}

func (in *instance) environment() []string {
	p := in.params()
	p.Extra = append(p.Extra, control.AgentVariable+"="+wire.AddressOf(in.listener.Child, listenerFD))
	if in.stacks != nil {
		p.Extra = append(p.Extra, python.StacksVariable+"="+wire.AddressOf(in.stacks.Child, stacksFD))
	}
	return environ.Build(in.withMPI(in.attempt.agent.env, p.Extra), p)
}

func (in *instance) params() environ.Params {
	t, a := in.attempt, in.attempt.agent
	p := environ.Params{
		Plan: t.Plan, Instance: in.Index, JobID: a.job.Job, Attempt: t.Attempt, MaxRestarts: a.job.MaxRestarts,
		MasterAddr: t.MasterAddr, MasterPort: t.Store.Port, AgentStore: t.Store.Served, ErrorFile: in.errorFile(),
		GlooInterface: a.glooInterface, Cores: t.cores, TagWidth: in.connect.TagWidth,
		Extra: slices.Concat(a.program.Extra, a.program.Commands[a.program.CommandOf(in.Index)].Env, a.program.InstanceExtra[in.Index]),
	}
	if a.program.NameNetwork {
		p.NCCLInterface = address.InterfaceOf(a.host, a.addr)
	}
	return p
}

// errorFile is where PyTorch's @record leaves the exception that ended the program.
func (in *instance) errorFile() string {
	if in.attempt.agent.scratch == "" {
		return os.DevNull
	}
	return filepath.Join(in.attempt.agent.scratch, fmt.Sprintf("polaunch-error-%d-%d.json", in.attempt.Attempt, in.Index))
}

func (in *instance) from(body any) control.From {
	return control.From{Attempt: in.attempt.Attempt, Instance: in.Index, Body: body}
}

func (in *instance) tell(body any) { in.attempt.launcher.Notify(in.from(body)) }

func (in *instance) failedToStart(err error) {
	a := in.attempt.agent
	f := control.Failure{Kind: fault.KindOf(err), Message: fmt.Sprintf("cannot start %s: %v", a.paths[a.program.CommandOf(in.Index)], err)}
	switch {
	case in.server != nil:
		f.Message = err.Error()
	case errors.Is(err, syscall.ENOEXEC):
		f.Kind, f.Message = fault.Input, f.Message+"; a script needs a #! line"
	case errors.Is(err, syscall.ENOENT):
		f.Kind, f.Message = fault.Input, f.Message+"; check the interpreter in its #! line, and that its lines do not end in CRLF"
	case errors.Is(err, syscall.EMFILE):
		f.Message += "; raise ulimit -n"
	}
	in.tell(f)
	in.tell(control.Exited{Code: f.Kind.ExitCode()})
}

func (in *instance) resize(size control.Resize) {
	if size.Columns > in.connect.TagWidth {
		size.Columns -= in.connect.TagWidth
	}
	in.counters.Columns.Store(int64(size.Columns))
	for _, s := range in.streams {
		s.resize(size)
	}
}

// release frees what the instance had, once its process is gone.
func (in *instance) release() {
	for _, timer := range in.timers {
		timer.Stop()
	}
	if in.listener != nil {
		in.listener.Close()
	}
	if in.stacks != nil {
		in.stacks.Close()
	}
	if in.counters != nil && (in.pid == 0 || in.ended.Load()) {
		in.counters.Unmap()
	}
	_ = in.countersFile.Close()
	if in.joined.PID() != 0 && in.ended.Load() { // behind a wrapper, the reaper has not watched it
		proc.RemoveOpenMPFile(in.joined.PID())
	}
}
