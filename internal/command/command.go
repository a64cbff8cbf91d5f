// Package command is what passes between the command line and the trainer. Both lie above
// it, and its types stay out of the trainer's API this way. It imports nothing of the module.
package command

import (
	"context"
	"io"
)

// Permit is a value that no other module can make. Asking for one closes a function to them.
type Permit struct{ _ struct{} }

// Trainer is the commands that package worker carries out.
type Trainer struct {
	// Prepare reads and checks the config of a train or infer request. It runs once,
	// in the launcher's process, so that a mistake is reported before anything starts.
	Prepare func(Request) (*Job, error)
	// Serve is the whole life of one instance of such a job: it joins, then trains or infers.
	// It handles SIGINT, SIGTERM and SIGUSR1 itself. Its error is for instance.Report.
	Serve func(context.Context) error
	// Compile compiles the training graph of a request's config, with no device, and
	// describes it on w. With Out, it saves the executable.
	Compile func(r Request, w io.Writer) error
	// Inspect describes on w, for people to read, the run, checkpoint, executable or
	// safetensors file at path. It verifies every checksum that it meets.
	Inspect func(w io.Writer, path string) error
	// Compare reports whether two runs, two tensor dumps or two safetensors files hold the
	// same bits. If not, it names on w the first step and tensor that differ.
	Compare func(w io.Writer, a, b string) (equal bool, err error)
}

// Request is a command line of polaunch train, infer or compile. A zero field
// is a flag that was not given.
type Request struct {
	Command string // "train", "infer" or "compile"

	Config string   // --config
	Sets   []string // --set, each KEY=VALUE
	Out    string   // --out
	Resume bool     // --resume
	From   string   // --from
	Data   string   // --data

	Trace       string // --trace
	MetricsAddr string // --metrics-addr

	Instances       int    // --num-instances, or the hosts' slots
	InstancesSource string // which of those, for messages
	Replicas        int    // --num-replicas
	IPUsPerReplica  int    // --ipus-per-replica
	CacheDir        string // --executable-cache-path
	Offline         bool   // --offline-mode
}

// Job is what a launcher needs to know to start a Request.
type Job struct {
	Replicas       int
	IPUsPerReplica int
	// Payload must reach every instance, where Serve reads it.
	Payload []byte
}
