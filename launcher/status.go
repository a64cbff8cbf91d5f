package launcher

import "github.com/polaunch/polaunch/launcher/internal/status"

type (
	// JobStatus describes a running job: its ID, Command, Dir, the launcher's PID, when
	// it Started, its Restarts, the step of its newest Snapshot, and its Instances.
	JobStatus = status.Job
	// InstanceStatus describes one instance: its Job, Instance, Host, PID, State, Step
	// and SamplesPerSecond, and while it waits, the Operation and whom it WaitsFor.
	// Its JSON is a line of polaunch status --json.
	InstanceStatus = status.Instance
)

// Status returns the user's jobs whose launcher runs on this machine, oldest first.
func Status() ([]JobStatus, error) { return status.List() }
