package launch

import (
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
)

// DefaultGrace is the time from SIGTERM to SIGKILL, unless the user names another.
const DefaultGrace = 10 * time.Second

// Spec describes what to run and where. The zero value of each field but
// Command is a sound default.
type Spec struct {
	// Command is the program and its arguments.
	Command []string
	// Builtin says that Command holds only arguments, for this very binary. Each
	// agent runs its own copy. The output of such a job is never tagged.
	Builtin bool
	// Payload reaches every instance that joins.
	Payload []byte
	// Dir is the working directory on every host; by default, the launcher's.
	Dir string
	// Doctor runs no command, but examines the hosts and reports to Stdout.
	Doctor bool
	// Settle, if set, completes the spec once the hosts are known and before
	// anything starts. Nodes that meet know their sizes only then, and node 0 alone calls it.
	Settle func(*Spec) error

	Layout
	Network
	Output

	// Kernels forces a kernel set. By default the hosts use the best that all have.
	Kernels string
	// Offline tells instances to attach no device.
	Offline bool
	// CachePath is the folder of the executable cache.
	CachePath string

	// MaxRestarts is how many attempts may follow a failed one without any progress.
	MaxRestarts int
	// Grace is the time from SIGTERM to SIGKILL. Zero kills at once.
	Grace time.Duration
	// HangTimeout is how long a host or a joined instance may stay silent: 15
	// seconds by default. When set, it also bounds how long any other program may
	// stay stopped by a signal.
	HangTimeout time.Duration
	// CollectiveTimeout is how long a collective may wait for a rank.
	CollectiveTimeout time.Duration

	// Log takes the launcher's own messages. The zero value discards them.
	Log zerolog.Logger
}

// Network says how hosts are reached and how instances talk.
type Network struct {
	// SSHCommand is the program that reaches a host, with any arguments; by default, ssh.
	SSHCommand []string
	// Subnet is the network to use, as a CIDR or an interface's name.
	Subnet string
	// Transport is auto, nats or tcp.
	Transport string
	// Algorithm names the collectives' algorithm.
	Algorithm string
	// NATSURL names an existing cluster that carries the collectives' data.
	NATSURL string
	// NATSCredentials is the path of a credentials file for NATSURL, on the launcher's machine.
	NATSCredentials string
	// Encrypt adds TLS to everything between hosts.
	Encrypt bool
	// MasterAddr and MasterPort are where instance 0 serves PyTorch's store. By
	// default they are its host's address and a port that is free in each attempt.
	MasterAddr string
	MasterPort int
}

// Output says where the instances' standard streams lead.
type Output struct {
	// Stdin goes to instance 0. Nil gives it end of file, like the others.
	Stdin *os.File
	// Stdout and Stderr take the instances' output. Nil discards it.
	Stdout, Stderr io.Writer
	// Tag starts each line with its host and instance.
	Tag bool
	// LogDir, if set, gets one file for each instance and attempt.
	LogDir string
	// Show reports whether one stream of an instance, 1 or 2, reaches Stdout or
	// Stderr. It is given the instance's index in the job and on its host. Nil shows all.
	Show func(instance, local, stream int) bool
}
