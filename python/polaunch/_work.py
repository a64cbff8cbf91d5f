"""The handles that asynchronous operations return."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Callable

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from . import _native, _torch

_waiters: set[threading.Thread] = set()


@_torch.uncompiled
class Work(dist.Work):
    """Operations of the library, and what is left for Python to do once they are done.

    Whichever thread first sees that they are done does that.
    """

    def __init__(
        self, operations: Sequence[int], outputs: list[Tensor], then: Callable[[bytes], None] | None = None
    ) -> None:
        super().__init__()
        self._operations, self._outputs, self._then = list(operations), outputs, then
        self._finishing = threading.RLock()
        self._done = False
        self._reply = b""
        self._error: Exception | None = None
        self._future: Future[list[Tensor]] | None = None
        # The group's collectives that are not known to be done. Those before this one end with it.
        self.backlog: deque[Work] | None = None

    def settle(self, seconds: float = math.inf) -> bool:
        """Wait for so long at most, and report whether the work is done, in success or failure."""
        while not self._done:
            oldest = self._operations[:1]
            size = _native.wait(oldest[0], seconds) if oldest else 0
            if size is None:
                return False
            with self._finishing:
                if not self._done and oldest == self._operations[:1]:
                    self._advance(size)
        return True

    def _advance(self, size: int) -> None:
        try:
            if self._operations:
                self._reply = _native.finish(self._operations.pop(0), size)
            if not self._operations and self._then and not self._error:
                self._then(self._reply)
        except (RuntimeError, ValueError) as error:
            self._error = self._error or error
        if not self._operations:
            self._done, self._then = True, None

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._done and not self.settle(timeout.total_seconds() if timeout else math.inf):
            raise dist.DistBackendError(f"Operation timed out: it is still under way after {timeout}")
        if self.backlog:
            forget_done(self.backlog)
        if self._error:
            raise self._error
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self.settle(0)

    def is_success(self) -> bool:
        return self.settle(0) and not self._error

    def exception(self) -> Exception | None:
        self.settle(0)
        return self._error

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def source_rank(self) -> int:
        self.wait()
        return int(self._reply)

    _source_rank = source_rank

    def get_future(self) -> Future[list[Tensor]]:
        with self._finishing:
            if self._future is None:
                self._future = self._make_future()
            return self._future

    def _make_future(self) -> Future[list[Tensor]]:
        trigger: Future[Any] = Future()
        if self.is_success():
            trigger.set_result(self._outputs)
            return trigger
        # C++ would take what set_exception stores for a result. A callback that raises is an error there too.
        future = trigger.then(lambda _: self.result())

        def complete() -> None:
            self.settle()
            trigger.set_result(None)
            _waiters.discard(waiter)

        # Each future has a thread, since its callbacks may wait for other futures.
        waiter = threading.Thread(target=complete, name="polaunch-future", daemon=True)
        _waiters.add(waiter)
        waiter.start()
        return future


def forget_done(works: deque[Work]) -> None:
    try:
        while (oldest := works[0]).settle(0):
            works.remove(oldest)
    except (IndexError, ValueError):
        pass  # it is empty, or another thread is at it


def _join_waiters() -> None:
    """A thread that is inside PyTorch when the interpreter ends aborts the process."""
    for waiter in list(_waiters):
        waiter.join(1)


_native.after_exit.append(_join_waiters)
