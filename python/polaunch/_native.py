"""Calls libpolaunch. Its other half is cmd/libpolaunch/internal/bridge.

A request starts an operation under an id, and no call waits for long, so that Python's
signal handlers run. A forked child never enters the library: Go does not survive a fork.
"""

from __future__ import annotations

import atexit
import ctypes
import itertools
import json
import math
import os
import signal
import sys
import threading
import time
from typing import Any, Callable

from torch.distributed import DistBackendError

from ._stacks import inherited

SLICE_MS = 50  # the longest that one call waits
PERMANENT, PEER = 2, 5  # as in fault.Kind

_TIMEOUT_HINT = "; if that is no fault, raise the timeout of the process group, or --collective-timeout"

new_id = itertools.count(1).__next__
# What each unfinished operation reads or writes, which must outlive an interrupted caller.
in_use: dict[int, Any] = {}
# Called before the library leaves its worlds at exit, and after.
before_exit: list[Callable[[], None]] = []
after_exit: list[Callable[[], None]] = []

_loading = threading.Lock()
_library: ctypes.CDLL | None = None
_forked = False
_failures: dict[str, int] = {}  # the kind of each error so far, by its text


def launched() -> bool:
    """Report whether this process can be an instance of a polaunch job."""
    return not _forked and inherited("POLAUNCH_AGENT") is not None


def forked() -> bool:
    """Report whether this is a forked child of a process that had loaded the library."""
    return _forked


def library() -> ctypes.CDLL:
    if _library is None:
        _load()
    assert _library is not None
    return _library


def _load() -> None:
    global _library
    if _forked:
        raise DistBackendError(
            "polaunch cannot be used in a process that was forked from one that uses it; "
            "start the process with the multiprocessing method 'spawn'"
        )
    with _loading:
        if _library is not None:
            return
        # Go's threads keep the mask under which they start, and so never run another library's handler.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            loaded = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "bin", "libpolaunch.so"))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        for name in "collective", "control", "wait", "finish", "commit":
            entry = getattr(loaded, f"polaunch_{name}")
            entry.argtypes, entry.restype = (ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64), ctypes.c_int64
        os.register_at_fork(after_in_child=_disown)
        atexit.register(_exit)
        _library = loaded
        if launched():
            control("agent", text=os.environ["POLAUNCH_AGENT"])


def _disown() -> None:
    global _library, _forked
    _library, _forked = None, True


def wait(operation: int, seconds: float = math.inf) -> int | None:
    """Return the size of an operation's result once it is done, or None if it is not done in time."""
    deadline = time.monotonic() + seconds
    while (size := library().polaunch_wait(operation, None, math.ceil(min(seconds * 1000, SLICE_MS)))) < 0:
        if (seconds := deadline - time.monotonic()) <= 0:
            return None
    return size


def finish(operation: int, size: int) -> bytes:
    """Return the result of an operation that is done, or raise its error."""
    result = ctypes.create_string_buffer(size)
    status = library().polaunch_finish(operation, result, size)
    in_use.pop(operation, None)
    if status:
        text = failure(result.raw.decode(errors="replace"), status - 1)
        raise DistBackendError(text + _TIMEOUT_HINT * (" timed out after " in text))
    return result.raw


def failure(text: str, kind: int) -> str:
    """Remember an error's kind, for the launcher to learn if the process dies of that error."""
    _failures[text] = kind
    if launched():
        library()  # it makes the report at exit, and on another backend nothing may have loaded it
    return text


def start(name: str, using: Any = None, **fields: Any) -> int:
    """Start a request that is not a call on tensors."""
    operation, request = new_id(), json.dumps({"name": name, **fields}).encode()
    in_use[operation] = using
    library().polaunch_control(operation, request, len(request))
    return operation


def result(operation: int) -> Any:
    return json.loads(finish(operation, wait(operation) or 0))


def control(name: str, using: Any = None, **fields: Any) -> Any:
    return result(start(name, using, **fields))


def uncaught() -> BaseException | None:
    """Return the exception of which the process is dying."""
    return getattr(sys, "last_value", None)


def _exit() -> None:
    if _forked:
        return
    # PyTorch's C++ passes an error on as text, in an exception of its own.
    text = str(uncaught() or "")
    if launched() and (cause := next((known for known in _failures if known in text), None)):
        control("report", text=cause, kind=_failures[cause])
    try:
        for call in before_exit:
            call()
    finally:
        control("exit")
    for call in after_exit:
        call()
