"""Starts a group's operations in the library, and tracks those that are not done."""

from __future__ import annotations

import struct
import sys
from collections import deque
from collections.abc import Sequence
from typing import Callable

import torch.distributed as dist
from torch import Tensor

from . import _native, _torch
from ._tensors import TYPES
from ._work import Work, forget_done

# Numbered as in bridge/collective.go.
ALL_REDUCE, REDUCE, BROADCAST, ALL_GATHER, REDUCE_SCATTER, GATHER = range(6)
SCATTER, ALL_TO_ALL, BARRIER, ALL_GATHER_BYTES, SEND, RECV = range(6, 12)

_REQUEST = struct.Struct("11q")
# On one host the ranks' own cores do a collective's work, so overlap with a backward pass gains
# nothing. The pass waits so many seconds for the others, which also keeps hooks' callbacks in order.
_BACKWARD_PATIENCE = 1.0
# An exit waits so many seconds for work that nobody waited for, and that other ranks may need.
_EXIT_PATIENCE = 5.0

_open: set[Queue] = set()


class Queue:
    """A group of the library."""

    def __init__(self, group: int, one_host: bool) -> None:
        self.group, self._one_host = group, one_host
        self._collectives: deque[Work] = deque()
        self._sends: deque[Work] = deque()
        self._receives: deque[Work] = deque()
        self._interrupted = False
        _open.add(self)

    def start(
        self,
        op: int,
        src: Tensor | None = None,
        dst: Tensor | None = None,
        blocking: bool = False,
        reduction: int = 0,
        peer: int = 0,
        tag: int = 0,
        counts: Sequence[int] = (),
    ) -> list[int]:
        """Start an operation on contiguous tensors. Return its id, or none if it has succeeded already."""
        typed = dst if src is None else src
        element = 0 if typed is None else TYPES.get(typed.dtype, 0)
        patience = _native.SLICE_MS if blocking or _torch.in_backward() else 0
        request = _REQUEST.pack(
            self.group, element, op, reduction, peer, tag, patience,
            0 if src is None else src.data_ptr(), 0 if src is None else src.nbytes,
            0 if dst is None else dst.data_ptr(), 0 if dst is None else dst.nbytes,
        )  # fmt: skip
        if counts and typed is not None:
            scale = 1 if element else typed.element_size()
            request += struct.pack(f"{len(counts)}q", *(count * scale for count in counts))
        library, operation = _native.library(), _native.new_id()
        _native.in_use[operation] = src, dst
        if library.polaunch_collective(operation, request, len(request)):
            del _native.in_use[operation]
            return []
        return [operation]

    def collective(
        self, operations: list[int], outputs: list[Tensor], blocking: bool, then: Callable[[bytes], None] | None = None
    ) -> Work:
        """Return the handle of a collective, having waited for it if the caller is about to."""
        work = Work(operations, outputs, then)
        if operations or self._collectives:
            work.backlog = self._collectives
            work.backlog.append(work)
            try:
                if blocking or not operations:
                    work.settle()
                elif _torch.in_backward() and not (self._one_host and work.settle(_BACKWARD_PATIENCE)):
                    _torch.before_reducer_waits(work.settle)
            except BaseException:
                self._interrupted = True
                raise
            forget_done(self._collectives)
        else:
            work.settle()
        return work

    def message(self, op: int, work: Work) -> Work:
        """Keep a send or a receive until it is done, even if the caller does not."""
        works = self._sends if op == SEND else self._receives
        works.rotate(-1)  # so that one that is never matched does not keep all later ones
        forget_done(works)
        works.append(work)
        return work

    def drain(self, seconds: float) -> bool:
        """Wait for the work that other ranks depend on, and report whether it is all done."""
        return all(work.settle(seconds) for work in [*self._collectives, *self._sends])

    def abort(self, why: str) -> None:
        _native.control("abort", group=self.group, text=why)

    def close(self) -> None:
        if self not in _open or _native.forked():
            return
        # A script that cleans up after an exception must not wait for ranks that will never come.
        if not self.drain(0 if self._interrupted or sys.exc_info()[0] else float("inf")):
            self.abort("the process group was destroyed during an operation")
        _open.discard(self)
        try:
            _native.control("close", group=self.group)
        except dist.DistBackendError:
            pass  # the operations that failed have raised it
        for work in [*self._collectives, *self._sends, *self._receives]:
            work.settle(0)


def _drain_all() -> None:
    if not _native.uncaught():
        all(queue.drain(_EXIT_PATIENCE) for queue in list(_open) if not queue._interrupted)


_native.before_exit.append(_drain_all)
