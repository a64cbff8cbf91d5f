package launcher

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/proc"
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

// Stacks describes where the instances of a job that [Status] lists are, by their Go
// or Python stacks. Equal ones are shown once. The job goes on undisturbed.
func Stacks(id string) (string, error) {
	socket, err := jobs.SocketOf(id)
	if err != nil {
		return "", err
	}
	text, err := jobs.Ask(socket, jobs.Request{Command: requestStacks}, requestTimeout)
	if text == "" && err == nil {
		return "", errors.New("the job has no instances at the moment")
	}
	return text, err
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
	if request.Command == requestStop { // as a shell's kill does for a job under Ctrl-Z
		if process := proc.Find(job.PID); jobs.StillRunning(job) {
			process.Signal(syscall.SIGCONT)
		}
	}
	_, err := jobs.Ask(job.Socket, request, timeout)
	return err
}
