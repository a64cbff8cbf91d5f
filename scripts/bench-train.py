"""Print the speed of polaunch train beside PyTorch DDP's, on the same model, batch and precision.

usage: python3 scripts/bench-train.py [mlp] [gpt2] [--processes 1,2,16] [--rounds N]

The sides take turns, and each figure is the median of its rounds, in samples a second after ten
warm-up steps. A ratio above 1 means that polaunch is faster. polaunch runs with its defaults, so
its time includes snapshots. It needs Go, Debian's dataset-fashion-mnist, and POLAUNCH_TEST_PYTHON
to name a Python with PyTorch. All traffic stays on loopback.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FASHION = "/usr/share/datasets/fashion-mnist"
CONFIGS = {"mlp": "configs/fashion-mnist.yaml", "gpt2": "configs/gpt2.yaml"}
STEPS = {"mlp": 400, "gpt2": 30}


def output(command: list[str], **env: str) -> str:
    # These two would hold OpenBLAS to a kernel that may not be its best.
    inherited = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    done = subprocess.run(command, capture_output=True, text=True, env={**inherited, **env}, cwd=ROOT, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def ours(binary: str, model: str, data: str, processes: int, precision: str = "float32") -> float:
    with tempfile.TemporaryDirectory() as out:
        command = [binary, "-n", str(processes), "train", "--config", CONFIGS[model], "--out", out]
        command += ["--set", f"steps={STEPS[model]}", "--set", f"precision={precision}"]
        output(command + (["--set", f"data.train={data}"] if model == "gpt2" else []))
        return float(json.loads(Path(out, "summary.json").read_text())["samples_per_second"])


def pytorch(model: str, data: str, processes: int) -> float:
    command = [os.environ["POLAUNCH_TEST_PYTHON"], "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
    command += ["--nproc-per-node", str(processes), "scripts/peers/ddp_train.py", model, data]
    # Its crowded steps are slow enough that fewer give a steady figure.
    steps = STEPS[model] if processes <= 2 else max(20, STEPS[model] // 8)
    last = output([*command, str(steps)], GLOO_SOCKET_IFNAME="lo").splitlines()[-1]
    return float(json.loads(last)["samples_per_second"])


def compare(binary: str, model: str, data: str, counts: list[int], rounds: int) -> None:
    print(f"\n{model}, samples/s\n{'processes':>9} {'polaunch':>10} {'PyTorch':>10} {'ratio':>7}", flush=True)
    # Each round has every count, since ratios are taken across counts too and a machine's speed drifts.
    taken = [{n: (ours(binary, model, data, n), pytorch(model, data, n)) for n in counts} for _ in range(rounds)]
    mine, peer = {}, {}
    for n in counts:
        mine[n], peer[n] = (statistics.median(one[n][side] for one in taken) for side in (0, 1))
        print(f"{n:>9} {mine[n]:>10,.1f} {peer[n]:>10,.1f} {mine[n] / peer[n]:>7.2f}", flush=True)
    if 1 in mine and 2 in mine:
        print(f"-n 2 over PyTorch's best of one and two processes: {mine[2] / max(peer[1], peer[2]):.2f}")
        print(f"-n 1 over -n 2: {mine[1] / mine[2]:.2f}")


def compare_precisions(binary: str, data: str, rounds: int) -> None:
    taken = [[ours(binary, "gpt2", data, 2, precision) for precision in ("bfloat16", "float32")] for _ in range(rounds)]
    half, full = (statistics.median(side) for side in zip(*taken, strict=True))
    print(f"-n 2 in bfloat16 over float32: {half:,.1f} / {full:,.1f} = {half / full:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="mlp or gpt2; by default both")
    parser.add_argument("--processes", help="by default 1,2,16 for mlp and 1,2 for gpt2")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--binary", help="a polaunch that is already built")
    args = parser.parse_args()
    if unknown := set(args.models) - set(CONFIGS):
        parser.error(f"no model {unknown.pop()}")
    if "POLAUNCH_TEST_PYTHON" not in os.environ:
        parser.error("set POLAUNCH_TEST_PYTHON to a Python with PyTorch")

    text = Path(output(["go", "env", "GOROOT"]).strip(), "src/testdata/Isaac.Newton-Opticks.txt")
    with tempfile.TemporaryDirectory() as folder:
        binary = str(Path(args.binary or Path(folder, "polaunch")).resolve())
        if not args.binary:
            output(["go", "build", "-o", binary, "./cmd/polaunch"], CGO_ENABLED="0")
        for model in args.models or CONFIGS:
            data, counts = (FASHION, "1,2,16") if model == "mlp" else (str(text), "1,2")
            compare(binary, model, data, [int(n) for n in (args.processes or counts).split(",")], args.rounds)
            if model == "gpt2":
                compare_precisions(binary, data, args.rounds)


if __name__ == "__main__":
    main()
