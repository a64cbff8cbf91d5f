"""The process group: PyTorch's operations in terms of the library's."""

from __future__ import annotations

import functools
import time
import zlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch import Tensor

from . import _native, _queue, _reductions, _rendezvous, _tensors, _torch
from ._queue import Queue
from ._tensors import checked, contiguous, empty, join, require_count, require_one_type, spread
from ._work import Work

_ANY_SOURCE = -1
_MONITOR_TAG = 1 << 40  # PyTorch's tags are 32 bits wide

Then = Callable[[bytes], None]


def create(options: Any, _: Any) -> Group:
    """Make a group for init_process_group or new_group."""
    rank, size, seconds = options.group_rank, options.group_size, options.timeout.total_seconds()
    number, parent, ranks = _native.new_id(), dist.group.WORLD, list(options.global_ranks_in_group)
    if ranks and isinstance(parent, Group):
        one_host = _native.control("subgroup", group=number, parent=parent.queue.group, ranks=ranks)
    else:
        one_host = _rendezvous.connect(number, options.store, rank, size, seconds)
    group = Group(options.store, rank, size, Queue(number, one_host))
    group.set_timeout(options.timeout)
    return group


def operation(method: Callable[..., Work]) -> Callable[..., Any]:
    """Leave an operation on another device's tensors to that device's backend, if the group has one.

    Show any other to the profiler.
    """

    @functools.wraps(method)
    def dispatch(self: Group, *args: Any, **named: Any) -> Any:
        if self.other_devices is not None and not _on_cpu([*args, *named.values()]):
            return _torch.method(self.other_devices, method.__name__)(*args, **named)
        if _torch.profiling():
            with torch.profiler.record_function(f"polaunch:{method.__name__}"):
                return method(self, *args, **named)
        return method(self, *args, **named)

    return dispatch


def _on_cpu(value: Any) -> bool:
    """Look at tensors, and at a barrier's options."""
    if isinstance(value, (list, tuple)):
        return all(map(_on_cpu, value))
    return getattr(getattr(value, "device", None), "type", "cpu") == "cpu"


# A group's methods also take a bare tensor for a list of one, and a root or a reduction for the options.


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _single(name: str, tensors: Any, written: bool = False) -> Tensor:
    if len(tensors := _listed(tensors)) != 1:
        raise ValueError(f"{name} takes one tensor on each rank, not {len(tensors)}")
    return checked(tensors[0], written)


def _reduce_op(opts: Any) -> Any:
    return dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)


def _blocking(opts: Any) -> bool:
    return not getattr(opts, "asyncOp", True)


def _spreading(*pairs: tuple[Tensor, Sequence[Tensor]]) -> Then:
    def then(_: bytes) -> None:
        for whole, tensors in pairs:
            spread(whole, tensors)

    return then


