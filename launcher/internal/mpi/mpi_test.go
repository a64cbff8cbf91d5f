package mpi

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

func placed(list string, instances int, inTurn bool) plan.Plan {
	return must.Get(plan.Place(plan.Request{Hosts: must.Get(hosts.Parse(list)), Instances: plan.Count{Value: instances}, RoundRobin: inTurn}))
}

func newWorld(ctx context.Context, t *testing.T) *World {
	return New(ctx, Config{
		Plan: placed("a,b", 4, false), Hostnames: []string{"a", "b"}, Name: "secret", Dir: filepath.Join(t.TempDir(), "mpi"),
		Fence: func(int, control.Fence) error { return nil }, Abort: func(int) {}, Notice: func(int, string) {},
		Lstopo: func(int, ...string) bool { return false },
	})
}

func TestProcessMapping(t *testing.T) {
	for want, p := range map[string]plan.Plan{
		"(vector,(0,1,4))":                 placed("a", 4, false),
		"(vector,(0,1000,8))":              placed("h[1-1000]:8", 0, false),
		"(vector,(0,1,2),(1,2,1))":         placed("a,b,c", 4, false),
		"(vector,(0,1000,1))":              placed("h[1-1000]:8", 0, true),
		"(vector,(0,1,1),(1,1,3))":         placed("a:1,b:3", 0, true),
		"(vector,(0,2,1),(0,1,1),(1,1,2))": placed("a:2,b:3", 0, true),
	} {
		if got := processMapping(p); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func handshake(name string, rank uint32) []byte {
	body := append(append(buffer("native\x00").uint32(0), "\x00"+name+"\x00"...).uint32(rank), "4.2\x00v3\x00"...)
	return append(append(binary.NativeEndian.AppendUint32(make([]byte, 8), uint32(len(body))), 0, 0, 0, 0), body...)
}

func frame(command byte, rest buffer) []byte {
	body := append(append(buffer(nil).item(), command), rest...)
	return append(buffer(nil).uint32(0).uint32(9).uint32(uint32(len(body))).uint32(0), body...)
}

func TestAStrangerGetsNothingFromThePMIxPort(t *testing.T) {
	address := must.Get(newWorld(t.Context(), t).ListenPMIx())
	for _, c := range []struct {
		hello   []byte
		answers bool
	}{{handshake("secret", 1), true}, {handshake("guess", 1), false}, {handshake("secret", 2), false}, {bytes.Repeat([]byte{0xff}, 64), false}} {
		conn := must.Get(net.Dial("tcp", address.String()))
		_, _ = conn.Write(append(c.hello, frame(cmdJobData, nil)...))
		if n, _ := conn.Read(make([]byte, 1)); (n > 0) != c.answers {
			t.Errorf("%q got %d bytes", c.hello, n)
		}
		_ = conn.Close()
	}
}

// script is a client that says all at once, and hears nothing.
type script struct{ io.Reader }

func (script) Write(p []byte) (int, error) { return len(p), nil }
func (script) Close() error                { return nil }

func FuzzPMI(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=k value=a b\ncmd=barrier_in\ncmd=get key=k\nmcmd=spawn\nendcmd\ncmd=abort exitcode=3\n")
	f.Fuzz(func(t *testing.T, lines string) {
		w := newWorld(t.Context(), t)
		if w.ServePMI(0, script{strings.NewReader(lines)}); w.ranks[0].size > len(lines) || w.State(1) != (control.MPIState{}) {
			t.Errorf("the ranks are %+v and %+v", w.ranks[0], w.ranks[1])
		}
	})
}

func FuzzPMIx(f *testing.F) {
	name := buffer(nil).item().string("secret")
	f.Add(byte(cmdCommit), []byte(append(append(buffer(nil).item(), scopeLocal).item(), 1).bytes([]byte("pairs"))))
	f.Add(byte(cmdFence), []byte(append(buffer(nil).item().bytes([]byte{0})[:14], name...).uint32(0)))
	f.Add(byte(cmdGet), []byte(name.item().uint32(3)))
	f.Fuzz(func(t *testing.T, command byte, body []byte) {
		over, cancel := context.WithCancel(t.Context())
		cancel()
		w := newWorld(over, t)
		w.identify(bytes.NewReader(body))
		if reply := w.answerPMIx(0, command, &reader{data: body}); len(reply) > len(body)+2000 {
			t.Errorf("%d bytes answer %d", len(reply), len(body))
		}
	})
}
