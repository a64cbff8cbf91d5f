package mesh

import (
	"crypto/tls"
	"sync"
)

// corkSize bytes of records go out in one write, while they are still in a near cache.
const corkSize = 256 << 10

// A corkedSocket lies under TLS, which would make a system call for each record of 16 KiB.
type corkedSocket struct {
	*outbound
	mu      sync.Mutex // since TLS may write an alert while it reads
	records *buffer    // held back during a frame, and otherwise nil
}

func newTLSLink(socket *outbound, config *tls.Config) *tcpLink {
	corked := &corkedSocket{outbound: socket}
	conn := tls.Client(corked, config)
	return &tcpLink{conn: conn, write: func(parts [][]byte) error {
		corked.cork()
		for _, part := range parts {
			if _, err := conn.Write(part); err != nil {
				return err
			}
		}
		return corked.uncork()
	}}
}

func (s *corkedSocket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = getBuffer(corkSize)
	s.records.bytes = s.records.bytes[:0]
}

func (s *corkedSocket) Write(record []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		return s.outbound.Write(record)
	}
	if len(s.records.bytes)+len(record) > corkSize {
		if _, err := s.outbound.Write(s.records.bytes); err != nil {
			return 0, err
		}
		s.records.bytes = s.records.bytes[:0]
	}
	s.records.bytes = append(s.records.bytes, record...)
	return len(record), nil
}

func (s *corkedSocket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.outbound.Write(s.records.bytes)
	s.records.release()
	s.records = nil
	return err
}
