"""Print the speed of polaunch's matrix product beside OpenBLAS's, on one core.

usage: "$POLAUNCH_TEST_PYTHON" scripts/bench-matmul.py [--kernels SET] [--only TEXT] [--rounds N]

The shapes are those of BenchmarkMatMul in internal/kernel: 1024 cubed, and the
forward and both backward products of the MLP (micro batches of 128 and 16) and
of GPT-2 (1,024 tokens). The two sides take turns, and each keeps its best round.
OpenBLAS is called through NumPy. One call repeats a small product many times, and NumPy's own cost is taken off.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# OpenBLAS reads these when it is loaded. It must choose its own best kernels.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

PACKAGE = Path(__file__).parents[1] / "internal/kernel"
ROUND_SECONDS = 0.05
RESULT = re.compile(r"^BenchmarkMatMul/(\S+)\s.*\s([\d.]+) GFLOP/s", re.MULTILINE)


def ours(binary: Path, pattern: str, duration: str) -> dict[str, float]:
    """Return GFLOP/s for each case, named as in avx2/mlp/NT/128x512x784."""
    flags = ["-test.run=^$", "-test.cpu=1", f"-test.bench=^BenchmarkMatMul$/{pattern}", f"-test.benchtime={duration}"]
    output = subprocess.run([binary, *flags], check=True, capture_output=True, text=True).stdout
    return {name: float(rate) for name, rate in RESULT.findall(output)}


def operand(rows: int, cols: int, form: str) -> NDArray[np.float32]:
    if form == "T":
        return operand(cols, rows, "N").T
    # Start on a cache line, as large slices do in Go.
    values = np.random.default_rng(0).standard_normal(rows * cols + 16, dtype=np.float32)
    return values[-values.ctypes.data % 64 // 4 :][: rows * cols].reshape(rows, cols)


def openblas_seconds(form: str, m: int, n: int, k: int, repeats: int = 1) -> float:
    """Return the time of a call that has OpenBLAS compute the same product so many times."""
    a, b, c = (
        as_strided(x, (repeats, *x.shape), (0, *x.strides))
        for x in (operand(m, k, form[0]), operand(k, n, form[1]), operand(m, n, "N"))
    )
    np.matmul(a, b, out=c)
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
        np.matmul(a, b, out=c)
        calls += 1
    return elapsed / calls


def compare(binary: Path, case: str, rounds: int, overhead: float) -> tuple[float, float]:
    _, _, form, shape = case.split("/")
    m, n, k = map(int, shape.split("x"))
    exact = "/".join(f"^{part}$" for part in case.split("/"))
    mine = theirs = 0.0
    repeats = max(1, 10**7 // (m * n * k))
    for _ in range(rounds):
        mine = max(mine, ours(binary, exact, f"{ROUND_SECONDS}s")[case])
        seconds = (openblas_seconds(form, m, n, k, repeats) - overhead) / repeats
        theirs = max(theirs, 2e-9 * m * n * k / seconds)
    return mine, theirs


def report(binary: Path, kernels: str, only: str, rounds: int) -> None:
    cases = list(ours(binary, f"^{kernels}$", "1x"))
    best = cases[-1].split("/")[0] if cases else ""
    cases = [case for case in cases if case.startswith(f"{best}/") and only in case]
    if not cases:
        sys.exit(f"no case to run: this CPU lacks the kernel set {kernels}, or no name contains {only!r}")
    overhead = min(openblas_seconds("NN", 2, 2, 2) for _ in range(rounds))
    ratios: dict[str, list[float]] = {}
    print(f"{'GFLOP/s, M x N x K':36}{'polaunch':>9}{'OpenBLAS':>10}{'ratio':>7}")
    for case in cases:
        mine, theirs = compare(binary, case, rounds, overhead)
        ratios.setdefault(case.split("/")[1], []).append(mine / theirs)
        print(f"{case:36}{mine:9.1f}{theirs:10.1f}{mine / theirs:7.2f}", flush=True)
    for model, values in ratios.items():
        print(f"{model}: geometric mean {statistics.geometric_mean(values):.2f}, lowest {min(values):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the matrix product with OpenBLAS on one core.")
    parser.add_argument("--kernels", default="avx.*", help="avx512, avx2 or go (default: the best assembly)")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if "openblas" not in Path("/proc/self/maps").read_text():
        sys.exit("this NumPy does not use OpenBLAS")
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "kernel.test")
        subprocess.run(["go", "test", "-C", PACKAGE, "-c", "-o", binary], check=True)
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        report(binary, args.kernels, args.only, args.rounds)


if __name__ == "__main__":
    main()
