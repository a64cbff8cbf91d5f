"""Make the files that hold polaunch train to PyTorch's losses and weights.

usage: python scripts/make_training_reference.py worker/testdata/pytorch

For each model it writes the data and the starting weights, and for each optimizer a config
and what PyTorch ends with: the weights, the loss of every step, and the test loss.
"""

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

sys.path.insert(0, str(Path(__file__).parent / "peers"))
from models import GPT2, MLP  # noqa: E402

BATCH = 12
CONTEXT = 16

# With Adam's usual eps, rounding noise in a gradient near zero decides a whole update.
OPTIMIZERS: dict[str, tuple[Any, dict[str, float]]] = {
    "sgd": (torch.optim.SGD, {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
    "adamw": (torch.optim.AdamW, {"lr": 0.001, "eps": 0.0001, "weight_decay": 0.01}),
}

Samples = tuple[torch.Tensor, torch.Tensor]


def table(path: Path, rows: int) -> Samples:
    """Write a CSV file of six features and three classes."""
    x = torch.randint(-999, 1000, (rows, 6)) / 100
    y = (x[:, :3] + x[:, 3:] / 2).argmax(1)
    lines = [",".join(f"{v:.2f}" for v in row) + f",{label}" for row, label in zip(x.tolist(), y.tolist(), strict=True)]
    path.write_text("\n".join(["a,b,c,d,e,f,label", *lines, ""]))
    return x, y


def text(path: Path, samples: int) -> Samples:
    """Write sums in words, and return them as windows of bytes with their targets."""
    words = "zero one two three four five six seven eight".split()
    pairs = [(random.randrange(5), random.randrange(5)) for _ in range(samples)]
    raw = "".join(f"{words[a]} and {words[b]} is {words[a + b]}\n" for a, b in pairs).encode()[: samples * CONTEXT + 1]
    path.write_bytes(raw)
    windows = torch.tensor(list(raw)).unfold(0, CONTEXT + 1, CONTEXT)
    return windows[:, :-1], windows[:, 1:]


def loss_of(model: torch.nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return F.cross_entropy(model(x).flatten(0, -2), y.flatten())


def record(
    out: Path, make: Callable[[], torch.nn.Module], config: dict[str, Any], train: Samples, test: Samples
) -> None:
    """Train one model with each optimizer, in the order that shuffle: false gives."""
    name = config["model"]["type"]
    start = make().state_dict()
    save_file(start, out / config["model"]["init"])
    for kind, (optimizer_class, values) in OPTIMIZERS.items():
        model = make()
        model.load_state_dict(start)
        optimizer = optimizer_class(model.parameters(), **values)
        losses = []
        for step in range(config["steps"]):
            first = step % (len(train[0]) // BATCH) * BATCH
            loss = loss_of(model, train[0][first : first + BATCH], train[1][first : first + BATCH])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        figures = {"losses": torch.stack(losses), "test_loss": loss_of(model, *test).detach()}
        save_file(model.state_dict() | figures, out / f"{name}-{kind}.safetensors")
        keys = config | {"global_batch": BATCH, "optimizer": {"type": kind} | values}
        (out / f"{name}-{kind}.yaml").write_text("".join(f"{key}: {json.dumps(v)}\n" for key, v in keys.items()))


def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    random.seed(0)

    # 100 rows are eight batches and a partial one, so 20 steps cross two epochs.
    (x, y), (test_x, test_y) = table(out / "train.csv", 100), table(out / "test.csv", 31)
    mean, deviation = x.mean(0), x.std(0, correction=0)
    config = {
        "model": {"type": "mlp", "hidden": [40, 24], "init": "mlp-start.safetensors"},
        "data": {"train": "train.csv", "test": "test.csv", "shuffle": False},
        "steps": 20,
    }
    record(out, lambda: MLP([6, 40, 24, 3]), config, ((x - mean) / deviation, y), ((test_x - mean) / deviation, test_y))

    shape = {"layers": 2, "width": 16, "heads": 2, "context": CONTEXT}
    config = {
        "model": {"type": "gpt2", **shape, "init": "gpt2-start.safetensors"},
        "data": {"train": "train.txt", "test": "test.txt", "shuffle": False},
        "steps": 10,
    }
    record(out, lambda: GPT2(**shape), config, text(out / "train.txt", 125), text(out / "test.txt", 7))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
