package options

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polaunch/polaunch/launcher"
)

// resolved reads flags given as name=value.
func resolved(t *testing.T, flags ...string) *Launch {
	t.Helper()
	t.Setenv(natsURLVariable, "")
	var settings []Setting
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		settings = append(settings, Setting{Flag: All().Find(name), Value: value})
	}
	l, err := Resolve(settings, true)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func wantJob(t *testing.T, l *Launch, want launcher.Job) {
	t.Helper()
	got := l.Job(false)
	got.Show = nil
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestNamesAreDistinct(t *testing.T) {
	table := All()
	for _, f := range table {
		for _, name := range append([]string{f.Name}, f.Aliases...) {
			if table.Find(name) != f {
				t.Errorf("two flags are called %s", name)
			}
		}
	}
}

func TestOwnFlags(t *testing.T) {
	l := resolved(t, "n=2", "num-replicas=4", "ipus-per-replica=8", "H=a", "H=b", "spare-hosts=c",
		`ssh-command=ssh -i "my key"`, "host-subnet=ib0", "transport=TCP", "algo=pairwise", "nats-url=nats://n", "nats-creds=n.creds",
		"encrypt=true", "max-restarts=5", "grace=0", "hang-timeout=2.5", "collective-timeout=1m", "kernels=go", "log-dir=logs")
	wantJob(t, l, launcher.Job{
		Instances: 2, Replicas: 4, IPUsPerReplica: 8, Hosts: "a,b", SpareHosts: "c",
		SSHCommand: []string{"ssh", "-i", "my key"}, Subnet: "ib0", Transport: "tcp", Algorithm: "pairwise",
		NATSURL: "nats://n", NATSCredentials: "n.creds", Encrypt: new(true), Grace: time.Nanosecond,
		LogDir:  "logs",
		Kernels: "go", MaxRestarts: 5, HangTimeout: 2500 * time.Millisecond, CollectiveTimeout: time.Minute,
	})
}

func TestRestartsByDefault(t *testing.T) {
	l := resolved(t)
	if builtin, other, zero := l.Job(true), l.Job(false), resolved(t, "max-restarts=0").Job(true); builtin.MaxRestarts != 3 ||
		other.MaxRestarts != 0 || zero.MaxRestarts != 0 {
		t.Errorf("got %d, %d and %d, want 3, 0 and 0", builtin.MaxRestarts, other.MaxRestarts, zero.MaxRestarts)
	}
}

func TestPoprunFlags(t *testing.T) {
	t.Setenv("MINE", "here")
	l := resolved(t, "process-placement=spreadnuma", "offline-mode=yes", "executable-cache-path=cache", "vipu-partition=p",
		`mpi-global-args=-x MINE -x 'B=two words' --output-filename=out --mca btl_tcp_if_include 10.0.0.0/8 --tag-output --mca pml ob1`,
		"instance-mpi-local-args=1:-x C=1", "instance-mpi-local-args=1:-x D=$MINE", "sync-type=x")
	wantJob(t, l, launcher.Job{
		NUMA:        true,
		Env:         []string{"POPDIST_EXECUTABLE_CACHE_PATH=cache", "IPUOF_VIPU_API_PARTITION_ID=p", "MINE=here", "B=two words", "OMPI_MCA_btl_tcp_if_include=10.0.0.0/8", "OMPI_MCA_pml=ob1"},
		InstanceEnv: map[int][]string{1: {"C=1", "D=here"}},
		Subnet:      "10.0.0.0/8",
		LogDir:      "out",
		Offline:     true, CachePath: "cache",
	})
	if want := "accepted, but of no effect here: --sync-type"; !slices.Equal(l.Notices, []string{want}) || !l.Tag(1, false) {
		t.Errorf("notices %q, tag %t", l.Notices, l.Tag(1, false))
	}
}

func TestRendezvousEndpoint(t *testing.T) {
	t.Setenv(tokenVariable, "token")
	for flags, want := range map[string]string{
		"rdzv-endpoint=a":                   "a:29400 0",
		"rdzv-endpoint=[::1]":               "[::1]:29400 0",
		"rdzv-endpoint=a:7 master-port=8":   "a:7 8",
		"master-addr=a":                     "a:29500 0",
		"master-addr=fd00::1 master-port=9": "[fd00::1]:9 0",
	} {
		job := resolved(t, strings.Fields("nnodes=2 "+flags)...).Job(false)
		if got := fmt.Sprint(job.Rendezvous.Endpoint, " ", job.MasterPort); got != want || job.Rendezvous.Token != "token" {
			t.Errorf("%s: endpoint and master port are %s, want %s", flags, got, want)
		}
	}
}

func TestShow(t *testing.T) {
	// Each digit is the mask of streams that show, for two hosts of two instances.
	for flags, want := range map[string]string{
		"":                              "3333",
		"only-output-from-instance=0,3": "3003",
		"local-ranks-filter=1":          "0303",
		"redirects=1":                   "2222",
		"redirects=3 tee=0:2":           "2020",
		"redirects=1:3":                 "3030",
	} {
		show, got := resolved(t, strings.Fields(flags)...).Job(false).Show, ""
		for instance := range 4 {
			mask := 0
			for _, stream := range []int{1, 2} {
				if show(instance, instance%2, stream) {
					mask |= stream
				}
			}
			got += fmt.Sprint(mask)
		}
		if got != want {
			t.Errorf("%s: %s, want %s", flags, got, want)
		}
	}
	if resolved(t, "redirects=3").Job(false).LogDir == "" {
		t.Error("redirected output has no folder to go to")
	}
}

func TestImportFormat1(t *testing.T) {
	wantJob(t, resolved(t, "num-replicas=16", "import-config=testdata/format1.yaml"), launcher.Job{
		Instances: 4, Replicas: 16, Hosts: "a:2,b:2", Env: []string{"A=1"}, NUMA: true,
		LogDir: filepath.Join("testdata", "logs"),
		Grace:  30 * time.Second,
	})
}

func TestPETVariablesAreDefaults(t *testing.T) {
	for name, value := range map[string]string{
		"NNODES": "2:2", "NODE_RANK": "1", "NPROC_PER_NODE": "4", "MASTER_ADDR": "m", "MASTER_PORT": "7", "MAX_RESTARTS": "3", "RDZV_CONF": "join_timeout=90",
	} {
		t.Setenv("PET_"+name, value)
	}
	t.Setenv(tokenVariable, "")
	wantJob(t, resolved(t, "nproc-per-node=8"), launcher.Job{
		Nodes: 2, InstancesPerHost: 8, MaxRestarts: 3, Rendezvous: launcher.Rendezvous{Endpoint: "m:7", Rank: new(1), Timeout: 90 * time.Second},
	})
	if job := resolved(t, "standalone=true").Job(false); job.Meets() {
		t.Errorf("--standalone gave %+v", job)
	}
	t.Setenv("PET_NNODES", "many")
	if _, err := Resolve(nil, true); err == nil || !strings.Contains(err.Error(), "PET_NNODES") {
		t.Errorf("got %v", err)
	}
}

func TestVisibleGPUs(t *testing.T) {
	const list = "GPU 0: A100 (UUID: GPU-aa1)\nGPU 1: A100 (UUID: GPU-ab2)\nGPU 2: A100 (UUID: GPU-cc3)\n  MIG 1g.5gb Device 0: (UUID: MIG-dd4)\n"
	for visible, want := range map[string]int{
		"": 0, "-1": 0, "none": 0, "2,0": 2, "0, 1": 2, "0,1,2,3,4": 3, "0,7,1": 1, "1,-1,2": 1, "0,0": 0, "0,1,": 2, "1gpu2,2ampere": 2,
		"GPU-aa1,GPU-c": 2, "GPU-a": 0, "GPU-aa1,GPU-ff": 1, "MIG-dd4": 1,
	} {
		if got := visibleGPUs(list, visible); got != want {
			t.Errorf("CUDA_VISIBLE_DEVICES=%s gives %d GPUs, want %d", visible, got, want)
		}
	}
}

func TestGPUsAreListedOnce(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\necho >>\"$0.calls\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	resolved(t, "nproc-per-node=auto")
	if calls, err := os.ReadFile(filepath.Join(dir, "nvidia-smi.calls")); len(calls) != 1 {
		t.Errorf("nvidia-smi ran %d times (%v)", len(calls), err)
	}
}
