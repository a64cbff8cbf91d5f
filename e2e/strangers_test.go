package e2e

import (
	"crypto/rand"
	byteorder "encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/internal/testenv"
)

// listeners returns the addresses on which the job's own processes listen, for "tcp" or "udp".
func (j *job) listeners(network string) (found []netip.AddrPort) {
	owned := map[string]bool{}
	for _, pid := range j.pids() {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, path := range descriptors {
			target, _ := os.Readlink(path)
			owned[target] = true
		}
	}
	listening := map[string]string{"tcp": "0A", "udp": "07"}[network]
	for _, table := range []string{network, network + "6"} {
		text, _ := os.ReadFile("/proc/net/" + table)
		for line := range strings.Lines(string(text)) {
			if columns := strings.Fields(line); columns[3] == listening && owned["socket:["+columns[9]+"]"] {
				found = append(found, procAddress(columns[1]))
			}
		}
	}
	return found
}

// procAddress reads an address of /proc/net, which is hexadecimal in native 32-bit words.
func procAddress(text string) netip.AddrPort {
	words, number, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(words)
	for word := range slices.Chunk(raw, 4) {
		byteorder.NativeEndian.PutUint32(word, byteorder.BigEndian.Uint32(word))
	}
	addr, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(number, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}

func TestStrangersDoNotDisturbAJob(t *testing.T) {
	testenv.Linux(t)
	for _, flags := range []string{"-n 4", "-H 127.0.0.2:2,127.0.0.3:2 --transport tcp", "-H 127.0.0.2:2,127.0.0.3:2 --encrypt"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel() // it mostly waits
			j := launch{}.start(t, append(strings.Fields(flags), build(t, "e2e/testdata/summer"))...).printsTimes(4, "ready")
			var strangers sync.WaitGroup
			for _, network := range []string{"tcp", "udp"} {
				addresses := j.listeners(network)
				if len(addresses) == 0 {
					t.Errorf("found no %s listener", network)
				}
				for _, address := range addresses {
					if !address.Addr().IsLoopback() {
						t.Fatalf("a job on this machine listens on %s", address)
					}
					sendNoise(t, network, address)
					if network == "tcp" {
						strangers.Go(func() { tryWrongSecret(t, address) })
					}
				}
			}
			strangers.Wait()
			if j.openGate().exits(0); j.stderr.String() != "" {
				t.Errorf("the strangers reached the screen:\n%s", &j.stderr)
			}
		})
	}
}

// sendNoise sends random bytes, and leaves the connections open for the rest of the test.
func sendNoise(t *testing.T, network string, address netip.AddrPort) {
	for _, size := range []int{0, 1, 100, 60_000} {
		conn, err := net.DialTimeout(network, address.String(), patience)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		noise := make([]byte, size)
		_, _ = rand.Read(noise)
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		_, _ = conn.Write(noise) // a refusal may come at any point
	}
}

func tryWrongSecret(t *testing.T, address netip.AddrPort) {
	for _, options := range [][]nats.Option{nil, {secret.New().NATSOption()}} {
		if conn, err := nats.Connect("nats://"+address.String(), append(options, nats.Timeout(time.Second))...); err == nil {
			conn.Close()
			t.Errorf("%s let in a client without the job's secret", address)
		}
	}
}

func TestIdleConnectionsDoNotUseUpAJobsFiles(t *testing.T) {
	testenv.Linux(t)
	l := launch{prefix: []string{"sh", "-c", `ulimit -n 1024; exec "$@"`, "sh"}}
	j := l.stepper(t, "-v --max-restarts 1 --transport tcp", "-do hold")
	j.prints("^holding")
	for _, address := range j.listeners("tcp") {
		for range 1100 {
			conn, err := net.DialTimeout("tcp", address.String(), patience)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
		}
	}
	j.strike(j.instancePID(0), syscall.SIGKILL) // so that the job needs new files and connections
	j.prints("restarting")
	// The kernel's table of descriptors doubles when it is full, and never shrinks.
	status := must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/status", j.agentPID("localhost"))))
	if strings.Contains(string(status), "FDSize:\t1024") {
		t.Error("the agent has had over half of its files open")
	}
	j.releaseHold()
	j.endsUnbroken()
}

func TestTooFewFilesAreNamed(t *testing.T) {
	launch{prefix: []string{"sh", "-c", `ulimit -n 20; exec "$@"`, "sh"}}.start(t, "-n", "2", "true").exits(2).endsWith("ulimit -n is 20")
}

func TestTheStoreOfOneMachineStaysOnLoopback(t *testing.T) {
	testenv.Linux(t)
	python := testenv.Python(t)
	for _, name := range []string{"localhost", "127.0.1.1", "0.0.0.0", "gpu1.example"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const script = "import os, time; print(os.environ['MASTER_ADDR'], os.environ['TORCHELASTIC_USE_AGENT_STORE'], flush=True); time.sleep(1000)"
			j := launch{}.start(t, "--master-addr", name, python, "-c", script).printsTimes(1, "127.0.0.1 True")
			for _, address := range j.listeners("tcp") {
				if !address.Addr().IsLoopback() {
					t.Errorf("a job on this machine listens on %s", address)
				}
			}
		})
	}
}
