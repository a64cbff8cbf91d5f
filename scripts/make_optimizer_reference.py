"""Make the files that hold the optimizers to PyTorch's results.

usage: python scripts/make_optimizer_reference.py

For the dense optimizers it records 20 steps of gradients, and the weights that each config in
cases.json ends with. For embedding tables it records sparse lookups, and the rows that each
sparse optimizer ends with.
"""

import json
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch.optim import Optimizer, lr_scheduler

ROOT = Path(__file__).parent.parent
STEPS = 20
SIZES = {"body.weight": 600, "body.bias": 10, "head.weight": 257}
GRADIENT_UNIT = 1 / 256  # gradients are stored as int8 multiples of this, to keep the file small
RULES: dict[str, Callable[..., Optimizer]] = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
    "lazy_adam": torch.optim.SparseAdam,
}


def make_optimizer(config: dict[str, Any], weights: dict[str, torch.Tensor]) -> Optimizer:
    groups = []
    for name, weight in weights.items():
        matching = [g for g in config.get("groups", []) if fnmatchcase(name, g["match"])]
        values = {k: v for g in matching[:1] for k, v in g.items() if k != "match"}
        groups.append({"params": [weight], **values})
    ours = {"type", "groups", "schedule", "max_grad_norm"}
    return RULES[config["type"]](groups, **{k: v for k, v in config.items() if k not in ours})


def make_scheduler(schedule: dict[str, Any], optimizer: Optimizer) -> lr_scheduler.LRScheduler:
    warmup, final = schedule.get("warmup_steps", 0), schedule.get("final_factor", 0.0)
    length = schedule.get("total_steps", STEPS) - warmup
    decay: lr_scheduler.LRScheduler
    match schedule.get("type"):
        case "linear":
            decay = lr_scheduler.LinearLR(optimizer, 1.0, final, length)
        case "cosine":
            # CosineAnnealingLR has one floor for all groups, so it runs on a rate of 1.
            unit = torch.optim.SGD([torch.zeros(1)], lr=1.0)
            cosine = lr_scheduler.CosineAnnealingLR(unit, length, final)
            factors = []
            for _ in range(STEPS + 1):
                factors.append(cosine.get_last_lr()[0])
                unit.step()
                cosine.step()
            decay = lr_scheduler.LambdaLR(optimizer, lambda step: factors[step])
        case "step":
            decay = lr_scheduler.StepLR(optimizer, schedule["step_size"], schedule.get("gamma", 0.1))
        case _:
            decay = lr_scheduler.ConstantLR(optimizer, 1.0)
    if warmup == 0:
        return decay
    rise = lr_scheduler.LinearLR(optimizer, 1 / warmup, 1.0, warmup - 1)
    return lr_scheduler.SequentialLR(optimizer, [rise, decay], [warmup])


def dense(folder: Path) -> None:
    out: dict[str, torch.Tensor] = {}
    # The norms range from 5 to 13, so a limit of 9 clips some steps and not others.
    spread = 50 + 90 * torch.rand(STEPS, 1)
    for name, size in SIZES.items():
        out[f"start/{name}"] = 0.5 * torch.randn(size)
        out[f"gradients/{name}"] = (spread * torch.randn(STEPS, size)).clamp(-127, 127).to(torch.int8)
    for case, config in json.loads((folder / "cases.json").read_text()).items():
        weights = {name: out[f"start/{name}"].clone().requires_grad_() for name in SIZES}
        optimizer = make_optimizer(config, weights)
        scheduler = make_scheduler(config.get("schedule", {}), optimizer)
        for step in range(STEPS):
            for name, weight in weights.items():
                weight.grad = out[f"gradients/{name}"][step] * GRADIENT_UNIT
            if "max_grad_norm" in config:
                torch.nn.utils.clip_grad_norm_(weights.values(), config["max_grad_norm"])
            optimizer.step()
            scheduler.step()
        out |= {f"{case}/{name}": weight.detach() for name, weight in weights.items()}
    save_file(out, folder / "pytorch.safetensors")


def sparse(folder: Path) -> None:
    rows, dim, batch, bag = 40, 4, 6, 3
    keys = torch.randint(rows, (STEPS, batch, bag))
    gradients = torch.randn(STEPS, batch, dim)
    out = {"keys": keys, "gradients": gradients}
    for rule in ("lazy_adam", "sgd", "adagrad"):
        start = torch.full((rows, dim), 0.25)
        table = torch.nn.EmbeddingBag.from_pretrained(start, freeze=False, mode="sum", sparse=True)
        optimizer = RULES[rule](table.parameters(), lr=0.05)
        for step in range(STEPS):
            optimizer.zero_grad()
            table(keys[step]).backward(gradients[step])
            optimizer.step()
        out[rule] = table.weight.detach()
    save_file(out, folder / "pytorch.safetensors")


if __name__ == "__main__":
    torch.manual_seed(0)
    dense(ROOT / "replica/internal/update/testdata")
    sparse(ROOT / "worker/embedding/testdata")
