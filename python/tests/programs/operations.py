"""Every rank runs these tests, with pytest, on three ranks. Each can work out what the others hold."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ReduceOp

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
RANKS = range(SIZE)
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]

Layout = Callable[[Tensor], Tensor]
LAYOUTS: dict[str, Layout] = {
    "contiguous": lambda t: t.clone(),
    "transposed": lambda t: t.T.contiguous().T,
    "strided": lambda t: torch.stack([t, t], -1)[..., 1],
    "differs by rank": lambda t: t.T.contiguous().T if RANK else t.clone(),
    "parameter": lambda t: torch.nn.Parameter(t.clone(), t.is_floating_point() and t.element_size() > 1),
}


@pytest.fixture(scope="session", autouse=True)
def world() -> Iterator[None]:
    dist.init_process_group("polaunch", timeout=timedelta(seconds=60))
    yield
    dist.destroy_process_group()


def held(rank: int, dtype: torch.dtype = torch.float32, rows: int = 3) -> Tensor:
    values = torch.randint(5, (rows, 4), generator=torch.Generator().manual_seed(rank))
    return (values + 1j * rank if dtype.is_complex else values).to(dtype)


def same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and a.detach().resolve_conj().tolist() == b.tolist()


def call(asynchronous: bool, operation: Callable[..., Any], *args: Any, **named: Any) -> None:
    if work := operation(*args, **named, async_op=asynchronous):
        work.wait()
        assert work.is_completed() and work.is_success()


REDUCTIONS = [(ReduceOp.SUM, torch.add), (ReduceOp.PRODUCT, torch.mul)]
REDUCTIONS += [(ReduceOp.MIN, torch.minimum), (ReduceOp.MAX, torch.maximum)]
BITWISE = [(ReduceOp.BAND, torch.bitwise_and), (ReduceOp.BOR, torch.bitwise_or), (ReduceOp.BXOR, torch.bitwise_xor)]


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, torch.complex64], ids=str)
@pytest.mark.parametrize("asynchronous", [False, True])
def test_reductions(dtype: torch.dtype, asynchronous: bool) -> None:
    reductions = REDUCTIONS[:1] if dtype.is_complex else REDUCTIONS + BITWISE * (dtype in INTEGERS)
    for (op, combine), layout in itertools.product(reductions, LAYOUTS.values()):
        want = functools.reduce(combine, [held(rank, dtype) for rank in RANKS])
        call(asynchronous, dist.all_reduce, data := layout(held(RANK, dtype)), op)
        assert same(data, want)
        call(asynchronous, dist.reduce, data := layout(held(RANK, dtype)), 1, op)
        assert same(data, want if RANK == 1 else held(RANK, dtype))
        part, whole = layout(held(9, dtype, 1)), layout(held(RANK, dtype))
        call(asynchronous, dist.reduce_scatter_tensor, part, whole, op)
        assert same(part, want[RANK : RANK + 1]) and same(whole, held(RANK, dtype))
        rows = [2, 0, 1]
        call(asynchronous, dist.reduce_scatter, part := held(9, dtype, rows[RANK]), list(whole.split(rows)), op)
        assert same(part, want.split(rows)[RANK])


def test_mean_and_order_of_the_sum() -> None:
    x = [torch.randn(100_000, generator=torch.Generator().manual_seed(rank)) for rank in RANKS]
    dist.all_reduce(data := x[RANK].clone(), ReduceOp.AVG)
    assert torch.equal(data, ((x[0] + x[1]) + x[2]) / 3)


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.uint32, torch.complex128], ids=str)
@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("asynchronous", [False, True])
def test_movements(dtype: torch.dtype, name: str, asynchronous: bool) -> None:
    def own(rank: int = RANK, rows: int = 3) -> Tensor:
        return LAYOUTS[name](held(rank, dtype, rows))

    everything = [held(rank, dtype) for rank in RANKS]
    call(asynchronous, dist.broadcast, data := own(), 2)
    assert same(data, everything[2])
    call(asynchronous, dist.all_gather, parts := [own(9, rank) for rank in RANKS], own(rows=RANK))
    assert all(same(parts[rank], held(rank, dtype, rank)) for rank in RANKS)
    call(asynchronous, dist.all_gather_into_tensor, data := own(9, 9), own())
    assert same(data, torch.cat(everything))
    parts = [own(9) for _ in RANKS]
    call(asynchronous, dist.gather, own(), parts if RANK == 1 else None, 1)
    assert RANK != 1 or all(map(same, parts, everything))
    call(asynchronous, dist.scatter, data := own(9), parts if RANK == 1 else None, 1)
    assert same(data, everything[RANK])
    call(asynchronous, dist.all_to_all_single, data := own(), data)
    assert same(data, torch.stack(everything)[:, RANK])
    call(asynchronous, dist.all_to_all_single, data := own(9, SIZE * RANK), own(), [RANK] * SIZE, [0, 1, 2])
    assert same(data, torch.cat([t.split([0, 1, 2])[RANK] for t in everything]))
    call(asynchronous, dist.all_to_all, parts := [own(9, 1) for _ in RANKS], list(own().split(1)))
    assert all(same(parts[rank], everything[rank][RANK : RANK + 1]) for rank in RANKS)
    batch = [dist.P2POp(dist.isend, own(), NEXT), dist.P2POp(dist.irecv, data := own(9), PREVIOUS)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert same(data, everything[PREVIOUS])


def test_odd_tensors() -> None:
    dist.all_reduce(torch.empty(0, 3))
    dist.all_reduce(scalar := torch.tensor(RANK))
    assert scalar == 3
    dist.all_reduce(unaligned := torch.frombuffer(bytearray(401), dtype=torch.float32, offset=1).fill_(1))
    assert unaligned.tolist() == [3] * 100
    with torch.inference_mode():
        inferred = held(RANK).T
    dist.broadcast(inferred, 0)
    assert same(inferred, held(0).T)
    dist.all_gather_into_tensor(out := torch.empty(6), torch.tensor(float(RANK)).expand(2))
    assert out.tolist() == [0, 0, 1, 1, 2, 2]
    dist.all_gather_into_tensor(out, out[2 * RANK : 2 * RANK + 2].add_(1))
    assert out.tolist() == [1, 1, 2, 2, 3, 3]
    dist.group.WORLD.allreduce([conjugate := held(RANK, torch.complex64).conj()]).wait()
    assert same(conjugate, sum(held(rank, torch.complex64) for rank in RANKS).conj_physical())


def test_sparse() -> None:
    dense = [held(rank) * (held(rank + 7) > 2) * (rank != 1) for rank in RANKS]
    for dimensions in 1, 2:
        work = dist.all_reduce(data := dense[RANK].to_sparse(dimensions), async_op=True)
        assert same(work.get_future().wait()[0].to_dense(), sum(dense)) and same(data.to_dense(), sum(dense))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_coalesced_and_short_forms() -> None:
    total, group = sum(held(rank) for rank in RANKS), dist.group.WORLD
    dist.all_reduce_coalesced(both := [held(RANK), held(RANK).T])
    assert same(both[0], total) and same(both[1], total.T)
    dist.all_gather_coalesced(lists := [[held(9), torch.empty(())] for _ in RANKS], [held(RANK), torch.tensor(1.0)])
    assert all(same(lists[rank][0], held(rank)) and lists[rank][1] == 1 for rank in RANKS)
    group.allreduce(both := [held(RANK), held(RANK)]).wait()
    assert same(both[0], 2 * total) and same(both[1], 2 * total)
    group.allreduce(data := torch.tensor(RANK), ReduceOp.MAX).wait()
    assert data == 2
    group.broadcast(data := torch.tensor(RANK), root=1).wait()
    assert data == 1


@pytest.mark.parametrize("backend", ["polaunch", "gloo"])
def test_the_gather_of_compiled_graphs(backend: str) -> None:
    functional, name = torch.ops._c10d_functional, dist.new_group(backend=backend).group_name
    out = functional.all_gather_into_tensor_out(held(RANK), SIZE, name, out=held(9, rows=9))
    assert same(functional.wait_tensor(out), torch.cat([held(rank) for rank in RANKS]))


def test_objects() -> None:
    dist.all_gather_object(found := [None] * SIZE, {"rank": RANK})
    assert found == [{"rank": rank} for rank in RANKS]
    dist.scatter_object_list(mine := [None], ["a", ["b"], 3], 0)
    assert mine == [["a", ["b"], 3][RANK]]
    dist.monitored_barrier(timeout=timedelta(seconds=60))


def test_tags_and_any_source() -> None:
    sends = [dist.isend(torch.tensor([RANK, tag]), NEXT, tag=tag) for tag in (1, 2, 3)]
    for tag in 3, 1, 2:
        assert dist.recv(data := torch.zeros(2, dtype=torch.int64), tag=tag) == PREVIOUS
        assert data.tolist() == [PREVIOUS, tag]
    assert all(send.wait() for send in sends)


def test_groups_entered_in_opposite_orders() -> None:
    groups = [dist.new_group(), dist.new_group()]
    data = [torch.ones(5), torch.full((7,), 2.0)]
    works = [dist.all_reduce(data[i], group=groups[i], async_op=True) for i in ([0, 1] if RANK else [1, 0])]
    torch.futures.wait_all([work.get_future() for work in works])
    assert data[0].tolist() == [3] * 5 and data[1].tolist() == [6] * 7
    for group in groups:
        dist.destroy_process_group(group)


def test_work_goes_on_with_nobody_waiting() -> None:
    parts = [torch.zeros(()) for _ in RANKS]
    if RANK == 0:
        work = dist.all_gather(parts, torch.ones(()), async_op=True)
        assert not work.is_completed()
        with pytest.raises(RuntimeError, match="timed out"):
            work.wait(timedelta(milliseconds=10))
        for peer in 1, 2:
            dist.send(torch.ones(1), peer)
    else:
        dist.recv(torch.ones(1), 0)
        dist.all_gather(parts, torch.ones(()), async_op=True)
    dist.barrier()
    assert parts == [1, 1, 1]


def test_a_callback_may_wait_for_another_future() -> None:
    def again(first: Any) -> Tensor:
        return dist.all_reduce(first.value()[0], async_op=True).get_future().wait()[0]

    time.sleep(RANK / 50)
    assert dist.all_reduce(torch.ones(()), async_op=True).get_future().then(again).wait() == 9


def test_subgroups_on_threads() -> None:
    pairs = {(a, b): dist.new_group([a, b]) for a in RANKS for b in RANKS if a < b}
    sums = {pair: torch.zeros(()) for pair in pairs if RANK in pair}

    def add(pair: tuple[int, int]) -> None:
        for _ in range(200):
            dist.all_reduce(data := torch.tensor(float(RANK)), group=pairs[pair])
            sums[pair] += data

    threads = [threading.Thread(target=add, args=(pair,)) for pair in sums]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert all(total == 200 * sum(pair) for pair, total in sums.items())


def freed() -> Tensor:
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


def fake() -> Tensor:
    return torch._subclasses.FakeTensorMode().from_tensor(torch.ones(4))


REFUSED: dict[str, Callable[[], Any]] = {
    "is on meta": lambda: dist.all_reduce(torch.ones(2, device="meta")),
    "not torch.sparse_coo": lambda: dist.broadcast(torch.ones(2).to_sparse(), 0),
    "not torch.sparse_csr": lambda: dist.all_reduce(torch.ones(2, 2).to_sparse_csr()),
    "not nested": lambda: dist.all_reduce(torch.nested.nested_tensor([torch.ones(2)])),
    "not quantized": lambda: dist.all_reduce(torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8)),
    "share memory": lambda: dist.all_reduce(torch.ones(1).expand(4)),
    "freed": lambda: dist.all_reduce(freed()),
    "FakeTensor has no memory": lambda: dist.all_reduce(fake()),
    "BAND with torch.float32": lambda: dist.all_reduce(torch.ones(2), ReduceOp.BAND),
    "SUM with torch.float8": lambda: dist.all_reduce(torch.ones(2).to(torch.float8_e5m2)),
    "only works with ReduceOp.SUM": lambda: dist.all_reduce(torch.ones(2).to_sparse(), ReduceOp.MAX),
    "invalid rank 7": lambda: dist.broadcast(torch.ones(2), 7),
    "expected 6 elements, not 5": lambda: dist.all_gather_into_tensor(torch.ones(5), torch.ones(2)),
    "2 entries for 3 ranks": lambda: dist.all_gather([torch.ones(2)] * 2, torch.ones(2)),
    "does not divide": lambda: dist.all_to_all_single(torch.ones(4), torch.ones(4)),
    "with itself": lambda: dist.irecv(torch.ones(4), RANK),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("why", REFUSED)
def test_a_refused_call_says_why_and_spoils_nothing(why: str) -> None:
    with pytest.raises((TypeError, ValueError), match=why):
        REFUSED[why]()
    dist.barrier()


def rejoin(backend: str = "polaunch") -> None:
    dist.destroy_process_group()
    dist.init_process_group(backend, timeout=timedelta(seconds=60))
    dist.all_reduce(data := torch.ones(()))
    assert data == SIZE


def test_another_device_keeps_its_backend() -> None:
    import torch.testing._internal.distributed.fake_pg  # noqa: F401  It stands in for NCCL.

    rejoin("cpu:polaunch,cuda:fake")
    assert dist.get_backend() == "cpu:polaunch,cuda:fake"
    for group in dist.group.WORLD, dist.new_group():
        assert group.name() == "polaunch" and group._get_backend(torch.device("cuda")) is not group
        with mock.patch.object(group, "other_devices") as others:
            dist.all_reduce(torch.ones(2, device="meta"), group=group)
            dist.all_reduce(torch.ones(2), group=group)
        assert others.allreduce.call_count == 1
    rejoin()


def test_ranks_that_disagree_are_named() -> None:
    with pytest.raises(dist.DistBackendError, match=r"rank 2 .*called allreduce #\d+ \(sum of 5 float32\)"):
        dist.all_reduce(torch.ones(5 if RANK == 2 else 4))
    rejoin()


def test_a_timeout_names_the_late_rank() -> None:
    hasty = dist.new_group(timeout=timedelta(seconds=0.5))
    dist.barrier()
    with pytest.raises(RuntimeError, match=r"timed out after 500ms: rank 1 .*did not arrive"):
        if RANK == 1:
            dist.recv(torch.ones(1), 0)
        dist.barrier(hasty, async_op=True).get_future().wait()
    rejoin()


def test_a_monitored_barrier_names_the_late_rank() -> None:
    with pytest.raises(RuntimeError, match="Rank 2 failed to pass monitoredBarrier in 500 ms"):
        if RANK == 2:
            dist.recv(torch.ones(1), 1)
        dist.monitored_barrier(timeout=timedelta(seconds=0.5))
    rejoin()
