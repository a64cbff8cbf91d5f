"""Print the speed of models that polaunch trains from ONNX files, beside PyTorch's best on the same model and batch.

usage: $POLAUNCH_TEST_PYTHON scripts/bench-onnx.py [MODEL...] [--rounds N] [--no-compile]

PyTorch gets one process with all cores and DDP with two, each eager and under torch.compile, and images
in both memory formats. Its fastest then takes turns with polaunch's -n 1 and -n 2. A figure is the median
of the rounds, in samples a second after ten warm-up steps. gpt2 is also run as the built-in model.
It needs Go, and for torch.compile a C++ compiler. All traffic stays on loopback.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "python"), str(ROOT / "scripts/peers")]
from onnx_models import CONTEXT, MODELS  # noqa: E402

import polaunch  # noqa: E402

STEPS = 30


def output(*command: str | Path) -> str:
    # These two would hold OpenBLAS to a kernel that may not be its best.
    env = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    done = subprocess.run(command, capture_output=True, text=True, env={**env, "GLOO_SOCKET_IFNAME": "lo"}, cwd=ROOT)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def ours(binary: Path, processes: int, *sets: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        flags = [f"--set={text}" for text in (*sets, f"steps={STEPS}")]
        output(binary, "-n", str(processes), "train", "--out", out, *flags)
        return float(json.loads(Path(out, "summary.json").read_text())["samples_per_second"])


def pytorch(name: str, processes: int, *options: str) -> float:
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
    ]
    last = output(*launcher, "scripts/peers/onnx_train.py", name, str(STEPS), *options).splitlines()[-1]
    return float(json.loads(last)["samples_per_second"])


def compare(binary: Path, folder: Path, name: str, rounds: int, compiled: bool) -> None:
    model = MODELS[name]
    x, y = model.samples(8 * model.batch)
    polaunch.export(model.build(), x, folder / "net.onnx")
    np.savez(folder / "data.npz", x=x, y=y)
    sets = f"data.train={folder}/data.npz", f"global_batch={model.batch}"

    print(f"\n{name}, samples/s", flush=True)
    formats = [(), ("channels_last",)][: 1 + model.images]
    peers = {
        f"PyTorch -n {n} {' '.join(layout + mode)}".strip(): partial(pytorch, name, n, *layout, *mode)
        for n, layout, mode in itertools.product((1, 2), formats, [(), ("compile",)][: 1 + compiled])
    }
    trials = {label: run() for label, run in peers.items()}
    for label, speed in trials.items():
        print(f"  trial: {label:<36} {speed:>8,.1f}", flush=True)
    best = max(trials, key=trials.__getitem__)

    sides: dict[str, Callable[[], float]] = {best: peers[best]}
    for n in 1, 2:
        sides[f"polaunch -n {n}"] = partial(ours, binary, n, "model.type=onnx", f"model.file={folder}/net.onnx", *sets)
        if name == "gpt2":
            np.save(folder / "stream.npy", x.flatten())
            builtin = f"model={{type: gpt2, context: {CONTEXT}}}", *sets, f"data.train={folder}/stream.npy"
            sides[f"built-in -n {n}"] = partial(ours, binary, n, *builtin)
    taken = [{label: run() for label, run in sides.items()} for _ in range(rounds)]
    speeds = {label: statistics.median(one[label] for one in taken) for label in sides}
    for label, speed in speeds.items():
        print(f"  {label:<43} {speed:>8,.1f} {speed / speeds[best]:>6.2f}", flush=True)
    if name == "gpt2":
        print(f"  imported over built-in, -n 2: {speeds['polaunch -n 2'] / speeds['built-in -n 2']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    args = parser.parse_args()
    if unknown := set(args.models) - set(MODELS):
        parser.error(f"no model {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "polaunch")
        output("go", "build", "-o", binary, "./cmd/polaunch")
        for name in args.models or MODELS:
            compare(binary, Path(folder), name, args.rounds, not args.no_compile)


if __name__ == "__main__":
    main()
