"""Runs PyTorch's own distributed_test on Gloo and on our backend, and lists what Gloo alone passes.

usage: python scripts/test-pytorch-suite.py [PATTERN]     with the polaunch package installed

Both runs ask for "gloo", so that the suite chooses the same tests; the second has --torch-backend's variable.
"""

import importlib.util
import multiprocessing
import os
import re
import sys
import tempfile
import types
import unittest
from collections import Counter

folder = tempfile.TemporaryDirectory()
os.environ.update(BACKEND="gloo", WORLD_SIZE="3", TEMP_DIR=folder.name, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
os.mkdir(f"{folder.name}/barrier")
if not importlib.util.find_spec("expecttest"):  # conda-forge lacks it, and the suite takes only its base class
    sys.modules["expecttest"] = types.ModuleType("expecttest")
    vars(sys.modules["expecttest"]).update(TestCase=unittest.TestCase, ACCEPT=False)

import torch._dynamo  # noqa: E402, F401  The ranks are forked, and so need not import it.
from torch.testing._internal import common_distributed  # noqa: E402
from torch.testing._internal.distributed import distributed_test  # noqa: E402

common_distributed.TIMEOUT_DEFAULT = 90
# These checks expect the profiler's events under Gloo's names, and on Gloo's threads.
distributed_test.PROFILING_SUPPORTED_BACKENDS.remove("gloo")
distributed_test.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.remove("gloo")


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self) -> None:
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)


def outcome(name: str, backend: str) -> tuple[str, str]:
    os.environ["POLAUNCH_TORCH_BACKEND"] = backend
    result, streams = unittest.TestResult(), [os.dup(1), os.dup(2)]
    with tempfile.TemporaryFile() as log:
        for fd in 1, 2:
            os.dup2(log.fileno(), fd)
        Suite(name).run(result)
        for fd, stream in enumerate(streams, 1):
            os.dup2(stream, fd)
            os.close(stream)
    if problems := result.errors + result.failures:
        return "fails", problems[0][1]
    return "skips" if result.skipped else "passes", ""


def main() -> None:
    tally: Counter[tuple[str, str]] = Counter()
    for name in unittest.TestLoader().getTestCaseNames(Suite):
        if re.search(sys.argv[1] if sys.argv[1:] else "", name):
            gloo, _ = outcome(name, "")
            ours, why = outcome(name, "polaunch") if gloo != "skips" else (gloo, "")
            tally[gloo, ours] += 1
            if gloo != ours:
                print(
                    f"{name}: Gloo {gloo}, polaunch {ours}", *why.strip().splitlines()[-12:], sep="\n    ", flush=True
                )
    for (gloo, ours), count in sorted(tally.items()):
        print(f"{count:4} tests: Gloo {gloo}, polaunch {ours}")


if __name__ == "__main__":
    main()
