package agent

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// sharedBytes holds the files that one instance fills and all of the host map.
// A filled one stays for the whole job; one that failed is forgotten.
type sharedBytes struct {
	mu      sync.Mutex
	entries map[string]*sharedEntry
}

type sharedEntry struct {
	file    *os.File
	settled chan struct{}
	err     error
}

func (s *sharedBytes) share(ctx context.Context, m wire.Message, key string) {
	entry, fill, err := s.entry(key)
	if err != nil {
		m.Reply(nil, err)
		return
	}
	if fill {
		m.Reply(control.Share{Fill: true}, nil, entry.file)
		select {
		case <-entry.settled:
		case <-m.Peer().Done():
			s.settle(key, entry, fault.Errorf(fault.Peer, "the instance that was preparing %s has gone", key))
		}
		return
	}
	select {
	case <-entry.settled:
	case <-ctx.Done():
		return
	}
	if entry.err != nil {
		m.Reply(nil, entry.err)
	} else {
		m.Reply(control.Share{}, nil, entry.file)
	}
}

func (s *sharedBytes) entry(key string) (entry *sharedEntry, isNew bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.entries[key]; entry != nil {
		return entry, false, nil
	}
	entry = &sharedEntry{settled: make(chan struct{})}
	if entry.file, err = memfile.New("shared"); err != nil {
		return nil, false, err
	}
	if s.entries == nil {
		s.entries = map[string]*sharedEntry{}
	}
	s.entries[key] = entry
	return entry, true, nil
}

func (s *sharedBytes) filled(f control.Filled) {
	var err error
	if f.Failure.Message != "" {
		err = fault.Mark(f.Failure.Kind, errors.New(f.Failure.Message))
	}
	s.mu.Lock()
	entry := s.entries[f.Key]
	s.mu.Unlock()
	if entry != nil {
		s.settle(f.Key, entry, err)
	}
}

func (s *sharedBytes) settle(key string, entry *sharedEntry, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-entry.settled:
		return
	default:
	}
	entry.err = err
	if err != nil {
		_ = entry.file.Close()
		delete(s.entries, key)
	}
	close(entry.settled)
}
