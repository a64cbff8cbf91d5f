"""Every rank runs these tests, with pytest, on four ranks. Each trains on Gloo and on our backend, and compares."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

RANK = int(os.environ["RANK"])

Training = Callable[[str], nn.Module]


@pytest.fixture(scope="session", autouse=True)
def world() -> Iterator[None]:
    dist.init_process_group("polaunch")
    yield
    dist.destroy_process_group()


def network() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8))


def batch(step: int, rank: int = RANK) -> Tensor:
    return torch.randn(8, 8, generator=torch.Generator().manual_seed(10 * step + rank))


def train(model: nn.Module, optimizer: Any = None, rank: int = RANK) -> nn.Module:
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for step in range(4):
        optimizer.zero_grad()
        model(batch(step, rank)).square().mean().backward()
        optimizer.step()
    return model


@functools.cache
def group(backend: str) -> dist.ProcessGroup:
    return dist.new_group(backend=backend)


def mesh(backend: str) -> DeviceMesh:
    return DeviceMesh.from_group(group(backend), "cpu")


def ddp(backend: str, model: nn.Module | None = None, **options: Any) -> DistributedDataParallel:
    return DistributedDataParallel(model or network(), process_group=group(backend), **options)


def accumulating(backend: str) -> nn.Module:
    model = ddp(backend, gradient_as_bucket_view=True, bucket_cap_mb=1e-4)
    with model.no_sync():
        model(batch(9)).sum().backward()
    model(batch(8)).sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    return train(model)


class Branches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList([network(), nn.BatchNorm1d(8), nn.Linear(8, 8)])
        self.table = nn.Embedding(50, 8, sparse=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.branches[RANK % 2](x) + self.table((x[0].abs() * 10).long())


def unused_and_sparse(backend: str) -> nn.Module:
    model = ddp(backend, Branches(), find_unused_parameters=True)
    return train(model, torch.optim.SGD(model.parameters(), lr=0.1))


def half_precision_hook(backend: str) -> nn.Module:
    model = ddp(backend)
    model.register_comm_hook(group(backend), default_hooks.fp16_compress_hook)
    return train(model)


def power_sgd_hook(backend: str) -> nn.Module:
    model = ddp(backend)
    state = powerSGD_hook.PowerSGDState(group(backend), start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return train(model)


def uneven_inputs(backend: str) -> nn.Module:
    model = ddp(backend)
    with model.join():
        for _ in range(1 + RANK % 2):
            train(model)
    return model


def zero_redundancy(backend: str) -> nn.Module:
    model = ddp(backend)
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, group(backend), lr=0.01)
    train(model, optimizer)
    optimizer.consolidate_state_dict()
    return model


def fsdp(backend: str) -> nn.Module:
    return train(fully_shard(network(), mesh=mesh(backend)))


def hsdp(backend: str) -> nn.Module:
    grid = torch.arange(4).view(2, 2)
    groups = [dist.new_subgroups_by_enumeration(ranks.tolist(), backend=backend)[0] for ranks in (grid.T, grid)]
    return train(fully_shard(network(), mesh=DeviceMesh.from_group(groups, "cpu", grid, mesh_dim_names=("a", "b"))))


def tensor_parallel(backend: str) -> nn.Module:
    return train(parallelize_module(network(), mesh(backend), {"0": ColwiseParallel(), "2": RowwiseParallel()}), rank=0)


def pipeline(backend: str) -> nn.Module:
    model = network()
    stage = PipelineStage(model, RANK, 4, torch.device("cpu"), group=group(backend))
    schedule, optimizer = Schedule1F1B(stage, 4, nn.MSELoss()), torch.optim.SGD(model.parameters(), lr=1)
    for step in range(3):
        optimizer.zero_grad()
        schedule.step(*[batch(step)] * (RANK == 0), target=batch(step) if RANK == 3 else None)
        optimizer.step()
    return model


def checkpoint(backend: str) -> nn.Module:
    dcp.async_save(fsdp(backend).state_dict(), checkpoint_id=backend, process_group=group(backend)).result()
    whole = network()
    dcp.load(whole.state_dict(), checkpoint_id=backend, process_group=group(backend))
    return whole


def compiled(backend: str) -> nn.Module:
    """Collectives inside the graph, and DDP's around one."""

    def exchange(x: Tensor) -> Tensor:
        dist.all_reduce(x := x.sin(), group=ranks)
        dist.all_gather_into_tensor(everything := x.new_empty(32, 8), x + RANK, group=ranks)
        dist.reduce_scatter_tensor(x, everything.cos(), group=ranks)
        return x

    ranks, model = group(backend), ddp(backend)
    train(torch.compile(model, backend="aot_eager"))
    model.module[0].weight.data[:8] += torch.compile(exchange, backend="aot_eager", fullgraph=True)(batch(0))
    return model


def loader_workers(backend: str) -> nn.Module:
    model = ddp(backend)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        for x in DataLoader(batch(0), batch_size=4, num_workers=2):
            model(x).square().mean().backward()
            optimizer.step()
    return model


def plain(backend: str) -> nn.Module:
    return train(ddp(backend))


TRAININGS = [plain, accumulating, unused_and_sparse, half_precision_hook, power_sgd_hook, uneven_inputs]
TRAININGS += [zero_redundancy, fsdp, hsdp, tensor_parallel, pipeline, checkpoint, compiled, loader_workers]


def weights(model: nn.Module) -> list[Tensor]:
    return [t.full_tensor() if hasattr(t, "full_tensor") else t for t in model.state_dict().values()]


@pytest.mark.parametrize("training", TRAININGS, ids=lambda training: training.__name__)
def test_agrees_with_gloo(training: Training) -> None:
    if training in (hsdp, pipeline) and torch.__version__ < (2, 8):
        pytest.skip("this PyTorch's HSDP fails on the CPU, and its pipeline hangs on Gloo")
    tolerance = 1e-3 if training is half_precision_hook else 1e-5
    ours = weights(training("polaunch"))
    # Sharding changes no result, and in older releases Gloo's reduce-scatter sums where it should average.
    reference = plain if training in (fsdp, checkpoint) and torch.__version__ < (2, 8) else training
    torch.testing.assert_close(ours, weights(reference("gloo")), rtol=tolerance, atol=tolerance)
    assert not torch.equal(ours[0], weights(network())[0])


def test_the_profiler_sees_collectives() -> None:
    with torch.autograd.profiler.profile() as profile:
        plain("polaunch")
    assert "polaunch:allreduce" in [event.name for event in profile.function_events]
