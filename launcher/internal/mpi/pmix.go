package mpi

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fdlimit"
)

const (
	// A frame starts with the peer's index, a tag that the reply repeats, the length, and padding.
	headerSize   = 16
	maxHandshake = 4 << 10
	maxFrame     = maxValues

	wildcardRank = math.MaxUint32 - 1
	scopeLocal   = 1
)

// The commands.
const (
	cmdJobData = iota
	cmdAbort
	cmdCommit
	cmdFence
	cmdGet
	cmdFinalize
	cmdPublish
	cmdLookup
	cmdUnpublish
	cmdSpawn
	cmdRegisterEvents   = 13
	cmdDeregisterEvents = 14
)

// The statuses.
const (
	success      = 0
	notFound     = -46
	notSupported = -47
)

func status(code int32) buffer { return buffer(nil).item().uint32(uint32(code)) }

// ListenPMIx opens the port of this host's ranks. It closes with the world.
func (w *World) ListenPMIx() (net.Addr, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(w.ctx, func() { _ = listener.Close() })
	go fdlimit.Serve(listener, w.servePMIx)
	return listener.Addr(), nil
}

func readFrame(conn io.Reader, order binary.ByteOrder, limit uint32) (tag uint32, body *reader, err error) {
	header := make([]byte, headerSize)
	if _, err := io.ReadFull(conn, header); err != nil {
		return 0, nil, err
	}
	size := order.Uint32(header[8:])
	if size > limit {
		return 0, nil, errors.New("the frame is too long")
	}
	body = &reader{data: make([]byte, size)}
	_, err = io.ReadFull(conn, body.data)
	return order.Uint32(header[4:]), body, err
}

// identify reads a client's first frame, of which only the world's name counts for anything.
func (w *World) identify(conn io.Reader) (rank int, ok bool) {
	_, r, err := readFrame(conn, binary.NativeEndian, maxHandshake)
	if err != nil {
		return 0, false
	}
	r.terminated()             // the kind of credential
	r.take(uint64(r.uint32())) // the credential
	kind, name, rank := r.byte(), r.terminated(), int(r.uint32())
	return rank, !r.short && kind == 0 && subtle.ConstantTimeCompare([]byte(name), []byte(w.Name)) == 1 && w.ranks[rank] != nil
}

func (w *World) servePMIx(conn net.Conn, identified func()) {
	defer conn.Close()
	defer context.AfterFunc(w.ctx, func() { _ = conn.Close() })()
	rank, ok := w.identify(conn)
	if identified(); !ok || !w.open(rank) {
		return
	}
	_, _ = conn.Write(buffer(nil).uint32(success).uint32(uint32(rank)))
	for {
		tag, r, err := readFrame(conn, binary.BigEndian, maxFrame)
		if err != nil {
			return
		}
		send := func(body buffer) {
			if body != nil {
				_, _ = conn.Write(append(buffer(nil).uint32(0).uint32(tag).uint32(uint32(len(body))).uint32(0), body...))
			}
		}
		if command := r.item().byte(); command == cmdFence || command == cmdGet { // which may wait, while the client goes on
			go func() { send(w.answerPMIx(rank, command, r)) }()
		} else {
			send(w.answerPMIx(rank, command, r))
		}
	}
}

func (w *World) answerPMIx(rank int, command byte, r *reader) buffer {
	switch command {
	case cmdJobData:
		return w.jobData(rank)
	case cmdAbort:
		w.abort(rank, int(int32(r.item().uint32())))
		return nil
	case cmdCommit:
		return w.commit(rank, r)
	case cmdFence:
		if members, ok := w.members(rank, r); !ok {
			return status(notSupported)
		} else if !w.fence(rank, members) {
			return nil
		}
	case cmdGet:
		return w.lookUp(r)
	case cmdFinalize:
		w.setOpen(rank, false)
	case cmdPublish, cmdLookup, cmdUnpublish:
		w.Notice(rank, nameService)
		return status(notSupported)
	case cmdSpawn:
		w.Notice(rank, spawning)
		return status(notSupported)
	case cmdRegisterEvents:
	case cmdDeregisterEvents:
		return nil
	default:
		return status(notSupported)
	}
	return status(success)
}

func (w *World) jobData(rank int) buffer {
	size, local := len(w.Plan.Instances), w.nodes.Hosts[w.nodes.Instances[rank].HostIndex].Instances
	peers := strings.Trim(strings.ReplaceAll(fmt.Sprint(local), " ", ","), "[]")
	b := buffer(nil).item().string(w.Name).
		pair("pmix.job.size", size).pair("pmix.univ.size", size).pair("pmix.max.size", size).
		pair("pmix.num.nodes", len(w.nodes.Hosts)).pair("pmix.job.napps", len(w.Program.Commands)).
		pair("pmix.local.size", len(local)).pair("pmix.lpeers", peers).pair("pmix.lldr", rankValue(local[0])).
		pair("pmix.jobid", "polaunch").pair("pmix.tmpdir", w.Dir).pair("pmix.nsdir", w.Dir).pair("pmix.tdir.rmclean", true).
		pair("pmix.appnum", w.Program.CommandOf(rank))
	if w.Oversubscribed { // Open MPI 5 takes the key for true, whatever its value
		b = b.pair("pmix.ndosub", true)
	}
	if xml, err := os.ReadFile(w.topologyFile(rank)); err == nil {
		b = b.pair("pmix.hwlocxml2", string(xml))
	}
	for _, in := range w.nodes.Instances {
		b = b.pair("pmix.pblob", buffer(nil).item().uint32(uint32(in.Index)).
			pair("pmix.lrank", uint16(in.LocalIndex)).pair("pmix.nrank", uint16(in.LocalIndex)).
			pair("pmix.appnum", w.Program.CommandOf(in.Index)).
			pair("pmix.nodeid", in.HostIndex).pair("pmix.hname", w.Hostnames[in.HostIndex]))
	}
	return b
}

func pmixKey(rank int, local bool) string { return fmt.Sprint("pmix ", rank, " ", local) }

// commit keeps a rank's pairs undecoded: one buffer for its own host, and one for the others.
func (w *World) commit(rank int, r *reader) buffer {
	for len(r.data) > 0 {
		local := r.item().byte() == scopeLocal
		r.item().byte() // the buffer's type
		if pairs := r.take(r.size()); r.short || w.put(rank, pmixKey(rank, local), pairs, !local || w.OneMachine) != nil {
			return status(notSupported)
		}
	}
	return status(success)
}

// members reads whom a fence is among. Nil is all.
func (w *World) members(rank int, r *reader) (members []int, ok bool) {
	count := r.item().size()
	r.item()
	for ; count > 0 && !r.short; count-- {
		name, member := r.string(), r.uint32()
		if name != w.Name || member == wildcardRank || int(member) >= len(w.Plan.Instances) {
			return nil, name == w.Name && member == wildcardRank
		}
		members = append(members, int(member))
	}
	slices.Sort(members)
	return slices.Compact(members), !r.short && slices.Contains(members, rank)
}

func (w *World) lookUp(r *reader) buffer {
	name, rank := r.item().string(), int(r.item().uint32())
	if name != w.Name || rank >= len(w.Plan.Instances) {
		return status(notFound)
	}
	pairs, found := w.get(pmixKey(rank, w.ranks[rank] != nil || w.OneMachine), !bytes.Contains(r.data, []byte("pmix.immediate")))
	if !found {
		return status(notFound)
	}
	return status(success).item().bytes(append(buffer(nil).item().string(name).uint32(uint32(rank)), pairs...))
}
