package mesh

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// Config describes a member's mesh.
type Config struct {
	Self, Members int
	Transport     Transport
	// SpareCredit is the bytes by which the windows of all who send to this member may grow together.
	SpareCredit int
	// Direct, if set on every member, carries long messages between those that it can connect.
	Direct Transport
	// Answer replies to another member's Ask.
	Answer func(question []byte) []byte
	// Notified takes what another member gave to Notify. It must not block.
	Notified func(notice []byte)
	// Aborted takes the reason that another member gave to Abort.
	Aborted func(reason []byte)
	// Broken is called when a frame is lost or nothing more can be received. The
	// member is the sender, or -1.
	Broken func(member int, err error)
}

// A Mesh is one member's connections to the others, made on first use.
type Mesh struct {
	Config
	window          int
	joined, closing atomic.Bool
	polls           atomic.Bool
	peers           []atomic.Pointer[peer]
	pacer           pacer
	pool            creditPool

	direct      *Mesh // over Config.Direct
	directBytes atomic.Int64
	firewalled  atomic.Bool

	ctx    context.Context // of control frames
	cancel context.CancelFunc

	mu        sync.Mutex
	boxes     map[Stream]*mailbox
	questions map[uint64]chan []byte
	asked     uint64
}

// ErrDisagree means that a message belongs to another call than the receiver's.
var ErrDisagree = errors.New("the sender made a different call")

// ErrLeft and ErrLost say why a member will send nothing more.
var (
	ErrLeft = errors.New("it has left the world")
	ErrLost = errors.New("its process or its connection has ended")
)

// New returns a mesh that is not listening yet.
func New(c Config) *Mesh {
	m := &Mesh{
		Config: c, window: c.Transport.Window(), peers: make([]atomic.Pointer[peer], c.Members),
		pacer: pacer{wake: make(chan struct{}, 1)}, boxes: map[Stream]*mailbox{}, questions: map[uint64]chan []byte{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if c.Direct != nil {
		c.Transport, c.Direct = c.Direct, nil
		m.direct = New(c)
	}
	return m
}

// paced reports whether frames are delivered on demand. That holds back their
// credit too, so the window must let a sender go on meanwhile.
func (m *Mesh) paced() bool { return m.window >= 4*burst }

// Listen starts receiving.
func (m *Mesh) Listen(ctx context.Context) error {
	if m.direct != nil {
		if err := m.direct.Listen(ctx); err != nil {
			return err
		}
	}
	return m.Transport.Listen(ctx, receiver{m})
}

// Joined says that every member has been listening, so that from now on one
// that is absent is dead and not late.
func (m *Mesh) Joined() { m.joined.Store(true) }

// AllowPolling lets a rank keep its core busy for a moment while it waits.
func (m *Mesh) AllowPolling() {
	if m.polls.Store(true); m.direct != nil {
		m.direct.AllowPolling()
	}
}

// Send sends the joined parts as one message, which may be empty. It does not
// wait for Recv, and may change the list, though not the bytes.
func (m *Mesh) Send(ctx context.Context, member int, s Stream, signature uint64, parts [][]byte) error {
	p := m.peer(member)
	if m.isLong(parts) && p.sendsDirectly(ctx) {
		m.directBytes.Add(int64(total(parts)))
		return m.direct.Send(ctx, member, s, signature, parts)
	}
	for {
		var err error
		if parts, err = p.sendData(ctx, header{kind: data, stream: s, value: signature}, parts); err != nil || len(parts) == 0 {
			return err
		}
	}
}
