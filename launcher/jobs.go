package launcher

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

type (
	// JobStatus describes a running job.
	JobStatus = jobs.Job
	// InstanceStatus describes one instance of a running job.
	InstanceStatus = jobs.Instance
	// Record is what is kept of a job that runs or has ended.
	Record = jobs.Record
	// Chunk is a piece of a job's recorded output.
	Chunk = jobs.Chunk
)

// Status describes the user's jobs whose launcher runs on this machine, oldest first.
func Status() ([]JobStatus, error) { return jobs.List() }

// Records returns the user's recorded jobs, oldest first.
func Records() ([]Record, error) { return jobs.Records() }

// Find returns the record of the job with this name, or with an id that starts so.
func Find(name string) (Record, error) { return jobs.Find(name) }

const (
	requestStacks = "stacks"
	requestStop   = "stop"
	requestAdd    = "add"
	requestRemove = "remove"

	// moveTimeout allows for a host that is slow to start, and for a long grace time.
	requestTimeout, moveTimeout = 30 * time.Second, 30 * time.Minute
)

// Stop ends a whole job as SIGTERM does, and returns when nothing of it is left.
func Stop(job Record) error {
	err := ask(job, jobs.Request{Command: requestStop}, requestTimeout)
	if err == nil || errors.Is(err, io.EOF) {
		job.Wait()
		return nil
	}
	if now, _ := Find(job.ID); !now.Running {
		return nil
	}
	return err
}

// AddHost moves some of a running job's instances to a host, given as in a host list. It returns when they have started.
func AddHost(job Record, host string) error {
	return ask(job, jobs.Request{Command: requestAdd, Host: host}, moveTimeout)
}

// RemoveHost moves a host's instances to the job's others. It returns when they have started.
func RemoveHost(job Record, host string) error {
	return ask(job, jobs.Request{Command: requestRemove, Host: host}, moveTimeout)
}

func ask(job Record, request jobs.Request, timeout time.Duration) error {
	if !job.Running {
		return fault.Inputf("job %s has ended", job.ID)
	}
	if here, _ := os.Hostname(); here != job.Machine {
		return fault.Inputf("job %s has its launcher on %s; give this command there", job.ID, job.Machine)
	}
	if request.Command == requestStop && job.PID > 0 { // as a shell's kill does for a job under Ctrl-Z
		_ = syscall.Kill(job.PID, syscall.SIGCONT)
	}
	_, err := jobs.Ask(job.Socket, request, timeout)
	return err
}

// stopRequest stands among the signals for polaunch stop.
type stopRequest struct{}

func (stopRequest) Signal()        {}
func (stopRequest) String() string { return requestStop }

// answer serves the commands that reach a running job from another terminal.
func (s *session) answer(request jobs.Request) (string, error) {
	l := s.loop.Load()
	switch {
	case request.Command == requestStop:
		s.signals <- stopRequest{}
		return "", nil
	case l == nil:
		return "", fault.Inputf("this polaunch has not started the job, or is not its node 0")
	case request.Command == requestStacks:
		return l.stacks(), nil
	case l.leader != nil:
		return "", fault.Inputf("the job's nodes are started by you, so start or stop polaunch on the node instead")
	}
	list, err := hosts.Parse(request.Host)
	if err != nil || len(list) != 1 {
		return "", fault.Mark(fault.Input, cmp.Or(err, errors.New("name one host at a time")))
	}
	markSelf(list)
	done := make(chan error, 1)
	if request.Command == requestAdd {
		l.post(supervisor.HostOffered{Host: list[0], Call: done})
	} else {
		l.post(supervisor.HostWithdrawn{Host: list[0].Name, Call: done})
	}
	return "", <-done
}

// A counted repeat of these classes would take milliseconds to compile, in every process.
var jobName = lazyregexp.New(`^[\pL\pN][\pL\pN._-]*$`)

// describe leaves out of a command whatever may be a secret.
func (j *Job) describe() []string {
	command := slices.Clone(j.Command)
	if j.Builtin || j.Programs != nil {
		command = append([]string{"polaunch"}, os.Args[1:]...)
	}
	hidden := slices.Concat(append(slices.Collect(maps.Values(j.InstanceEnv)), j.Env)...)
	for _, p := range j.Programs {
		hidden = append(hidden, p.Env...)
	}
	for i, word := range command {
		gives := func(entry string) bool { return strings.Contains(word, entry) || strings.HasSuffix(entry, "="+word) }
		if (j.Builtin || j.Programs != nil) && i > 0 && slices.ContainsFunc(hidden, gives) {
			command[i] = jobs.Hidden
		}
	}
	return jobs.Redact(command)
}
