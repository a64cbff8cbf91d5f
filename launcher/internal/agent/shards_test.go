package agent

import (
	"testing"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

func TestAShardIsHeldOnlyWhenWhole(t *testing.T) {
	s := newShards()
	defer s.keepOnly(control.Keep{Snapshot: control.SnapshotID{Step: 1}})
	put := control.Put{Size: 2 * wire.PieceSize, Data: make([]byte, wire.PieceSize)}
	const shards = 50
	for put.Shard.Instance = range shards {
		written := make(chan error, 1)
		go func() { written <- s.write(put) }()
		for done := false; !done; {
			done = len(written) > 0
			if held := s.held().Shards; held != nil {
				t.Fatalf("%v is held after one piece of two", held)
			}
		}
		if err := <-written; err != nil {
			t.Fatal(err)
		}
	}
	put.Offset = wire.PieceSize
	if err := s.write(put); err != nil {
		t.Fatal(err)
	}
	if held := s.held().Shards; len(held) != 1 || held[0] != put.Shard {
		t.Errorf("got %v, want %v", held, put.Shard)
	}
}
