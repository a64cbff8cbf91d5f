package collective

import (
	"cmp"
	"net"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/internal/fault"
)

// A Transport says how data moves between processes. Ranks of one process
// always share memory.
type Transport string

// The transports.
const (
	Auto Transport = "auto" // shared memory in a host; between hosts NATS, and direct TCP for long messages
	NATS Transport = "nats" // NATS between all processes
	TCP  Transport = "tcp"  // shared memory in a host, direct TCP between hosts
)

// A Member is one process of a world. Its ranks follow those of the member
// before it.
type Member struct {
	Host    string // members with one name share memory
	Ranks   int
	NATSURL string // the server, or comma-separated cluster, where it listens
	TCPAddr string // the address of its Config.Listener; Auto uses TCP only if all have one
}

// Config describes a world and one process's place in it. Every process gives
// the same Job, Secret, Members, Transport, Algorithm and Encrypt.
type Config struct {
	// Job keeps this world's traffic apart from any other's. Use a new one for
	// each attempt.
	Job string
	// Secret is needed only by members that talk over a network. With TCP it
	// authenticates them, and with NATS it makes their subjects hard to guess.
	Secret  []byte
	Members []Member
	Index   int // this process, in Members

	// SharedMemory is a file that starts empty and that all members on this
	// host have open, ideally a memfd or a file in /dev/shm. A member that is alone on its host, or
	// uses the NATS transport, needs none. It stays the caller's to close, at
	// any time after Connect.
	SharedMemory *os.File
	// Listener accepts the TCP transport's connections. The world closes it,
	// even if Connect fails.
	Listener net.Listener
	// NATSOptions hold the credentials and TLS settings that the members' NATS
	// servers ask for, if any.
	NATSOptions []nats.Option
	// Encrypt allows only TLS over the network. The TCP transport derives its
	// certificate from Secret, and NATS checks the server's as NATSOptions say.
	Encrypt bool

	Transport Transport // default Auto
	// Algorithm is a name such as "ring", or an HCCL string such as
	// "level0:fullmesh;level1:NHR". The default is automatic.
	Algorithm string
	// Kernels is avx512, avx2 or go; by default the fastest that the CPU runs.
	// Results do not depend on it.
	Kernels string
	// OpTimeout ends an operation that has made no progress for so long, not
	// counting time for which this process was stopped. Default 30 minutes.
	OpTimeout time.Duration
	// Logger receives warnings of long waits and of algorithms that do not
	// apply. The zero value discards them.
	Logger zerolog.Logger
}

// complete fills in the defaults and checks what needs no other member.
func (c *Config) complete() error {
	c.Transport = cmp.Or(c.Transport, Auto)
	switch {
	case c.Transport != Auto && c.Transport != NATS && c.Transport != TCP:
		return fault.Inputf("unknown transport %q (valid: auto, nats, tcp)", c.Transport)
	case c.OpTimeout < 0:
		return fault.Inputf("the operation timeout %v is negative", c.OpTimeout)
	case c.Index < 0 || c.Index >= len(c.Members):
		return fault.Inputf("index %d is not among the %d members", c.Index, len(c.Members))
	}
	for i, m := range c.Members {
		if m.Ranks < 1 {
			return fault.Inputf("member %d has %d ranks; it needs at least one", i, m.Ranks)
		}
	}
	return nil
}
