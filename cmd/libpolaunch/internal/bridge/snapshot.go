package bridge

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/polaunch/polaunch/collective"
)

// An instance's state is a list of blobs: a pickle, and the bytes of each tensor. Its shard
// has the number of blobs, an entry for each, and then the blobs that it holds. A blob that
// is the same on all instances is held by one of them, which broadcasts it after a restart.
//
// A shard never outlives its job, all of whose attempts run one release.

type entry struct {
	Size   int64
	Holder int64 // an instance, or everyone
}

const (
	everyone = -1
	// smallestCommon is the size from which a blob is worth its broadcast.
	smallestCommon = 4 << 10
)

var errNoBlobs = errors.New("the state could not be prepared")

// Commit records a step, and returns 1 if a snapshot is due.
func (b *Bridge) Commit(step int64) int64 {
	in := b.instance.Load()
	in.Progress(step, 0)
	if in.SnapshotDue(step) {
		return 1
	}
	return 0
}

// save is started before Python collects its state, so that the launcher's pace allows for that.
func (b *Bridge) save(step int64) error {
	ctx := context.Background()
	return b.instance.Load().SaveSnapshot(ctx, step, func(shard io.Writer) error {
		blobs := <-b.blobs
		if blobs == nil {
			return errNoBlobs
		}
		return writeShard(ctx, b.instances, shard, blobs)
	})
}

// A found is a snapshot whose blobs Python has yet to make room for.
type found struct {
	Step  int64
	Sizes []int64
}

// load returns the newest snapshot, or nil. The next call of provide fills its blobs.
func (b *Bridge) load() (*found, error) {
	ctx, opened := context.Background(), make(chan *found)
	loaded := make(chan error, 1)
	go func() {
		defer close(opened)
		_, err := b.instance.Load().LoadSnapshot(ctx, func(step int64, shard *io.SectionReader) error {
			entries, err := readEntries(shard)
			if err != nil {
				return err
			}
			f := &found{Step: step}
			for _, e := range entries {
				f.Sizes = append(f.Sizes, e.Size)
			}
			opened <- f
			return readBlobs(ctx, b.instances, shard, entries, <-b.blobs)
		})
		loaded <- err
	}()
	if f := <-opened; f != nil {
		b.loaded = loaded
		return f, nil
	}
	return nil, <-loaded
}

// provide gives Python's memory to the save or load that waits for it, and waits for a load.
func (b *Bridge) provide(regions [][2]int64) error {
	var blobs [][]byte
	for _, r := range regions {
		blobs = append(blobs, memory(r[0], r[1]))
	}
	loaded := b.loaded
	b.loaded = nil
	b.blobs <- blobs
	if loaded != nil {
		return <-loaded
	}
	return nil
}

func writeShard(ctx context.Context, g *collective.Group, shard io.Writer, blobs [][]byte) error {
	entries, err := assignHolders(ctx, g, blobs)
	if err != nil {
		return err
	}
	if err := errors.Join(binary.Write(shard, binary.NativeEndian, int64(len(entries))), binary.Write(shard, binary.NativeEndian, entries)); err != nil {
		return err
	}
	for i, e := range entries {
		if e.heldBy(g) {
			if _, err := shard.Write(blobs[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e entry) heldBy(g *collective.Group) bool {
	return e.Holder == everyone || e.Holder == int64(g.Rank())
}

// assignHolders compares digests, and gives each common blob to the instance that holds least so far.
func assignHolders(ctx context.Context, g *collective.Group, blobs [][]byte) ([]entry, error) {
	fewest := []int64{int64(len(blobs))}
	if err := collective.AllReduce(ctx, g, fewest, collective.Min); err != nil {
		return nil, err
	}
	// The least of a digest and the least of its complement match only if all digests are equal.
	least := make([]int64, 2*fewest[0])
	for i, blob := range blobs[:fewest[0]] {
		least[2*i], least[2*i+1] = math.MinInt64, math.MinInt64
		if len(blob) >= smallestCommon && g.Size() > 1 {
			digest := int64(xxhash.Sum64(blob))
			least[2*i], least[2*i+1] = digest, ^digest
		}
	}
	if err := collective.AllReduce(ctx, g, least, collective.Min); err != nil {
		return nil, err
	}
	entries, held := make([]entry, len(blobs)), make([]int, g.Size())
	for i, blob := range blobs {
		entries[i] = entry{int64(len(blob)), everyone}
		if 2*i < len(least) && least[2*i] == ^least[2*i+1] {
			holder := slices.Index(held, slices.Min(held))
			entries[i].Holder = int64(holder)
			held[holder] += len(blob)
		}
	}
	return entries, nil
}

func readEntries(shard io.Reader) ([]entry, error) {
	var n int64
	if err := binary.Read(shard, binary.NativeEndian, &n); err != nil {
		return nil, err
	}
	entries := make([]entry, n)
	return entries, binary.Read(shard, binary.NativeEndian, entries)
}

func readBlobs(ctx context.Context, g *collective.Group, shard io.Reader, entries []entry, blobs [][]byte) error {
	for i, e := range entries {
		if e.heldBy(g) {
			if _, err := io.ReadFull(shard, blobs[i]); err != nil {
				return err
			}
		}
		if e.Holder != everyone {
			if err := collective.Broadcast(ctx, g, blobs[i], int(e.Holder)); err != nil {
				return err
			}
		}
	}
	return nil
}
