"""Tells the agent where this process's threads are, for polaunch stacks and the diagnosis of a hang.

The other half, and the protocol, are in launcher/internal/python/stacks.go.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import select
import signal
import threading

_VARIABLE = "POLAUNCH_STACKS"


def inherited(variable: str) -> int | None:
    """Return the descriptor of an agent's socket, unless a process in between has closed it."""
    try:
        fd, inode = map(int, os.environ[variable].split(":"))
        return fd if os.fstat(fd).st_ino == inode else None
    except (KeyError, ValueError, OSError):
        return None


def serve() -> None:
    """Answer the agent from now on, if there is one."""
    fd = inherited(_VARIABLE) if _VARIABLE in list(os.environ) else None  # a lookup would count for --preload
    if fd is None:
        return
    del os.environ[_VARIABLE]  # children are not the instance
    os.set_inheritable(fd, False)
    os.set_blocking(fd, False)  # the agent reads only when it has asked
    faulthandler.register(signal.SIGWINCH, fd, chain=callable(signal.getsignal(signal.SIGWINCH)))
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    threading.Thread(target=_answer, args=(fd,), name="polaunch-stacks", daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _answer(fd: int) -> None:
    with contextlib.suppress(OSError):  # the agent has gone
        os.write(fd, b"%d\n" % os.getpid())
        while select.select([fd], [], []) and os.read(fd, 64):
            faulthandler.dump_traceback(fd)
            os.write(fd, b"\0")
