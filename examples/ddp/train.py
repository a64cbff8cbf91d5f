"""Fit a small network with PyTorch's DistributedDataParallel.

Nothing here is particular to polaunch: the script runs under torchrun too.

    polaunch --nproc-per-node 2 examples/ddp/train.py
    polaunch -H a:4,b:4 --max-restarts 3 examples/ddp/train.py --checkpoint fit.pt

With --checkpoint, a restarted job goes on from rank 0's last save.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

FEATURES = 16
GLOBAL_BATCH = 96
SAVE_EVERY = 50


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return this rank's part of a batch that depends on the step alone."""
    x = torch.randn(GLOBAL_BATCH, FEATURES, generator=torch.Generator().manual_seed(step))
    x = x.tensor_split(dist.get_world_size())[dist.get_rank()]
    return x, x[:, :1].sin() + x[:, 1:2].abs()


def load(path: Path | None) -> dict[str, Any] | None:
    """Read the checkpoint on rank 0 and share it, so that hosts need no common disk."""
    found: list[dict[str, Any] | None] = [None]
    if dist.get_rank() == 0 and path and path.exists():
        found[0] = torch.load(path, map_location="cpu")
    dist.broadcast_object_list(found)
    return found[0]


def save(path: Path, state: dict[str, Any]) -> None:
    """Replace the checkpoint in one move, so that a kill never leaves half of one."""
    partial = path.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(path)


def train(steps: int, checkpoint: Path | None, device: torch.device) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(FEATURES, 64), nn.ReLU(), nn.Linear(64, 1)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    done = 0
    if state := load(checkpoint):
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    leads = dist.get_rank() == 0
    if leads:
        print(f"{dist.get_world_size()} ranks on {dist.get_backend()}, from step {done}")

    parallel = nn.parallel.DistributedDataParallel(model)
    for step in range(done + 1, steps + 1):
        x, y = batch(step)
        loss = nn.functional.mse_loss(parallel(x.to(device)), y.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if leads and step % SAVE_EVERY == 0:
            if checkpoint:
                save(checkpoint, {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step})
            print(f"step {step} loss {loss.item():.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--checkpoint", type=Path)
    args = parser.parse_args()

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(args.steps, args.checkpoint, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
