"""The process that imports modules once for a host, and forks that host's instances.

usage: python -m polaunch._preload MODULES (SCRIPT | -m MODULE) [ARGS]

The other half, and the protocol, are in launcher/internal/python/preload.go.
"""

from __future__ import annotations

import builtins
import contextlib
import ctypes
import gc
import importlib
import importlib.machinery
import json
import os
import runpy
import signal
import socket
import sys
import threading
import time
import traceback
import types
from typing import Any, NoReturn

from . import _stacks

_AGENT_FD = 3
_PR_SET_PDEATHSIG = 1
# The forks are given their own number, whatever a module has read.
_THREADS = "OMP_NUM_THREADS"


class Refusal(Exception):
    """A module cannot be preloaded."""


def _import_all(names: list[str]) -> dict[str, str]:
    """Import modules. Return the environment variables that they have read, and who read each first."""
    reads: dict[str, str] = {}
    environ: Any = type(os.environ)
    lookup = environ.__getitem__

    def noting(self: Any, variable: Any) -> Any:
        reads.setdefault(os.fsdecode(variable), name)
        return lookup(self, variable)

    environ.__getitem__ = noting
    try:
        for name in names:
            try:
                importlib.import_module(name)
            except BaseException as error:
                raise Refusal(f"{name}: {traceback.format_exception_only(type(error), error)[-1].strip()}") from error
            _check_forkable(name)
    finally:
        environ.__getitem__ = lookup
    reads.pop(_THREADS, None)
    return reads


def _check_forkable(name: str) -> None:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        raise Refusal(f"{name} initialises CUDA on import, which a forked process cannot use")
    # Some thread pools, as OpenBLAS's, stop for a fork. So it is the threads after one that count.
    if len(os.listdir("/proc/self/task")) > 1 and threading.active_count() == 1:
        if (child := os.fork()) == 0:
            _vanish()
        os.waitpid(child, 0)
    for _ in range(20):  # a thread that has been joined is listed a moment longer
        if len(os.listdir("/proc/self/task")) == 1:
            return
        time.sleep(0.01)
    raise Refusal(f"{name} leaves threads running on import, which a forked process would lack")


def _vanish() -> NoReturn:
    """Exit at once. LLVM's OpenMP makes a file for each fork, which only a slow exit would remove."""
    with contextlib.suppress(OSError):
        os.unlink(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}")
    os._exit(0)


def _serve(agent: socket.socket) -> list[int]:
    """Fork for each request. Return, in the new instance alone, the descriptors that it was sent."""
    while True:
        request, fds, _, _ = socket.recv_fds(agent, 1, 16)
        if not request:
            _vanish()
        # The process in between exits at once, so that the agent becomes the instance's parent.
        if (between := os.fork()) == 0:
            between = os.getpid()
            if os.fork() == 0:
                agent.close()
                while os.getppid() == between:
                    time.sleep(0.0005)
                return fds
            _vanish()
        for fd in fds:
            os.close(fd)
        os.waitpid(between, 0)


def _become_instance(channel: int, *files: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.setpgid(0, 0)
    os.write(channel, b"%d\n" % os.getpid())
    with open(channel, "rb") as agent:
        numbers, *entries = agent.read().split(b"\0")
    if not entries:
        os._exit(1)  # the agent has gone
    for fd, number in zip(files, map(int, numbers.split())):
        os.dup2(fd, number)
        os.close(fd)
    sys.stdin = sys.__stdin__ = open(0, encoding=sys.stdin.encoding, errors=sys.stdin.errors, closefd=False)  # type: ignore[misc]

    # What the modules have set or changed stays so, as it would in a new process.
    threads = os.environ.get(_THREADS)
    for name, _, value in (entry.partition(b"=") for entry in entries):
        if os.environb.get(name) == _INITIAL.get(name):
            os.environb[name] = value

    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
        if os.environ.get(_THREADS) != threads:
            torch.set_num_threads(int(os.environ[_THREADS]))
    _stacks.serve()


def _preload(names: list[str]) -> None:
    """Return in each instance."""
    agent = socket.socket(fileno=_AGENT_FD)
    gc.disable()
    try:
        agent.sendall(json.dumps({"reads": _import_all(names)}).encode() + b"\n")
    except Refusal as refusal:
        agent.sendall(json.dumps({"refusal": str(refusal)}).encode() + b"\n")
        os._exit(1)
    for stream in sys.stdout, sys.stderr:
        stream.flush()
    gc.freeze()  # a collection would write to every page, and so copy it
    _become_instance(*_serve(agent))
    gc.enable()


def _hide_own_frames(hook: Any) -> Any:
    def show(kind: type[BaseException], error: BaseException, frames: types.TracebackType | None) -> None:
        own = frames
        while own and own.tb_frame.f_globals is not globals():
            own = own.tb_next
        frames = own.tb_next if own else frames
        hook(kind, error.with_traceback(frames), frames)

    return show


_INITIAL = dict(os.environb)

if __name__ == "__main__":
    modules, program, *arguments = sys.argv[1:]
    if program != "-m" and not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    sys.argv = ["-m", *arguments[1:]] if program == "-m" else [program, *arguments]
    main = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    own_module, sys.modules["__main__"] = sys.modules["__main__"], main
    _preload(modules.split(","))
    sys.excepthook = _hide_own_frames(sys.excepthook)
    if program == "-m":
        runpy._run_module_as_main(arguments[0])  # type: ignore[attr-defined]  # as python -m does
    else:
        path = os.path.abspath(program)
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        exec(loader.source_to_code(loader.get_data(path), path), vars(main))
