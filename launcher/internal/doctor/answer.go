package doctor

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// dialTimeout is how long a port may stay silent before it counts as blocked.
// TCP has tried four times by then.
const dialTimeout = 8 * time.Second

// Question is a call to an agent. It asks for the host's clock, and for whatever else is set.
type Question struct {
	Dir  string   // for the host's facts, with this as the working directory
	Dial []string // to connect to each of these addresses
}

// Answer is the reply to a [Question].
type Answer struct {
	Clock time.Time
	Facts facts
	Dials []dial
}

func init() {
	gob.Register(Question{})
	gob.Register(Answer{})
}

// dial is the outcome of one connection.
type dial struct {
	Address string
	Failure string // empty on success
}

func (d dial) describe(host string) string {
	return fmt.Sprintf("cannot connect to %s at %s: %s", host, d.Address, d.Failure)
}

// Answer replies, on a host, to a question from the launcher.
func (q Question) Answer(ctx context.Context) Answer {
	a := Answer{Clock: time.Now(), Dials: dialAll(ctx, q.Dial)}
	if q.Dir != "" {
		a.Facts = gather(os.DirFS("/"), q.Dir)
	}
	return a
}

func dialAll(ctx context.Context, addresses []string) []dial {
	dials := make([]dial, len(addresses))
	var all sync.WaitGroup
	for i, address := range addresses {
		all.Go(func() { dials[i] = dialOne(ctx, address) })
	}
	all.Wait()
	return dials
}

func dialOne(ctx context.Context, address string) dial {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close() // nothing was sent
		return dial{Address: address}
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return dial{address, "no reply in " + dialTimeout.String()}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return dial{address, err.Error()}
}
