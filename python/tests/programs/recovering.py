"""Trains replicated and sharded state, and prints each rank's digest of it.

usage: recovering.py [STEP rank|host]     in the first attempt, the last rank kills itself or its host at STEP

While the working directory has a file named "hold", each attempt stops for good after four steps.
"""

import hashlib
import os
import random
import signal
import sys

import numpy
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer

import polaunch

dist.init_process_group("polaunch")
rank, size = dist.get_rank(), dist.get_world_size()
for seed in torch.manual_seed, random.seed, numpy.random.seed:
    seed(rank)


def network() -> nn.Module:
    layers = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.Dropout(), nn.Linear(64, 64), nn.Linear(64, 3))
    layers[3].weight = layers[0].weight
    return layers


replicated = nn.parallel.DistributedDataParallel(network(), bucket_cap_mb=0.001)
partitioned = nn.parallel.DistributedDataParallel(network())
sharded = fully_shard(network(), mesh=init_device_mesh("cpu", (size,)))
models = [replicated, partitioned, sharded]
optimizers = [
    torch.optim.AdamW(replicated.parameters(), fused=True),
    ZeroRedundancyOptimizer(partitioned.parameters(), torch.optim.Adam),
    torch.optim.Adam(sharded.parameters()),
]
schedule, data = torch.optim.lr_scheduler.ExponentialLR(optimizers[1], 0.9), torch.Generator().manual_seed(rank)
things = {f"thing{i}": thing for i, thing in enumerate([*models, *optimizers, schedule, data])}
state = polaunch.State(**things)
first = state.restore()
print(f"rank {rank} starts at step {first}")
for step in range(first, 12):
    if sys.argv[1:2] == [str(step)] and rank == size - 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        os.kill(os.getppid() if sys.argv[2] == "host" else os.getpid(), signal.SIGKILL)
    if step == first + 4 and os.path.exists("hold"):
        print(f"rank {rank} holds", flush=True)
        signal.pause()
    x = torch.randn(8, 64, generator=data) * random.random() + numpy.random.normal()
    for model, optimizer in zip(models, optimizers):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    schedule.step()
    state.commit(step + 1)

tensors = [t.to_local() if hasattr(t, "to_local") else t for model in models for t in model.state_dict().values()]
print(f"rank {rank} ends with", hashlib.sha256(b"".join(t.numpy().tobytes() for t in tensors)).hexdigest())
