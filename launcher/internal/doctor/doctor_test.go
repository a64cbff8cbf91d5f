package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/remote"
)

func listeningHost(t *testing.T, name string) (Host, net.Listener) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	ask := func(ctx context.Context, q Question) (Answer, error) { return q.Answer(ctx), nil }
	return Host{Name: name, Ports: []string{listener.Addr().String()}, Ask: ask}, listener
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestRun(t *testing.T) {
	a, _ := listeningHost(t, "a")
	b, listener := listeningHost(t, "b")
	var out strings.Builder
	if err := Run(t.Context(), &out, []Host{a, b}); err != nil {
		t.Fatal(err)
	}
	wantAll(t, out.String(), kernel.Best().String(), "2 of 2 work")

	_ = listener.Close()
	out.Reset()
	err := Run(t.Context(), &out, []Host{a, b, {Name: "c", Err: errors.New("c: Permission denied (publickey)")}})
	if err == nil {
		t.Error("problems gave no error")
	}
	wantAll(t, out.String(), "1 of 2 work", "Problem on a: cannot connect to b at "+b.Ports[0]+": connection refused",
		"Problem on c: Permission denied", "ssh-copy-id")
}

func TestDiagnose(t *testing.T) {
	findings := []finding{
		{name: "fine", facts: facts{Kernels: kernel.AVX512, SharedMemory: 1 << 30, OpenFiles: 1 << 20}, offset: 3 * time.Second, roundTrip: 5 * time.Second},
		{name: "odd", facts: facts{Kernels: kernel.AVX2, SharedMemory: 64 << 20, OpenFiles: 1024}, offset: -90 * time.Second},
		{name: "bare", facts: facts{Kernels: kernel.AVX512, DirFailure: "no such file or directory"}},
	}
	remarks := diagnose(findings, "/work")
	wantAll(t, report(findings, remarks), "Warning on odd: /dev/shm has only 64 MiB", "only 1024 files", "off by -1m30s",
		"is avx2, while fine has avx512", "Problem on bare: the working directory /work: no such file")
	if len(remarks) != 5 {
		t.Errorf("%d remarks, want 5: %v", len(remarks), remarks)
	}
}

func TestGatherHonoursAContainersLimit(t *testing.T) {
	root := fstest.MapFS{
		"proc/cpuinfo":             {Data: []byte("processor\t: 0\nmodel name\t: Some CPU\n")},
		"proc/meminfo":             {Data: []byte("MemTotal:       4194304 kB\n")},
		"sys/fs/cgroup/memory.max": {Data: []byte("max\n")},
	}
	if f := gather(root, t.TempDir()); f.CPU != "Some CPU" || f.Memory != 4<<30 || f.directory() != "writable" {
		t.Errorf("got %+v", f)
	}
	root["sys/fs/cgroup/memory.max"].Data = []byte("1073741824\n")
	if f := gather(root, t.TempDir()+"/absent"); f.Memory != 1<<30 || f.directory() != "missing" {
		t.Errorf("got %+v", f)
	}
}

func TestRemedyFitsTheFailure(t *testing.T) {
	_, absent := remote.New().SSH(t.Context(), []string{t.TempDir() + "/ssh"}, hosts.Host{Name: "a"})
	for want, failure := range map[string]error{
		"Start sshd":                      errors.New("ssh: connect to host a port 22: Connection refused"),
		"a network that every host is on": errors.New("no address is in --host-subnet ib0"),
		"Leave this host out":             fmt.Errorf("it is linux/arm64; %w", remote.ErrPlatform),
		"room for a copy":                 fmt.Errorf("%w: head: write error: Disk quota exceeded", remote.ErrCopy),
		"Install it on this machine":      absent,
		"without a prompt":                errors.New(".bashrc: conda is not installed"),
	} {
		wantAll(t, startRemedy(failure), want)
	}
}
