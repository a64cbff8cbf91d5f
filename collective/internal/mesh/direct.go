package mesh

import (
	"context"
	"errors"
	"sync"
	"time"
)

// With Config.Direct, a long message goes through a second mesh, whose connections are
// made on first use. Both ends know a message's length. Whether the sender could connect,
// it says once, in a route frame on the first mesh.

const (
	// directSize is the length from which a broker's copies cost more than its latency.
	directSize = 32 << 10
	// A firewall may drop a connection silently. Once one has timed out, the others get less time.
	directTimeout, directTimeoutAgain = 3 * time.Second, 300 * time.Millisecond
)

// routes holds the way that long messages take to and from one member.
type routes struct {
	dialling sync.Once
	out, in  bool          // directly
	inKnown  chan struct{} // closed when in is set
}

func (m *Mesh) isLong(parts [][]byte) bool { return m.direct != nil && total(parts) >= directSize }

// sendsDirectly connects on the first call, and tells the member how that went.
func (p *peer) sendsDirectly(ctx context.Context) bool {
	p.routes.dialling.Do(func() {
		m, timeout, h := p.mesh, directTimeout, header{kind: route}
		if m.firewalled.Load() {
			timeout = directTimeoutAgain
		}
		soon, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if link, err := m.Direct.Dial(soon, p.member); err == nil {
			m.direct.peer(p.member).link.Store(&link)
			p.routes.out, h.value = true, 1
		} else if soon.Err() != nil {
			m.firewalled.Store(true)
		}
		p.sendControl(ctx, h, nil)
	})
	return p.routes.out
}

func (p *peer) learnRoute(direct bool) {
	select {
	case <-p.routes.inKnown:
		return
	default:
	}
	p.routes.in = direct
	close(p.routes.inKnown)
	// A goodbye comes on both meshes, each after its data. A death may show on the first alone.
	context.AfterFunc(p.present, func() {
		if direct && errors.Is(context.Cause(p.present), ErrLost) {
			p.mesh.direct.peer(p.member).end(ErrLost)
		}
	})
}

// receivesDirectly waits for the member's route frame, unless the wait for a message would fail too.
func (p *peer) receivesDirectly(ctx context.Context) bool {
	select {
	case <-p.routes.inKnown:
	case <-p.present.Done():
	case <-ctx.Done():
	}
	select {
	case <-p.routes.inKnown:
		return p.routes.in
	default:
		return false
	}
}

// DirectBytes returns the payload that has been sent through Config.Direct.
func (m *Mesh) DirectBytes() int64 { return m.directBytes.Load() }
