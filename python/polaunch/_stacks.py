"""Tells the agent where this process's threads are, for polaunch stacks and the diagnosis of a hang.

The other half, and the protocol, are in launcher/internal/agent/stacks.go.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import threading
import traceback

_VARIABLE = "POLAUNCH_STACKS"
_THREAD = "polaunch-stacks"
# Few programs use the real-time signals. macOS has none.
_SIGNAL = getattr(signal, "SIGRTMAX", signal.SIGPROF + 3) - 3


def inherited(variable: str) -> int | None:
    """Return the descriptor of an agent's socket, unless a process in between has closed it."""
    try:
        fd, inode = map(int, os.environ[variable].split(":"))
        return fd if os.fstat(fd).st_ino == inode else None
    except (KeyError, ValueError, OSError):
        return None


def serve() -> None:
    """Answer the agent from now on, if there is one."""
    fd = inherited(_VARIABLE)
    if fd is None:
        return
    del os.environ[_VARIABLE]  # children are not the instance
    os.set_inheritable(fd, False)
    # A thread cannot answer while C code holds the GIL. The agent then sends the signal.
    faulthandler.register(_SIGNAL, fd)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    threading.Thread(target=_answer, args=(fd,), name=_THREAD, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _answer(fd: int) -> None:
    try:
        with open(fd, "wb", closefd=False) as agent:
            agent.write(b"%d %d\n" % (os.getpid(), _SIGNAL))
            agent.flush()
            while os.read(fd, 64):
                agent.write(_describe().encode(errors="replace") + b"\0")
                agent.flush()
    except OSError:
        pass  # the agent has gone


def _describe() -> str:
    frames, threads = sys._current_frames(), []
    for thread in threading.enumerate():
        if thread.ident in frames and not thread.name.startswith("polaunch-"):
            stack = traceback.extract_stack(frames[thread.ident])
            own = [frame for frame in stack if os.path.dirname(frame.filename) != os.path.dirname(__file__)]
            lines = [f'  File "{f.filename}", line {f.lineno}, in {f.name}\n    {f.line}'.rstrip() for f in own]
            threads.append("\n".join([f"{thread.name} (most recent call last):", *lines]))
    return "\n".join(threads)
