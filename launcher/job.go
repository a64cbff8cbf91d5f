package launcher

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

// Job describes what to run and where. Only Command is required.
type Job struct {
	// Command is the program and its arguments. It must lie at the same path on each host.
	Command []string
	// Programs, in place of Command, gives consecutive instances different commands.
	Programs []Program
	// Builtin says that Command holds only arguments, for this very binary, of which each
	// host has a copy. Such a program reports its errors, and uses no device that slots count.
	Builtin bool
	// Dir is the working directory on every host; by default, the launcher's.
	Dir string
	// Sync is a folder of which each host gets a copy to run in.
	Sync string
	// Env holds NAME=VALUE settings, which beat those that instances inherit.
	// InstanceEnv holds further ones by an instance's index.
	Env         []string
	InstanceEnv map[int][]string
	// Payload reaches every instance that joins through package instance.
	Payload []byte
	// AllowDifferentFiles lets the program and its scripts differ between hosts.
	AllowDifferentFiles bool
	// Prepare, if set, completes the job once its hosts are known and before anything starts.
	// Of nodes that meet, only the leader calls it.
	Prepare func(*Job) error

	// Hosts is a list such as "a:2,user@b:2", HostFile the path of a file that holds one, and
	// RankTable the path of an Ascend rank table. At most one is set. By default the hosts are
	// those of the Slurm allocation, or else this machine.
	Hosts, HostFile, RankTable string
	// SpareHosts is a list of hosts that take over from lost ones.
	SpareHosts string
	// Nodes is the number of hosts. With no list of them, 1 means this machine, even under
	// Slurm, and more means that the user starts the job on each, to meet by Rendezvous.
	Nodes      int
	Rendezvous Rendezvous
	// MinNodes, if set, lets such a job run on that many or more, up to Nodes.
	MinNodes int
	// Instances and Replicas are totals for the job. By default there is an
	// instance for each slot of the hosts, and a replica for each instance.
	Instances, Replicas int
	// InstancesPerHost, if set, takes the place of the hosts' slots.
	InstancesPerHost int
	// SlotsPerHost, if set, gives every host so many slots, which Instances need not fill.
	SlotsPerHost int
	// RoundRobin deals the instances out to the hosts in turn. Oversubscribe lets them pass the slots.
	RoundRobin, Oversubscribe bool
	// IPUsPerReplica is how many IPUs one replica spans. LinkDomains divides the instances in the topology.
	IPUsPerReplica, LinkDomains int
	// NUMA binds each instance to its share of its host's CPUs and memory.
	NUMA bool
	// BindTo, if set, binds it instead to one "core" or to one "numa" node.
	BindTo string
	// ReportBindings has each instance's CPUs printed.
	ReportBindings bool
	// NoMPI keeps the instances from forming an MPI world.
	NoMPI bool

	// SSHCommand is the program that reaches a host, with any arguments; by default, ssh.
	SSHCommand []string
	// Subnet is the network to use, as a CIDR or an interface's name.
	Subnet string
	// Encrypt turns TLS on or off. By default it is on for whatever leaves a machine.
	Encrypt *bool
	// Transport is auto, nats or tcp, and Algorithm names the collectives' algorithm.
	Transport, Algorithm string
	// NATSURL names an existing cluster that carries the collectives' data.
	NATSURL string
	// These are files for that cluster, on the launcher's machine: credentials, the
	// certificates to trust, and a client's certificate with its key.
	NATSCredentials, NATSCA, NATSCert, NATSKey string
	// MasterAddr and MasterPort are where PyTorch's store is. By default they are the
	// address of instance 0's host, and a port that is free in each attempt.
	MasterAddr string
	MasterPort int

	// TorchBackend, if "polaunch", gives that backend to a script that asks for Gloo.
	// Preload lists Python modules that each host imports once, to fork its instances from
	// that process. Both need the Python package on every host.
	TorchBackend string
	Preload      []string

	// Kernels forces a kernel set. By default the hosts use the best that all have.
	Kernels string
	// Offline tells instances to attach no device.
	Offline bool
	// CachePath is the folder of the executable cache.
	CachePath string

	// MaxRestarts is how many attempts may follow a failed one without any progress.
	MaxRestarts int
	// Grace is the time from SIGTERM to SIGKILL: 10 seconds by default. Under a millisecond is none.
	Grace time.Duration
	// HangTimeout is how long a host or a joined instance may stay silent: 15 seconds by
	// default. When set, it also bounds how long any other program may stay stopped by a signal.
	HangTimeout time.Duration
	// CollectiveTimeout is how long a collective may wait for a rank: 30 minutes by default.
	CollectiveTimeout time.Duration

	// Stdin goes to the instance StdinInstance. Nil gives that end of file, like the others.
	Stdin         *os.File
	StdinInstance int
	// Stdout and Stderr take the instances' output, and Stderr the launcher's own
	// messages too. They may be one writer. Nil discards.
	Stdout, Stderr io.Writer
	// Tag starts each of the instances' lines with its host and instance.
	Tag bool
	// Show reports whether one stream of an instance, 1 or 2, reaches Stdout or Stderr.
	// It is given the instance's index in the job and on its host. Nil shows all.
	Show func(instance, local, stream int) bool
	// LogDir, if set, gets a file for each instance and attempt, and the report of a failure.
	LogDir string
	// Verbosity adds to the launcher's own messages, at 1 and at 2.
	Verbosity int

	// Record keeps the job's output and outcome for [Find]. A Name, by which it can be found too, implies that.
	Record bool
	Name   string
	// Started, if set, is called once with the job's id, when its instances are running or when it waits for other nodes.
	Started func(id string)

	hostText []byte // of HostFile or RankTable, which may be a pipe that can be read only once
}

// Program is one of a job's several.
type Program struct {
	Command   []string
	Instances int
	// Env holds settings for these instances alone.
	Env []string
}

// Rendezvous is how the nodes of a job meet when the user starts it on each.
type Rendezvous struct {
	// Endpoint is the host:port at which this node finds the leader.
	Endpoint string
	// Rank is this node's number. Nodes with none are numbered as they arrive.
	Rank *int
	// Lead says whether this node leads. By default that is the node of Rank 0, or
	// else the one that owns Endpoint.
	Lead *bool
	// Dynamic makes Rank say nothing of who leads, and count only if no two nodes have the same.
	Dynamic bool
	// ID names the job, and Token is its secret. Every node must give the same.
	ID, Token string
	// LocalAddr, if set, is the address at which the other nodes reach this one.
	LocalAddr string
	// Timeout bounds the wait for the other nodes: 10 minutes by default.
	Timeout time.Duration
	// LastCall is how long a job with MinNodes waits for more, at its start: 30 seconds by default.
	LastCall time.Duration

	addr  netip.Addr   // of LocalAddr
	nodes []hosts.Host // once all have come, each with the instances that it asked for
}

// Error is the failure of a job that was started, or its interruption.
type Error struct {
	// Code is what the launcher's process should exit with.
	Code int
	// Report gives the first cause. It may have several lines, or be empty.
	Report string
}

func (e *Error) Error() string { return e.Report }

func errorOf(outcome control.Outcome) error {
	if outcome.Code == 0 {
		return nil
	}
	return (*Error)(&outcome)
}

func outcomeOf(err error) control.Outcome {
	if ended, ok := errors.AsType[*Error](err); ok {
		return control.Outcome(*ended)
	}
	if err == nil {
		return control.Outcome{}
	}
	return control.Outcome{Code: fault.KindOf(err).ExitCode(), Report: err.Error()}
}
