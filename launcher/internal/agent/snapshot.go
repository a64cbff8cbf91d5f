package agent

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// backup is the agent that takes copies of an attempt's shards.
type backup struct {
	control.BackupHost
	ctx    context.Context // ends when the launcher gives it up
	cancel context.CancelFunc
}

// setBackup also ends the copies to the one before, which would hold up every instance.
func (t *attempt) setBackup(next control.BackupHost) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.backup.cancel != nil {
		t.backup.cancel()
	}
	t.backup.BackupHost = next
	t.backup.ctx, t.backup.cancel = context.WithCancel(t.ctx)
}

// save keeps a shard, copies it to the backup, and waits for all other instances' shards.
func (in *instance) save(save control.Save, file *os.File) (any, error) {
	t, shards := in.attempt, in.attempt.agent.shards
	shard := control.Shard{SnapshotID: control.SnapshotID{Attempt: t.Attempt, Step: save.Step}, Instance: in.Index}
	shards.hold(shard, file, 0)
	t.mu.Lock()
	to := t.backup
	t.mu.Unlock()
	if to.NATS != "" {
		began := time.Now()
		switch err := shards.copyTo(to.ctx, to.NATS, shard); {
		case err == nil:
			save.CopiedTo = to.BackupHost
			save.Cost += time.Since(began)
		case to.ctx.Err() == nil: // the wait for a backup that is given up will not recur
			save.CopyError = err.Error()
			save.Cost += time.Since(began)
		}
	}
	return in.relay(t.launcher, save)
}

func (in *instance) load(m wire.Message) {
	t, shards := in.attempt, in.attempt.agent.shards
	if len(t.Sources) == 0 {
		m.Reply(control.Load{}, nil)
		return
	}
	shard, source := control.Shard{SnapshotID: t.Snapshot, Instance: in.Index}, t.Sources[in.Index]
	if source != t.nats {
		if err := shards.fetch(t.ctx, source, shard); err != nil {
			m.Reply(nil, fault.Mark(fault.Peer, fmt.Errorf("fetch the snapshot of step %d from %s: %w", shard.Step, source, err)))
			return
		}
	}
	if file := shards.file(shard); file != nil {
		m.Reply(control.Load{Step: shard.Step}, nil, file)
	} else {
		m.Reply(nil, fmt.Errorf("the snapshot of step %d has given way to a newer one", shard.Step))
	}
}
