"""Run unchanged PyTorch scripts under polaunch with --torch-backend, and under torchrun with Gloo.

usage: python scripts/bench-pytorch.py [--only PART,...] [--rounds N]

The Python must have PyTorch and the polaunch package. The parts are allreduce, mlp, gpt2 and start.
The sides take turns, each figure is the median of its rounds, and a ratio above 1 means that
polaunch is faster. All traffic stays on loopback.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
FASHION_MNIST = "/usr/share/datasets/fashion-mnist"
SIZES = [1 << shift for shift in range(10, 25, 2)]

# A measure runs a launcher, and returns times by their names.
Measure = Callable[[list[str]], dict[str, float]]


def output(command: list[str]) -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    done = subprocess.run(command, capture_output=True, text=True, env=env | {"GLOO_SOCKET_IFNAME": "lo"}, cwd=PEERS)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def allreduce(launcher: list[str]) -> dict[str, float]:
    lines = re.findall(r"(?m)^(\d+) ([\d.]+)$", output([*launcher, "gloo_allreduce.py", *map(str, SIZES)]))
    return {f"all-reduce of {int(size) >> 10} KiB, us": float(micros) for size, micros in lines}


def training(model: str, data: str, steps: int) -> Measure:
    def measure(launcher: list[str]) -> dict[str, float]:
        result = json.loads(output([*launcher, "ddp_train.py", model, data, str(steps)]).splitlines()[-1])
        return {f"{model}, us for a sample": 1e6 / result["samples_per_second"]}

    return measure


def start(launcher: list[str]) -> dict[str, float]:
    began = time.perf_counter()
    output([*launcher, "gloo_allreduce.py", "1024"])
    return {"start, all-reduce and exit, ms": 1000 * (time.perf_counter() - began)}


def compare(rounds: int, measure: Measure, ranks: int, target: float, *flags: str) -> None:
    ours = [str(Path(sys.executable).with_name("polaunch")), "--torch-backend", "polaunch", *flags]
    theirs = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
    results = [[measure([*side, "--nproc-per-node", str(ranks)]) for side in (ours, theirs)] for _ in range(rounds)]
    for name in results[0][0]:
        a, b = (statistics.median(result[side][name] for result in results) for side in (0, 1))
        verdict = "met" if b / a >= target else "MISSED"
        print(f"{name:34} {ranks:5} {a:10.1f} {b:10.1f} {b / a:7.2f} {target:6} {verdict}", flush=True)


def main() -> None:
    goroot = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    mlp = training("mlp", FASHION_MNIST, 200)
    gpt2 = training("gpt2", f"{goroot}/src/testdata/Isaac.Newton-Opticks.txt", 40)
    parts: dict[str, list[tuple]] = {
        "allreduce": [(allreduce, 2, 2), (allreduce, 8, 2)],
        "mlp": [(mlp, 2, 1.3), (mlp, 8, 2.5)],
        "gpt2": [(gpt2, 2, 1), (gpt2, 8, 1)],
        "start": [(start, 8, 3, "--preload", "torch")],
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join(parts), metavar="PART,...")
    parser.add_argument("--rounds", type=int, default=3, metavar="N")
    args = parser.parse_args()
    if not set(args.only.split(",")) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    print(f"{'':34} {'ranks':>5} {'polaunch':>10} {'torchrun':>10} {'ratio':>7} {'target':>6}")
    for part in args.only.split(","):
        for comparison in parts[part]:
            compare(args.rounds, *comparison)


if __name__ == "__main__":
    main()
