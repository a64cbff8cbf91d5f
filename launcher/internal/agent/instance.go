package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch/plan"
	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/environ"
	"github.com/polaunch/polaunch/launcher/internal/memory"
	"github.com/polaunch/polaunch/launcher/internal/numa"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const (
	// doorFD lies above the descriptors that shell scripts take for themselves.
	doorFD = 100
	// lastWords bounds the wait for a failed instance's standard error, which a
	// child of its own may hold open.
	lastWords = 200 * time.Millisecond
)

// instance is one process of the user's program.
type instance struct {
	plan.Instance
	attempt *attempt
	binding *numa.Binding

	pid       int
	door      *wire.Door
	gaugeFile *os.File
	gauge     *memory.Gauge
	stdin     *os.File // of instance 0
	streams   []*stream

	suspended, asked, ended atomic.Bool

	// Under the attempt's lock:
	link      *wire.Peer // while it is joined
	joinedPID int        // which is not pid behind a wrapper
	probing   bool
	silent    time.Duration
	ranks     []control.Rank
	killers   []*time.Timer
}

// start is called with the attempt's lock held.
func (in *instance) start() (err error) {
	t, a := in.attempt, in.attempt.agent
	files := make([]*os.File, doorFD+1)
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
	command := proc.Command{Path: a.path, Args: a.program.Command, Env: in.environment(), Files: files, Tied: true}
	start := func() (err error) {
		in.pid, err = a.reaper.Start(command, in.changed)
		return err
	}
	t.reports.Add(1)
	if in.binding != nil {
		err = in.binding.Do(start)
	} else {
		err = start()
	}
	if err != nil {
		t.reports.Done()
		return err
	}
	in.tell(control.Started{PID: in.pid})
	go in.admit()
	return nil
}

// open makes the instance's connections, and puts their far ends in files.
func (in *instance) open(files []*os.File) (err error) {
	t, a := in.attempt, in.attempt.agent
	if in.door, err = wire.NewDoor(); err != nil {
		return err
	}
	files[doorFD] = in.door.Outside
	if in.gaugeFile, err = memfile.New("gauge"); err != nil {
		return err
	}
	if in.gauge, err = memory.MapGauge(in.gaugeFile); err != nil {
		return err
	}
	if in.Index == 0 && !a.program.Builtin {
		files[0], in.stdin, err = os.Pipe()
	} else {
		files[0], err = os.Open(os.DevNull)
	}
	if err != nil {
		return err
	}
	for fd := 1; fd <= 2; fd++ {
		s, far, err := t.output.open(in.Index, fd, a.job.Terminal[fd-1] && !a.program.Builtin)
		if err != nil {
			return err
		}
		in.streams, files[fd] = append(in.streams, s), far
	}
	in.resize(t.Window)
	return nil
}

func (in *instance) environment() []string {
	t, a := in.attempt, in.attempt.agent
	door := control.DoorVariable + "=" + in.door.Address(doorFD)
	return environ.Build(a.env, environ.Params{
		Plan: t.Plan, Instance: in.Index, JobID: a.job.Job, Attempt: t.Attempt, MaxRestarts: a.job.MaxRestarts,
		MasterAddr: t.MasterAddr, MasterPort: t.MasterPort, ErrorFile: in.errorFile(),
		Interface: address.InterfaceOf(a.network, a.addr), Cores: a.topology.Usable(),
		Extra: slices.Concat(a.program.Extra, a.program.InstanceExtra[in.Index], []string{door}),
	})
}

// errorFile is where PyTorch's @record leaves the exception that ended the program.
func (in *instance) errorFile() string {
	if in.attempt.agent.scratch == "" {
		return os.DevNull
	}
	return filepath.Join(in.attempt.agent.scratch, fmt.Sprintf("polaunch-error-%d-%d.json", in.attempt.Attempt, in.Index))
}

func (in *instance) recordedError() string {
	var record struct{ Message struct{ Message string } }
	if text, err := os.ReadFile(in.errorFile()); err == nil {
		_ = json.Unmarshal(text, &record)
	}
	return record.Message.Message
}

func (in *instance) from(body any) control.From {
	return control.From{Attempt: in.attempt.Attempt, Instance: in.Index, Body: body}
}

func (in *instance) tell(body any) { in.attempt.launcher.Notify(in.from(body)) }

func (in *instance) failedToStart(err error) {
	failure := control.Failure{Message: fmt.Sprintf("cannot start %s: %v", in.attempt.agent.path, err)}
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		failure.Kind = fault.Input
		failure.Message += "; a script needs a #! line"
	case errors.Is(err, syscall.ENOENT):
		failure.Kind = fault.Input
		failure.Message += "; check the interpreter in its #! line, and that its lines do not end in CRLF"
	}
	in.tell(failure)
	in.tell(control.Exited{Code: failure.Kind.ExitCode()})
}

// changed runs under the reaper's lock.
func (in *instance) changed(status syscall.WaitStatus) {
	in.suspended.Store(status.Stopped())
	if !proc.Ended(status) {
		return
	}
	defer in.ended.Store(true) // after which the gauge may be unmapped
	exit := control.Exited{Code: status.ExitStatus(), Asked: in.asked.Load(), Step: in.gauge.Step.Load()}
	if status.Signaled() {
		exit.Signal, exit.Code = status.Signal(), 128+int(status.Signal())
	}
	go func(at time.Time) {
		defer in.attempt.reports.Done()
		if exit.Code != 0 && exit.Signal == 0 {
			select {
			case <-in.streams[1].delivered:
			case <-time.After(lastWords):
			}
			exit.Recorded = in.recordedError()
		}
		exit.Age = time.Since(at)
		in.tell(exit)
	}(time.Now())
}

// stop is called with the attempt's lock held.
func (in *instance) stop(stop control.Stop) {
	reaper, grace := in.attempt.agent.reaper, stop.Grace
	if stop.Abort && (in.joinedPID != 0 || in.attempt.agent.program.Builtin) {
		grace = stop.JoinedGrace
	}
	if in.suspended.Load() && stop.Abort && !in.attempt.agent.paused.Load() {
		grace = 0
	}
	first := !in.asked.Swap(true)
	if grace == 0 {
		reaper.SignalGroup(in.pid, syscall.SIGKILL)
		return
	}
	if stop.Abort && in.link != nil {
		in.link.Notify(control.Abort{})
	}
	if first {
		reaper.SignalGroup(in.pid, syscall.SIGTERM)
		reaper.SignalGroup(in.pid, syscall.SIGCONT)
	}
	in.killers = append(in.killers, time.AfterFunc(grace, func() { reaper.SignalGroup(in.pid, syscall.SIGKILL) }))
}

func (in *instance) resize(size control.Resize) {
	in.gauge.Columns.Store(int64(size.Columns))
	for _, s := range in.streams {
		s.resize(size)
	}
}

// release frees what the instance had, once its process is gone.
func (in *instance) release() {
	for _, killer := range in.killers {
		killer.Stop()
	}
	if in.door != nil {
		in.door.Close()
	}
	if in.gauge != nil && (in.pid == 0 || in.ended.Load()) {
		in.gauge.Unmap()
	}
	_ = in.gaugeFile.Close()
	_ = in.stdin.Close()
}
