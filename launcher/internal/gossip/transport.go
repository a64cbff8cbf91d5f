package gossip

import (
	"io"
	"log"
	"net"

	"github.com/hashicorp/memberlist"

	"github.com/polaunch/polaunch/internal/fdlimit"
)

// transport is memberlist's own, with a bound on the connections that are open.
type transport struct {
	*memberlist.NetTransport
	streams chan net.Conn
	closed  chan struct{}
}

// listen tries several ports, since one that is free for TCP may be taken for UDP.
func listen(addr string) (_ *transport, err error) {
	t := &transport{streams: make(chan net.Conn), closed: make(chan struct{})}
	for range 10 {
		config := &memberlist.NetTransportConfig{BindAddrs: []string{addr}, Logger: log.New(io.Discard, "", 0)}
		if t.NetTransport, err = memberlist.NewNetTransport(config); err == nil {
			go t.accept()
			return t, nil
		}
	}
	return nil, err
}

func (t *transport) accept() {
	var pending fdlimit.Pending
	for {
		select {
		case conn := <-t.NetTransport.StreamCh():
			select {
			case t.streams <- stream{conn, pending.Add(conn)}:
			case <-t.closed:
				_ = conn.Close()
			}
		case <-t.closed:
			return
		}
	}
}

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	defer close(t.closed)
	return t.NetTransport.Shutdown()
}

type stream struct {
	net.Conn
	done func()
}

func (s stream) Close() error {
	s.done()
	return s.Conn.Close()
}
