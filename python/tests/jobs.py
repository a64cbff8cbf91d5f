"""Runs the installed commands, and finds what they leave behind."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).parent / "programs"
EXAMPLE = Path(__file__).parents[2] / "examples/pytorch/fit.py"
TORCHRUN = "python -m torch.distributed.run --master-addr 127.0.0.1 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
TWO_HOSTS = "-H 127.0.0.2,127.0.0.3"
PRELOAD = "--preload torch"  # most tests have it for its speed
DEADLINE = 240  # seconds


class Job:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process, self._log = process, log

    @property
    def output(self) -> str:
        return self._log.read_text()

    def await_output(self, text: str, times: int = 1) -> None:
        deadline = time.monotonic() + DEADLINE
        while self.output.count(text) < times:
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.02)

    def end(self, code: int = 0) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(DEADLINE)
        assert self.process.returncode == code, self.output
        return self.output


class Jobs:
    def __init__(self, environment: Path, folder: Path) -> None:
        self.folder, self._count = folder, 0
        self._temporary = tempfile.TemporaryDirectory()
        self._env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHON"))},
            "PATH": f"{environment}/bin:{os.defpath}",
            "XDG_STATE_HOME": str(folder),
            "TMPDIR": self._temporary.name,  # where polaunch status finds jobs
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }

    def start(self, command: str, **env: str) -> Job:
        """Start a command line, in which @ stands for the folder of the test programs."""
        self._count += 1
        log = self.folder / f"job-{self._count}.log"
        words = [f"{PROGRAMS}/{word[1:]}" if word.startswith("@") else word for word in shlex.split(command)]
        with log.open("wb") as out:
            process = subprocess.Popen(
                words, cwd=self.folder, env={**self._env, **env}, stdin=subprocess.DEVNULL, stdout=out, stderr=out
            )
        return Job(process, log)

    def run(self, command: str, code: int = 0, **env: str) -> str:
        return self.start(command, **env).end(code)

    def instances(self) -> list[dict[str, Any]]:
        """Return what polaunch status says of the instances of the job that is running."""
        return [json.loads(line) for line in self.run("polaunch status --json").splitlines()]

    def owns(self, pid: int) -> bool:
        """Report whether a number is, at this moment, that of a process of these jobs."""
        with contextlib.suppress(OSError):
            return f"XDG_STATE_HOME={self.folder}".encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        return False

    def send_signal(self, pid: int, number: int) -> None:
        """Signal a process unless it has ended, after which its number may be anybody's."""
        if self.owns(pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _processes(self) -> Iterator[int]:
        return filter(self.owns, (int(path.name) for path in Path("/proc").glob("[0-9]*")))

    def assert_nothing_left(self) -> None:
        deadline = time.monotonic() + 10
        while (left := list(self._processes())) and time.monotonic() < deadline:
            time.sleep(0.05)
        for pid in left:
            self.send_signal(pid, signal.SIGKILL)
        with self._temporary:
            assert not left and not list(Path(self._temporary.name).glob("polaunch*/*"))
