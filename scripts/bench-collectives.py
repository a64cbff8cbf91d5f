"""Print the speed of polaunch's float32 all-reduce beside Open MPI's and Gloo's.

usage: python3 scripts/bench-collectives.py [--only PART,...] [--processes N,...] [--rounds N]

The parts are shared, private, tcp, auto and auto16. The sides take turns, and each
cell is the median of its rounds. A ratio above 1 means that polaunch is faster.
It needs Go and Open MPI with its headers. The two parts beside Gloo also need
POLAUNCH_TEST_PYTHON to name a Python with PyTorch. All traffic stays on loopback.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[1]
KIB, MIB = 1 << 10, 1 << 20
SIZES = [KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB]
TWO_HOSTS = ["-H", "127.0.0.2,127.0.0.3"]
MPI_SHARED = ["--mca", "btl", "self,vader"]
MPI_TCP = ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]

Times = dict[int, float]  # microseconds, by bytes
Side = Callable[[list[int]], Times]


def output(command: list[str], **env: str) -> list[str]:
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, cwd=ROOT, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout.splitlines()


def columns(lines: list[str]) -> Times:
    """Read a peer's lines of bytes and microseconds, among which Gloo prints greetings."""
    return {int(m[1]): float(m[2]) for line in lines if (m := re.fullmatch(r"(\d+) ([\d.]+)", line))}


class Bench:
    def __init__(self, folder: Path, rounds: int | None) -> None:
        self.rounds = rounds
        self.binary, self.mpi_binary = str(folder / "polaunch"), str(folder / "mpi_allreduce")
        output(["go", "build", "-o", self.binary, "./cmd/polaunch"], CGO_ENABLED="0")
        output(["mpicc", "-O2", "-o", self.mpi_binary, "scripts/peers/mpi_allreduce.c"])

    def ours(self, processes: int, *flags: str) -> Side:
        def run(sizes: list[int]) -> Times:
            command = [self.binary, "-n", str(processes), "bench", "allreduce", *flags, "--json"]
            results = map(json.loads, output([*command, "--sizes", ",".join(map(str, sizes))]))
            return {result["bytes"]: result["median_us"] for result in results}

        return run

    def mpi(self, processes: int, flags: list[str]) -> Side:
        command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", *flags]
        return lambda sizes: columns(output([*command, "-n", str(processes), self.mpi_binary, *map(str, sizes)]))

    def gloo(self, processes: int) -> Side:
        command = [os.environ["POLAUNCH_TEST_PYTHON"], "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
        command += ["--nproc-per-node", str(processes), "scripts/peers/gloo_allreduce.py"]
        return lambda sizes: columns(output([*command, *map(str, sizes)], GLOO_SOCKET_IFNAME="lo"))

    def measure(self, sizes: list[int], *sides: Side, usual_rounds: int = 3) -> list[Times]:
        # The largest goes first: the smallest would be over before its job had finished starting.
        rounds = [[side(sizes[::-1]) for side in sides] for _ in range(self.rounds or usual_rounds)]
        return [{size: statistics.median(r[i][size] for r in rounds) for size in sizes} for i in range(len(sides))]


def table(title: str, peer: str, ours: Times, theirs: Times) -> dict[int, float]:
    """Print one comparison, and return its ratios."""
    print(f"\n{title}\n{'size':>10} {'polaunch us':>13} {peer + ' us':>13} {'ratio':>8}")
    for size, micros in ours.items():
        name = f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"
        print(f"{name:>10} {micros:13.2f} {theirs[size]:13.2f} {theirs[size] / micros:8.2f}", flush=True)
    return {size: theirs[size] / micros for size, micros in ours.items()}


def goal(what: str, ratio: float, target: float) -> str:
    return f"{'met' if ratio >= target else 'MISSED':>6}  {ratio:6.2f} against {target:<4}  {what}"


def one_host(bench: Bench, kinds: list[str], counts: list[int]) -> list[str]:
    goals: list[str] = []
    private: list[float] = []
    for n in counts:
        sides = [bench.ours(n, "--buffers", kind) for kind in kinds]
        theirs, *ours = bench.measure(SIZES, bench.mpi(n, MPI_SHARED), *sides, usual_rounds=15)
        for kind, times in zip(kinds, ours, strict=True):
            ratios = table(f"{n} processes, {kind} buffers", "Open MPI", times, theirs)
            if kind == "private":
                private += [ratio for size, ratio in ratios.items() if size > KIB]
                continue
            goals.append(goal(f"shared, {n} processes, 1 KiB", ratios.pop(KIB), 0.9 if n == 2 else 1))
            goals.append(goal(f"shared, {n} processes, the worst size from 64 KiB", min(ratios.values()), 4))
    if private:
        goals.append(goal("private from 64 KiB, geometric mean", statistics.geometric_mean(private), 2.5))
    return goals


def two_hosts(bench: Bench, part: str) -> str:
    if part == "tcp":
        times = bench.measure(SIZES[2:], bench.ours(2, *TWO_HOSTS, "--transport", "tcp"), bench.mpi(2, MPI_TCP))
        ratios = table("2 hosts of 1 process, tcp", "Open MPI", *times)
        return goal("tcp from 1 MiB, geometric mean", statistics.geometric_mean(ratios.values()), 1)
    n, sizes, target = (2, SIZES[2:], 1.2) if part == "auto" else (16, SIZES, 2)
    variants = {"default flags": [], "encrypted": ["--encrypt"], "NATS alone": ["--transport", "nats"]}
    theirs, *ours = bench.measure(sizes, bench.gloo(n), *(bench.ours(n, *TWO_HOSTS, *v) for v in variants.values()))
    tables = [table(f"2 hosts, {n} processes, {v}", "Gloo", t, theirs) for v, t in zip(variants, ours, strict=True)]
    return goal(f"2 hosts, {n} processes, the worst size", min(tables[0].values()), target)


def main() -> None:
    known = ["shared", "private", "tcp", "auto", "auto16"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join(known), metavar="PART,...")
    parser.add_argument("--processes", default="2,4,16", metavar="N,...", help="for shared and private")
    parser.add_argument("--rounds", type=int, metavar="N", help="by default 15 on one host, and 3 on two")
    args = parser.parse_args()
    parts = args.only.split(",")
    if not set(parts) <= set(known):
        parser.error(f"the parts are {', '.join(known)}")
    if {"auto", "auto16"} & set(parts) and "POLAUNCH_TEST_PYTHON" not in os.environ:
        parser.error("set POLAUNCH_TEST_PYTHON to a Python with PyTorch, or leave out auto and auto16 with --only")
    with tempfile.TemporaryDirectory() as folder:
        bench, goals = Bench(Path(folder), args.rounds), []
        if kinds := [part for part in parts if part in known[:2]]:
            goals += one_host(bench, kinds, [int(n) for n in args.processes.split(",")])
        goals += [two_hosts(bench, part) for part in parts if part in known[2:]]
    print("\nGoals", *goals, sep="\n")


if __name__ == "__main__":
    main()
