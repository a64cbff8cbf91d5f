package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// trainsAgain kills the last rank of the DDP example, and expects a new attempt to go on from the checkpoint.
func trainsAgain(t *testing.T, s site, ranks int, flags ...string) {
	if testing.Short() {
		t.Skip("imports PyTorch")
	}
	l := launch{env: []string{"PYTHON_EXEC=" + testenv.Python(t), "CUDA_VISIBLE_DEVICES="}}
	j := s.start(l, append(flags, "--max_restarts=1", repo("examples/ddp/train.py"), "--steps", "1000000", "--checkpoint", "fit.pt")...)
	j.prints(fmt.Sprintf(`^%d ranks on gloo, from step 0\n(?s:.*)^step 50 loss `, ranks))
	kill := func(attempt int) {
		for _, pid := range j.pids(fmt.Sprint("RANK=", ranks-1), fmt.Sprint("TORCHELASTIC_RESTART_COUNT=", attempt)) {
			_ = j.signalPID(pid, syscall.SIGKILL)
		}
	}
	kill(0)
	j.prints(`from step [1-9]\d*\n(?s:.*)^step \d+ loss 0\.`)

	// Now the restarts are used up. Gloo fails in the other ranks, and they must not get the blame.
	kill(1)
	j.exits(137).endsWith(fmt.Sprint("instance ", ranks-1), s.lastHost(), "SIGKILL")
}

func TestPyTorchOnOneHost(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	trainsAgain(t, site{t: t}, 2, "--standalone", "--nproc_per_node=2")
}

func TestPyTorchOnThreeHosts(t *testing.T) {
	t.Parallel()
	trainsAgain(t, site{t: t, cluster: newCluster(t, 3)}, 3)
}

func TestAScriptFindsAStoreAtTheMasterAddrThatItIsGiven(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	if testing.Short() {
		t.Skip("imports PyTorch")
	}
	const script = `import datetime, torch.distributed as dist; dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))`
	launch{}.start(t, "-x", "MASTER_ADDR=127.0.0.2", testenv.Python(t), "-c", script).exits(0)
}

func TestTheStoreOutlivesRankZeroAndIsNewForEachGroup(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("imports PyTorch")
	}
	script := writeFile(t, "store.py", `import datetime, os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
store, rank = dist.distributed_c10d._get_default_store(), dist.get_rank()
key = f"key{rank}"
store.multi_set([key, key + "b"], ["1", ""])
store.append(key, "2")
assert store.add(key, -2) == 10 and store.multi_get([key, key + "b"]) == [b"10", b""]
assert store.compare_set(key, "9", "x") == b"10" and store.compare_set(key, "10", "x") == b"x"
assert store.delete_key(key) and not store.check([key]) and store.num_keys() > 0
store.queue_push(key, "item")
assert store.queue_len(key) == 1 and store.queue_pop(key) == b"item"
try:
    store.wait(["never"], datetime.timedelta(milliseconds=10))
except dist.DistStoreError:
    print("timed out")
del store
dist.barrier()
dist.destroy_process_group()

dist.init_process_group("gloo")
dist.barrier()
if rank == 0:
    os.write(1, b"leaving %d\n" % os.getpid())
    os._exit(0)
while not os.path.exists("gate"): time.sleep(0.01)
x = torch.ones(1)
dist.all_reduce(x, group=dist.new_group([1, 2]))
os.write(1, b"sum %d\n" % int(x))
os._exit(0)`)
	s := site{t: t, cluster: newCluster(t, 2), nodes: true}
	j := s.start(launch{}, "-n", "3", testenv.Python(t), script)
	j.prints("leaving")
	j.until("the end of rank 0", func() bool { return len(j.pids("RANK=0")) == 0 })
	j.openGate().exits(0).printsTimes(2, "sum 2").printsTimes(3, "timed out")
}
