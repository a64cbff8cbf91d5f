package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const (
	// maxPieces bounds what is on its way to or from other agents, and window one shard's part of that.
	maxPieces = 16
	window    = 4
)

// shards holds parts of snapshots: those of this host's instances, and copies of
// another host's. The launcher alone knows which snapshots are complete.
type shards struct {
	pieces chan struct{}

	mu    sync.Mutex
	files map[control.Shard]*os.File
	lacks map[control.Shard]int64 // bytes, of a shard that is being copied
	kept  control.Keep

	dialing sync.Mutex
	job     control.Settings
	peers   map[string]*wire.Peer
}

func newShards() *shards {
	return &shards{pieces: make(chan struct{}, maxPieces), files: map[control.Shard]*os.File{}, lacks: map[control.Shard]int64{}}
}

// use says how other agents are reached from now on.
func (s *shards) use(job control.Settings) {
	s.dialing.Lock()
	defer s.dialing.Unlock()
	s.job, s.peers = job, map[string]*wire.Peer{}
}

func (s *shards) held() control.Held {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := control.Held{Snapshot: s.kept.Snapshot, Kept: s.kept.Shards}
	for shard := range s.files {
		if s.lacks[shard] == 0 {
			held.Shards = append(held.Shards, shard)
		}
	}
	return held
}

// hold takes over a file that still lacks so many bytes.
func (s *shards) hold(shard control.Shard, file *os.File, lacks int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.files[shard].Close()
	s.files[shard], s.lacks[shard] = file, lacks
}

func (s *shards) file(shard control.Shard) *os.File {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.files[shard]
}

func (s *shards) drop(keep control.Keep, unwanted func(control.SnapshotID) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept = keep
	maps.DeleteFunc(s.files, func(shard control.Shard, file *os.File) bool {
		if !unwanted(shard.SnapshotID) {
			return false
		}
		_ = file.Close()
		delete(s.lacks, shard)
		return true
	})
}

func (s *shards) keepOnly(keep control.Keep) {
	s.drop(keep, func(id control.SnapshotID) bool { return id != keep.Snapshot })
}

func (s *shards) dropBefore(keep control.Keep) {
	s.drop(keep, func(id control.SnapshotID) bool {
		return id.Attempt < keep.Snapshot.Attempt || id.Attempt == keep.Snapshot.Attempt && id.Step < keep.Snapshot.Step
	})
}

// answer serves other agents.
func (s *shards) answer(m wire.Message) {
	switch body := m.Body.(type) {
	case control.Put:
		m.Reply(nil, s.write(body))
		wire.Recycle(body)
	case control.Get:
		put, err := s.read(body)
		m.Reply(put, err)
		wire.Recycle(put)
	default:
		m.Refuse()
	}
}

func (s *shards) write(put control.Put) error {
	if put.Offset == 0 {
		file, err := memfile.New("snapshot")
		if err != nil {
			return err
		}
		s.hold(put.Shard, file, put.Size)
	}
	n, err := s.file(put.Shard).WriteAt(put.Data, put.Offset)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lacks[put.Shard] -= int64(n)
	return err
}

func (s *shards) read(get control.Get) (control.Put, error) {
	file := s.file(get.Shard)
	if file == nil {
		return control.Put{}, fmt.Errorf("no shard of instance %d is held", get.Shard.Instance)
	}
	info, err := file.Stat()
	if err != nil {
		return control.Put{}, err
	}
	data := wire.NewBulk(int(max(0, min(wire.PieceSize, info.Size()-get.Offset))))
	_, err = file.ReadAt(data, get.Offset)
	return control.Put{Shard: get.Shard, Size: info.Size(), Offset: get.Offset, Data: data}, err
}

func (s *shards) copyTo(ctx context.Context, agent string, shard control.Shard) error {
	return s.transfer(ctx, shard, s.read, func(put control.Put) error {
		_, err := s.call(ctx, agent, put)
		return err
	})
}

func (s *shards) fetch(ctx context.Context, agent string, shard control.Shard) error {
	return s.transfer(ctx, shard, func(get control.Get) (control.Put, error) {
		reply, err := s.call(ctx, agent, get)
		put, _ := reply.(control.Put)
		return put, err
	}, s.write)
}

// transfer moves the first piece alone, since that makes the file and tells the size.
func (s *shards) transfer(ctx context.Context, shard control.Shard, read func(control.Get) (control.Put, error), write func(control.Put) error) error {
	move := func(offset int64) (size int64, err error) {
		s.pieces <- struct{}{}
		defer func() { <-s.pieces }()
		put, err := read(control.Get{Shard: shard, Offset: offset})
		if err != nil {
			return 0, err
		}
		defer wire.Recycle(put)
		return put.Size, write(put)
	}
	size, err := move(0)
	if err != nil {
		return err
	}
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(window)
	for offset := int64(wire.PieceSize); offset < size && going.Err() == nil; offset += wire.PieceSize {
		group.Go(func() error {
			_, err := move(offset)
			return err
		})
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// call allows for longer than the launcher takes to give a host up, which ends
// the attempt and is the better explanation.
func (s *shards) call(ctx context.Context, agent string, body any) (any, error) {
	s.dialing.Lock()
	timeout := control.ReachTimeout + 2*s.job.HangTimeout
	s.dialing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	peer, err := s.peer(ctx, agent)
	if err != nil {
		return nil, err
	}
	reply, err := peer.Call(ctx, body)
	return reply.Body, err
}

func (s *shards) peer(ctx context.Context, agent string) (*wire.Peer, error) {
	s.dialing.Lock()
	defer s.dialing.Unlock()
	if peer := s.peers[agent]; peer != nil {
		select {
		case <-peer.Done():
		default:
			return peer, nil
		}
	}
	stream, err := wire.Dial(ctx, agent, s.job.Credentials(), control.LinkSnapshots)
	if err != nil {
		return nil, err
	}
	s.peers[agent] = wire.NewPeer(stream, nil)
	return s.peers[agent], nil
}
