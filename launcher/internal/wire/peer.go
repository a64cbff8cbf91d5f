package wire

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/polaunch/polaunch/internal/fault"
)

// ErrClosed is the error of a call whose link has ended. The other end's death
// is the cause, not the call.
var ErrClosed = fault.Mark(fault.Peer, errors.New("the link has ended"))

// envelope is what crosses the stream. Body's type must be registered with gob.
type envelope struct {
	ID      uint64 // 0 for a notice
	IsReply bool
	Body    any
	Err     *remoteError
	Files   int
	Bulk    uint32 // how many bytes of a [Bulky] body follow
}

// Message is a call, a notice or a reply. Its receiver owns the files.
type Message struct {
	Body  any
	Files []*os.File

	peer *Peer
	id   uint64
	err  error
}

// Reply answers a call, at any time and from any goroutine. To a notice it does nothing.
func (m Message) Reply(body any, err error, files ...*os.File) {
	if m.id != 0 {
		m.peer.send(envelope{ID: m.id, IsReply: true, Body: body, Err: pack(err)}, files)
	}
}

// Peer returns the link that a call or notice came over.
func (m Message) Peer() *Peer { return m.peer }

// Refuse answers a call that the receiver does not know.
func (m Message) Refuse() {
	m.Reply(nil, fmt.Errorf("unexpected message %T", m.Body))
}

// packet is an encoded envelope with its own duplicates of the files.
type packet struct {
	data  *bytes.Buffer // from buffers
	files []*os.File
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Peer is one end of a link. Its methods are safe for concurrent use.
type Peer struct {
	stream io.ReadWriteCloser
	done   chan struct{}
	wake   chan struct{}
	close  sync.Once

	mu      sync.Mutex
	encoded bytes.Buffer
	encoder *gob.Encoder
	queue   []packet
	lastID  uint64
	waiting map[uint64]chan Message
}

// NewPeer takes over a stream. It calls handle for each call and notice, in
// order and from one goroutine; a nil handle refuses them all.
func NewPeer(stream io.ReadWriteCloser, handle func(Message)) *Peer {
	p := &Peer{
		stream:  stream,
		done:    make(chan struct{}),
		wake:    make(chan struct{}, 1),
		waiting: map[uint64]chan Message{},
	}
	p.encoder = gob.NewEncoder(&p.encoded)
	if handle == nil {
		handle = Message.Refuse
	}
	go p.read(handle)
	go p.write()
	return p
}

// Done is closed once the link has ended, from either side.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Close ends the link and drops whatever has not been sent.
func (p *Peer) Close() {
	p.close.Do(func() {
		close(p.done)
		_ = p.stream.Close()
	})
}

// Notify sends a message that gets no reply.
func (p *Peer) Notify(body any) { p.send(envelope{Body: body}, nil) }

// Call sends a message and waits for the reply. The files remain the caller's.
func (p *Peer) Call(ctx context.Context, body any, files ...*os.File) (Message, error) {
	return p.Start(body, files...)(ctx)
}

// Start is the first half of [Peer.Call]: it queues the message, which fixes its
// order among others, and returns the function that waits for the reply.
func (p *Peer) Start(body any, files ...*os.File) func(context.Context) (Message, error) {
	reply := make(chan Message, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.waiting[id] = reply
	p.mu.Unlock()
	p.send(envelope{ID: id, Body: body}, files)

	return func(ctx context.Context) (Message, error) {
		defer p.takeWaiter(id)
		select {
		case m := <-reply:
			return m, m.err
		case <-ctx.Done():
			return Message{}, context.Cause(ctx)
		case <-p.done:
		}
		select {
		case m := <-reply: // the other end answered, and then hung up
			return m, m.err
		default:
			return Message{}, ErrClosed
		}
	}
}

// Ask is [Peer.Call] for a reply of a known type that has no files.
func Ask[T any](ctx context.Context, p *Peer, body any, files ...*os.File) (T, error) {
	return Expect[T](p.Call(ctx, body, files...))
}

// Expect takes the result of a call whose reply has a known type and no files.
func Expect[T any](m Message, err error) (T, error) {
	answer, ok := m.Body.(T)
	if err == nil && !ok {
		err = fmt.Errorf("the reply is %T, not %T", m.Body, answer)
	}
	return answer, err
}

func (p *Peer) takeWaiter(id uint64) chan Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	reply := p.waiting[id]
	delete(p.waiting, id)
	return reply
}

// send encodes at once, so that the caller may reuse its buffers and close its files.
func (p *Peer) send(e envelope, files []*os.File) {
	body, bulk := WithoutBulk(e.Body)
	e.Body, e.Bulk, e.Files = body, uint32(len(bulk)), len(files)
	copies, err := duplicate(files)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		err = p.encoder.Encode(e)
	}
	defer p.encoded.Reset()
	select {
	case <-p.done:
		closeAll(copies)
		return
	default:
	}
	if err != nil {
		closeAll(copies)
		go p.Close()
		return
	}
	data := buffers.Get().(*bytes.Buffer)
	data.Write(p.encoded.Bytes())
	data.Write(bulk)
	p.queue = append(p.queue, packet{data, copies})
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *Peer) write() {
	for ended := false; !ended; {
		select {
		case <-p.wake:
		case <-p.done:
			ended = true
		}
		p.mu.Lock()
		queue := p.queue
		p.queue = nil
		p.mu.Unlock()
		for _, packet := range queue {
			// A failed write does not end the link: the reader does, after it has
			// delivered what the other end said last.
			if !ended {
				_ = writePacket(p.stream, packet.data.Bytes(), packet.files)
			}
			packet.data.Reset()
			buffers.Put(packet.data)
			closeAll(packet.files)
		}
	}
}

func (p *Peer) read(handle func(Message)) {
	defer p.Close()
	stream := bufio.NewReader(p.stream) // or gob would buffer, and read into the bulk
	decoder := gob.NewDecoder(stream)
	for {
		var e envelope
		if decoder.Decode(&e) != nil {
			return
		}
		if e.Bulk > 0 {
			bulk := NewBulk(int(e.Bulk))
			if _, err := io.ReadFull(stream, bulk); err != nil {
				return
			}
			e.Body = WithBulk(e.Body, bulk)
		}
		files, ok := takeFiles(p.stream, e.Files)
		if !ok {
			return
		}
		m := Message{Body: e.Body, Files: files}
		if !e.IsReply {
			m.peer, m.id = p, e.ID
			handle(m)
		} else if reply := p.takeWaiter(e.ID); reply != nil {
			m.err = e.Err.unpack()
			reply <- m
		} else {
			closeAll(files)
		}
	}
}