@_torch.uncompiled
class Group(_torch.ProcessGroup):
    def __init__(self, store: dist.Store, rank: int, size: int, queue: Queue) -> None:
        super().__init__(store, rank, size)
        self.queue, self._rank, self._size = queue, rank, size

    def _peer(self, name: str, rank: int) -> int:
        if not 0 <= rank < self._size:
            raise ValueError(f"{name}: invalid rank {rank}: the group has {self._size}")
        return rank

    def _root(self, name: str, opts: Any) -> int:
        return self._peer(name, getattr(opts, "rootRank", opts) or 0)

    def _per_rank(self, name: str, lists: Any, like: Tensor, written: bool = False) -> list[Tensor]:
        """Check a list that has a tensor for each rank."""
        if len(lists) == 1 and not isinstance(lists[0], Tensor):
            lists = lists[0]
        if len(lists) != self._size:
            raise ValueError(f"{name}: invalid tensor list: it has {len(lists)} entries for {self._size} ranks")
        tensors = [checked(tensor, written) for tensor in lists]
        require_one_type(name, like, *tensors)
        return tensors

    def _run(
        self, op: int, opts: Any, src: Tensor | None, dst: Tensor | None, outputs: list[Tensor], **more: Any
    ) -> Work:
        """Run one operation, whose dst is the outputs' own memory or is spread over them afterwards."""
        blocking = _blocking(opts)
        started = self.queue.start(op, src, dst, blocking, **more)
        in_place = dst is None or len(outputs) == 1 and dst is outputs[0]
        return self.queue.collective(started, outputs, blocking, None if in_place else _spreading((dst, outputs)))

    @operation
    def allreduce(self, tensors: Any, opts: Any = None, op: Any = None) -> Work:
        tensors, opts = _listed(tensors), op if opts is None else opts
        if tensors[0].is_sparse:
            return self._allreduce_sparse(tensors, opts)
        return self._reduce(_queue.ALL_REDUCE, tensors, opts, _reduce_op(opts), 0)

    @operation
    def reduce(self, tensors: Any, opts: Any = None, op: Any = None, root: int = 0) -> Work:
        root = self._root("reduce", root if opts is None else opts)
        reduce_op = _reduce_op(opts if hasattr(opts, "reduceOp") else op)
        return self._reduce(_queue.REDUCE, [_single("reduce", tensors)], opts, reduce_op, root)

    def _reduce(self, op: int, tensors: list[Tensor], opts: Any, reduce_op: Any, root: int) -> Work:
        tensors, blocking = [checked(tensor, True) for tensor in tensors], _blocking(opts)
        reduction = _reductions.number(reduce_op, tensors[0])
        if len(tensors) > 1:
            require_one_type("allreduce", *tensors)
            for tensor in tensors:
                require_count("allreduce", tensor, tensors[0].numel())
        data = contiguous(tensors[0]) if len(tensors) == 1 else _reductions.fold(tensors, reduction)
        started = self.queue.start(op, None, _reductions.real(data), blocking, reduction, root)
        then = None if data is tensors[0] else _spreading(*((data, [tensor]) for tensor in tensors))
        return self.queue.collective(started, tensors, blocking, then)

    def _allreduce_sparse(self, tensors: list[Tensor], opts: Any) -> Work:
        first, blocking = tensors[0], _blocking(opts)
        if not first.is_cpu:
            checked(first)
        if _reductions.number(_reduce_op(opts), first) != _reductions.SUM:
            raise ValueError("allreduce of sparse tensors only works with ReduceOp.SUM")
        packed = _tensors.pack_sparse(functools.reduce(torch.add, tensors))
        form = zlib.crc32(repr((first.shape, first.sparse_dim(), first.dtype)).encode())

        def then(gathered: bytes) -> None:
            total = _tensors.sum_sparse(gathered, self._size, first)
            with torch.no_grad():
                for tensor in tensors:
                    tensor.copy_(total)

        return self.queue.collective(
            self.queue.start(_queue.ALL_GATHER_BYTES, packed, tag=form), tensors, blocking, then
        )

    @operation
    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        tensors, blocking = [checked(tensor, True) for tensor in tensors], _blocking(opts)
        require_one_type("allreduce_coalesced", *tensors)
        reduction, data = _reductions.number(_reduce_op(opts), tensors[0]), join(tensors)
        started = self.queue.start(_queue.ALL_REDUCE, None, _reductions.real(data), blocking, reduction)
        return self.queue.collective(started, tensors, blocking, _spreading((data, tensors)))

    @operation
    def broadcast(self, tensors: Any, opts: Any = None, root: int = 0) -> Work:
        root, blocking = self._root("broadcast", root if opts is None else opts), _blocking(opts)
        tensors = [checked(tensor, root != self._rank) for tensor in _listed(tensors)]
        source = tensors[getattr(opts, "rootTensor", 0)]
        data = contiguous(source)
        copies = [(data, [tensor]) for tensor in tensors if root != self._rank or tensor is not source]
        started = self.queue.start(_queue.BROADCAST, None, data, blocking, peer=root)
        return self.queue.collective(started, tensors, blocking, _spreading(*copies))

    @operation
    def allgather(self, output_lists: Any, inputs: Any, opts: Any = None) -> Work:
        own = _single("allgather", inputs)
        outputs = self._per_rank("allgather", output_lists, own, True)
        require_count("allgather", outputs[self._rank], own.numel())
        counts = [output.numel() for output in outputs]
        return self._run(_queue.ALL_GATHER, opts, contiguous(own), empty(sum(counts), own), outputs, counts=counts)

    @operation
    def allgather_coalesced(self, output_lists: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        inputs = [checked(tensor) for tensor in inputs]
        if len(output_lists) != self._size:
            raise ValueError("allgather_coalesced: output lists should be equal to world size")
        if any([output.shape for output in outputs] != [own.shape for own in inputs] for outputs in output_lists):
            raise ValueError("allgather_coalesced: invalid output size: each list must have the inputs' shapes")
        outputs = [checked(output, True) for outputs in output_lists for output in outputs]
        require_one_type("allgather_coalesced", *inputs, *outputs)
        own = join(inputs)
        return self._run(_queue.ALL_GATHER, opts, own, empty(own.numel() * self._size, own), outputs)

    @operation
    def all_gather_single(self, output: Tensor, own: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [own], opts)

    @operation
    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        outputs, inputs = self._wholes_and_parts("all_gather_into_tensor", outputs, inputs, True)
        started, copies, blocking = [], [], _blocking(opts)
        for output, own in zip(outputs, inputs):
            copies.append((data := contiguous(output), [output]))
            started += self.queue.start(_queue.ALL_GATHER, contiguous(own), data, blocking)
        return self.queue.collective(started, outputs, blocking, _spreading(*copies))

    def _wholes_and_parts(
        self, name: str, wholes: list[Tensor], parts: list[Tensor], gathering: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        if len(wholes) != len(parts):
            raise ValueError(f"{name} takes as many outputs as inputs")
        wholes, parts = [checked(t, gathering) for t in wholes], [checked(t, not gathering) for t in parts]
        for whole, part in zip(wholes, parts):
            require_one_type(name, whole, part)
            require_count(name, whole, part.numel() * self._size)
        return wholes, parts

    @operation
    def reduce_scatter(self, outputs: Any, input_lists: Any, opts: Any = None, op: Any = None) -> Work:
        output, opts = _single("reduce_scatter", outputs, True), op if opts is None else opts
        inputs = self._per_rank("reduce_scatter", input_lists, output)
        require_count("reduce_scatter", output, inputs[self._rank].numel())
        return self._reduce_scatter([(output, join(inputs), [tensor.numel() for tensor in inputs])], opts)

    @operation
    def reduce_scatter_single(self, output: Tensor, whole: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [whole], opts)

    @operation
    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        inputs, outputs = self._wholes_and_parts("reduce_scatter_tensor", inputs, outputs, False)
        # The library reduces in place, and the inputs must stay as they are.
        parts = [(output, join([whole]), [output.numel()] * self._size) for output, whole in zip(outputs, inputs)]
        return self._reduce_scatter(parts, opts)

    def _reduce_scatter(self, parts: list[tuple[Tensor, Tensor, list[int]]], opts: Any) -> Work:
        reductions = [_reductions.number(_reduce_op(opts), output) for output, _, _ in parts]
        started, copies, blocking = [], [], _blocking(opts)
        for (output, data, counts), reduction in zip(parts, reductions):
            copies.append((data.split(counts)[self._rank], [output]))
            counts = [count * (1 + data.is_complex()) for count in counts]
            data = _reductions.real(data)
            started += self.queue.start(_queue.REDUCE_SCATTER, None, data, blocking, reduction, counts=counts)
        return self.queue.collective(started, [output for output, _, _ in parts], blocking, _spreading(*copies))

    @operation
    def gather(self, output_lists: Any, inputs: Any, opts: Any = None, root: int = 0) -> Work:
        own, root = _single("gather", inputs), self._root("gather", root if opts is None else opts)
        if root != self._rank:
            return self._run(_queue.GATHER, opts, contiguous(own), None, [], peer=root)
        outputs = self._per_rank("gather", output_lists, own, True)
        for output in outputs:
            require_count("gather", output, own.numel())
        return self._run(_queue.GATHER, opts, contiguous(own), empty(own.numel() * self._size, own), outputs, peer=root)

    @operation
    def gather_single(self, output: Tensor, own: Tensor, opts: Any = None) -> Work:
        if (root := self._root("gather", opts)) != self._rank:
            return self.gather([], own, opts)
        (output,), (own,) = self._wholes_and_parts("gather", [output], [own], True)
        src, dst = contiguous(own), contiguous(output)
        return self._run(_queue.GATHER, opts, _tensors.apart(src, dst), dst, [output], peer=root)

    @operation
    def scatter(self, outputs: Any, input_lists: Any, opts: Any = None, root: int = 0) -> Work:
        own, root = _single("scatter", outputs, True), self._root("scatter", root if opts is None else opts)
        inputs = self._per_rank("scatter", input_lists, own) if root == self._rank else []
        for tensor in inputs:
            require_count("scatter", tensor, own.numel())
        return self._run(_queue.SCATTER, opts, join(inputs) if inputs else None, contiguous(own), [own], peer=root)

    @operation
    def all_to_all_single(
        self, output: Tensor, whole: Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None
    ) -> Work:
        output, whole = checked(output, True), checked(whole)
        require_one_type("all_to_all_single", output, whole)
        counts = self._split(whole, input_rows) + self._split(output, output_rows)
        src, dst = contiguous(whole), contiguous(output)
        # One rank may give sizes where another leaves them out, so counts always travel.
        return self._run(_queue.ALL_TO_ALL, opts, _tensors.apart(src, dst), dst, [output], counts=counts)

    def _split(self, tensor: Tensor, rows: list[int]) -> list[int]:
        if tensor.dim() == 0 or not rows and len(tensor) % self._size:
            raise ValueError("all_to_all_single: the tensor's dim 0 does not divide equally across the group")
        rows = rows or [len(tensor) // self._size] * self._size
        if len(rows) != self._size or sum(rows) != len(tensor) or min(rows) < 0:
            raise ValueError(f"all_to_all_single: the split sizes {rows} do not cut {len(tensor)} rows for each rank")
        return [int(count) * tensor.shape[1:].numel() for count in rows]

    @operation
    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        inputs = self._per_rank("all_to_all", inputs, inputs[0])
        outputs = self._per_rank("all_to_all", outputs, inputs[0], True)
        counts = [tensor.numel() for tensor in inputs + outputs]
        dst = empty(sum(counts[self._size :]), inputs[0])
        return self._run(_queue.ALL_TO_ALL, opts, join(inputs), dst, outputs, counts=counts)

    @operation
    def barrier(self, opts: Any = None) -> Work:
        return self._run(_queue.BARRIER, opts, None, None, [])

    def _other(self, name: str, rank: int) -> int:
        if self._peer(name, rank) == self._rank:
            raise ValueError(f"{name}: rank {rank} cannot exchange a message with itself")
        return rank

    @operation
    def send(self, tensors: list[Tensor], dstRank: int, tag: int = 0) -> Work:
        own = _single("send", tensors)
        started = self.queue.start(_queue.SEND, contiguous(own), peer=self._other("send", dstRank), tag=tag)
        return self.queue.message(_queue.SEND, Work(started, [own]))

    @operation
    def recv(self, tensors: list[Tensor], srcRank: int, tag: int = 0) -> Work:
        return self._recv(tensors, self._other("recv", srcRank), tag)

    @operation
    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Work:
        return self._recv(tensors, _ANY_SOURCE, tag)

    def _recv(self, tensors: list[Tensor], source: int, tag: int) -> Work:
        own = _single("recv", tensors, True)
        data = contiguous(own)
        started = self.queue.start(_queue.RECV, None, data, peer=source, tag=tag)
        return self.queue.message(_queue.RECV, Work(started, [own], _spreading((data, [own]))))

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """A barrier at which rank 0 names those that do not come in time."""
        token, others = [torch.zeros(1, device="cpu")], range(1, self._size)
        if self._rank:
            self.send(token, 0, _MONITOR_TAG).wait()
            self.recv(token, 0, _MONITOR_TAG).wait()
            return
        seconds = (self._timeout if timeout is None else timeout).total_seconds()
        deadline = time.monotonic() + seconds
        arrivals = {rank: self.recv([token[0].clone()], rank, _MONITOR_TAG) for rank in others}
        late = [rank for rank in others if not arrivals[rank].settle(max(deadline - time.monotonic(), 0))]
        if late := late or [rank for rank in others if arrivals[rank].exception()]:
            who = f"Ranks {', '.join(map(str, late))}" if wait_all_ranks else f"Rank {late[0]}"
            why = f"[Rank 0]: {who} failed to pass monitoredBarrier in {seconds * 1000:.0f} ms"
            self.queue.abort(why)
            raise dist.DistBackendError(why)
        for release in [self.send(token, rank, _MONITOR_TAG) for rank in others]:
            release.wait()

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout
        _native.control("timeout", group=self.queue.group, seconds=timeout.total_seconds())

    def abort(self) -> None:
        self.queue.abort("the process group was aborted")
        if self.other_devices is not None:
            self.other_devices.abort()
        self.queue.close()

    def shutdown(self) -> None:
        self.queue.close()
        if self.other_devices is not None:
            self.other_devices.shutdown()


_torch.add_older_names(Group)
