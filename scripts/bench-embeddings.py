"""Measure the recommender: its speed beside PyTorch's, or the memory of a run.

usage: python3 scripts/bench-embeddings.py speed TRAIN.csv TEST.csv
       python3 scripts/bench-embeddings.py memory CONFIG

speed trains the model of scripts/peers/recommender.py with -n 2 and with that script, in turns, and
prints the medians. The files need the columns user, item, genres and label, and POLAUNCH_TEST_PYTHON
must name a Python with PyTorch.

memory trains a config with -n 2, as configs/recommender-ssd.yaml, and prints the sum of the peak
resident sizes of the job's processes. That counts shared pages in each, so it is an upper bound.
It needs Linux.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PEER_SETTINGS = [
    "model={type: recommender, hidden: [128, 64], tables: {user: {dim: 32}, item: {dim: 8}, genres: {dim: 8}}}",
    "optimizer={type: adam, lr: 0.001}",
    "embedding.optimizer={type: lazy_adam, lr: 0.01}",
    "global_batch=512",
    "epochs=3",
]


def ours(binary: str, train: str, test: str) -> dict[str, Any]:
    sets = [f"--set={s}" for s in [*PEER_SETTINGS, f"data.train={train}", f"data.test={test}"]]
    with tempfile.TemporaryDirectory() as out:
        done = subprocess.run([binary, "-n", "2", "train", "--out", out, *sets], capture_output=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr.decode())
        return dict(json.loads(Path(out, "summary.json").read_text()))


def pytorch(train: str, test: str) -> dict[str, Any]:
    command = [os.environ["POLAUNCH_TEST_PYTHON"], "-B", str(ROOT / "scripts/peers/recommender.py"), train, test]
    # Settings for OpenBLAS would hold it to a kernel that may not be its best.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    return dict(json.loads(subprocess.check_output(command, env=env)))


def speed(binary: str, train: str, test: str, rounds: int) -> None:
    runs = [(ours(binary, train, test), pytorch(train, test)) for _ in range(rounds)]
    speeds = []
    for name, side in zip(("polaunch -n 2", "PyTorch"), zip(*runs, strict=True), strict=True):
        speeds.append(statistics.median(run["samples_per_second"] for run in side))
        print(f"{name:<14} {speeds[-1]:>10,.0f} samples/s   test AUC {side[0]['test_auc']:.4f}")
    print(f"ratio {speeds[0] / speeds[1]:.2f}")


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Record the peak resident KiB of a process and all below it, any of which may be ending."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peaks[pid] = int(found[1])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                note_peaks(int(child), peaks)


def memory(binary: str, config: str) -> None:
    peaks: dict[int, int] = {}
    with tempfile.TemporaryDirectory() as out:
        job = subprocess.Popen([binary, "-n", "2", "train", "--config", config, "--out", out])
        while job.poll() is None:
            note_peaks(job.pid, peaks)
            time.sleep(0.1)
        if job.returncode != 0:
            sys.exit(job.returncode)
        newest = max(Path(out, "checkpoints").iterdir())
        saved = sum(file.stat().st_size for file in newest.iterdir())
    print(f"checkpoint {saved / 2**30:.2f} GiB; memory of {len(peaks)} processes {sum(peaks.values()) / 1024:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--binary", help="a polaunch that is already built")
    args = parser.parse_args()
    if len(args.files) != {"speed": 2, "memory": 1}[args.what]:
        parser.error("speed takes two files, and memory one")
    with tempfile.TemporaryDirectory() as folder:
        if not args.binary:
            args.binary = f"{folder}/polaunch"
            subprocess.run(["go", "build", "-o", args.binary, "./cmd/polaunch"], cwd=ROOT, check=True)
        if args.what == "speed":
            speed(args.binary, args.files[0], args.files[1], args.rounds)
        else:
            memory(args.binary, args.files[0])


if __name__ == "__main__":
    main()
