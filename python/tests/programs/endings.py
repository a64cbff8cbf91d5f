"""Ends, or hangs, in the way that its argument names. No rank destroys the process group unless that says so."""

import argparse
import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.multiprocessing

import polaunch


def no_destroy() -> None:
    work = dist.all_reduce(data := torch.ones(3), async_op=True)
    if dist.get_rank():  # rank 0 exits without waiting
        time.sleep(0.2)
        assert work.wait() and data[0] == 2
    dist.irecv(torch.ones(1), 1 - dist.get_rank())


def fork() -> None:
    if (child := os.fork()) == 0:
        try:
            dist.barrier()
        except dist.DistBackendError as error:
            print(error)
        dist.destroy_process_group()
        sys.exit(7)  # through the exit hooks
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    dist.barrier()


def signals() -> None:
    """A handler runs during a collective, which goes on. A flood of signals to a C handler does no harm."""
    if dist.get_rank() == 0:
        signal.signal(signal.SIGALRM, lambda *_: dist.send(torch.ones(1), 1))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
    else:
        dist.recv(torch.ones(1), 0)
    dist.barrier()
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGALRM, libc.getpid)  # with no SA_ONSTACK
    signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
    for i in range(1000):
        dist.all_reduce(data := torch.ones(10_000), async_op=bool(i % 2))
        dist.barrier()
        assert data[-1] == 2
    signal.setitimer(signal.ITIMER_REAL, 0)


def exception() -> None:
    try:
        if dist.get_rank() == 1:
            raise KeyError("a bad batch")
        dist.barrier()
    finally:
        dist.destroy_process_group()


def interrupted() -> None:
    """Rank 0 waits in DDP's backward pass, and rank 1 in a collective."""
    model, other = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2)), dist.new_group()
    loss = model(torch.ones(2)).sum()
    try:
        print("waiting", os.getpid())
        dist.barrier(other) if dist.get_rank() else loss.backward()
    except KeyboardInterrupt:
        print("interrupted")
        time.sleep(1)
    dist.destroy_process_group()


def disagreement() -> None:
    dist.all_reduce(torch.ones(4)) if dist.get_rank() else dist.broadcast(torch.ones(4), 0)


def difference() -> None:
    words = [str(number) for number in range(1000)]
    polaunch.require_same(words=set(words), model={"w": torch.ones(999)}, scale=torch.ones(9).numpy())
    words[500] += "!" * polaunch.instance_index()
    polaunch.require_same(config=argparse.Namespace(seed=1, lr=0.1 + polaunch.instance_index()), words=words)


def late() -> None:
    dist.barrier()
    if dist.get_rank() == 1:
        print("late")
        time.sleep(600)  # the line to be found
    dist.barrier()


def late_with_the_gil() -> None:
    dist.barrier()
    if dist.get_rank() == 1:
        ctypes.PyDLL(None).pause(), ctypes.PyDLL(None).pause()  # the line to be found
    dist.barrier()


def late_to_join() -> None:
    if polaunch.instance_index() == 1:
        time.sleep(600)  # the line to be found
    dist.init_process_group("polaunch")


def spawned(rank: int, ending: Callable[[], None]) -> None:
    dist.init_process_group("polaunch", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    ending()
    print(f"rank {rank} is done")


if __name__ == "__main__":
    if "RANK" not in os.environ:
        torch.multiprocessing.spawn(spawned, (globals()[sys.argv[1]],), 2)
    else:
        if sys.argv[1] != "--no-group":
            dist.init_process_group("gloo" if sys.argv[1] == "--gloo" else "polaunch")
        for name in sys.argv[1 + sys.argv[1].startswith("--") :]:
            globals()[name]()
