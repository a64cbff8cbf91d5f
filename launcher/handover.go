package launcher

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// maxCopies is how many shards pass through the launcher at once, each a piece at a time.
const maxCopies = 8

// copyShards speaks to the agents as they do to each other.
func (l *loop) copyShards(a supervisor.CopyShards, credentials wire.Credentials) {
	group, ctx := errgroup.WithContext(l.ctx)
	group.SetLimit(maxCopies)
	for _, c := range a.Copies {
		group.Go(func() error {
			return copyShard(ctx, credentials, control.Shard{SnapshotID: a.Snapshot, Instance: c.Instance}, c.From, c.To)
		})
	}
	l.post(supervisor.ShardsCopied{Err: group.Wait()})
}

func copyShard(ctx context.Context, credentials wire.Credentials, shard control.Shard, from, to string) error {
	var ends [2]*wire.Peer
	for i, agent := range []string{from, to} {
		soon, cancel := context.WithTimeout(ctx, control.ReachTimeout)
		defer cancel()
		stream, err := wire.Dial(soon, agent, credentials, control.LinkSnapshots)
		if err != nil {
			return err
		}
		ends[i] = wire.NewPeer(stream, nil)
		defer ends[i].Close()
	}
	for offset := int64(0); ; offset += wire.PieceSize {
		soon, cancel := context.WithTimeout(ctx, control.ReachTimeout)
		put, err := wire.Ask[control.Put](soon, ends[0], control.Get{Shard: shard, Offset: offset})
		if err == nil {
			_, err = ends[1].Call(soon, put)
		}
		if cancel(); err != nil || offset+wire.PieceSize >= put.Size {
			return err
		}
		wire.Recycle(put)
	}
}
