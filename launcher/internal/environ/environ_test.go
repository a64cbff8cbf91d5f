package environ

import (
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

func params(t *testing.T) Params {
	p, err := plan.Place(plan.Request{
		Hosts:    []hosts.Host{{Name: "a", Slots: 1}, {Name: "b", Slots: 3}},
		Replicas: plan.Count{Value: 8}, IPUsPerReplica: 4,
	})
	if err != nil {
		t.Fatal(err)
	}
	return Params{
		Plan: p, Instance: 3, JobID: "j", Attempt: 1, MaxRestarts: 5,
		MasterAddr: "fd00::1", MasterPort: 1234, ErrorFile: "/e.json", GlooInterface: "ib0", Cores: 16,
	}
}

func TestBuild(t *testing.T) {
	want := strings.Fields(`GLOO_SOCKET_IFNAME=ib0 GROUP_RANK=1 GROUP_WORLD_SIZE=2 LOCAL_RANK=2 LOCAL_WORLD_SIZE=3
		MASTER_ADDR=fd00::1 MASTER_PORT=1234 NODE_RANK=1 OMP_NUM_THREADS=5
		POPDIST_LOCAL_INSTANCE_INDEX=2 POPDIST_NUM_IPUS_PER_REPLICA=4 POPDIST_NUM_LOCAL_REPLICAS=2
		POPDIST_NUM_TOTAL_REPLICAS=8 POPDIST_REPLICA_INDEX_OFFSET=6 POPDIST_UNIFORM_REPLICAS_PER_INSTANCE=1
		PYTHONUNBUFFERED=1 RANK=3 ROLE_NAME=default ROLE_RANK=3 ROLE_WORLD_SIZE=4
		TORCHELASTIC_ERROR_FILE=/e.json TORCHELASTIC_MAX_RESTARTS=5 TORCHELASTIC_RESTART_COUNT=1 TORCHELASTIC_RUN_ID=j
		TORCHELASTIC_USE_AGENT_STORE=False TORCH_NCCL_ASYNC_ERROR_HANDLING=1 WORLD_SIZE=4`)
	if got := Build(nil, params(t)); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestPrecedence(t *testing.T) {
	p := params(t)
	p.Plan.RankTable, p.Extra = "/t.json", []string{"A=extra=1", "ROLE_NAME=mine"}
	got := Build([]string{"A=base", "RANK=99", "OMP_NUM_THREADS=7", "CUDA_VISIBLE_DEVICES=2,3", "EMPTY="}, p)
	for _, want := range strings.Fields(`A=extra=1 ROLE_NAME=mine RANK=3 OMP_NUM_THREADS=7 CUDA_VISIBLE_DEVICES=2,3 EMPTY=
		RANK_TABLE_FILE=/t.json RANK_ID=3 RANK_SIZE=4 ASCEND_DEVICE_ID=2`) {
		if !slices.Contains(got, want) {
			t.Errorf("no %s in %q", want, got)
		}
	}
}

func TestInherit(t *testing.T) {
	launcher := strings.Fields("PATH=/mine HOSTNAME=login SSH_AUTH_SOCK=/s DISPLAY=:0 DISPLAYED=1 SLURM_NODEID=0 SLURM_JOB_ID=7 CUDA_VISIBLE_DEVICES=0")
	for own, want := range map[string]string{
		"PATH=/bin TMPDIR=/scratch CUDA_VISIBLE_DEVICES=5":      "PATH=/mine DISPLAYED=1 SLURM_JOB_ID=7 CUDA_VISIBLE_DEVICES=0 TMPDIR=/scratch",
		"SLURM_STEP_ID=0 SLURM_NODEID=1 CUDA_VISIBLE_DEVICES=5": "PATH=/mine DISPLAYED=1 SLURM_JOB_ID=7 SLURM_NODEID=1 CUDA_VISIBLE_DEVICES=5",
	} {
		if got := strings.Join(Inherit(launcher, strings.Fields(own)), " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAnotherLoginKeepsItsHome(t *testing.T) {
	for own, want := range map[string]string{
		"USER=me HOME=/users/me":  "USER=me HOME=/home/me",
		"USER=ann HOME=/home/ann": "USER=ann HOME=/home/ann",
	} {
		if got := strings.Join(Inherit([]string{"USER=me", "HOME=/home/me"}, strings.Fields(own)), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
