"""Fit a small network with DistributedDataParallel, on polaunch's backend, through any crash.

    polaunch -n 4 --max-restarts 3 --preload torch examples/pytorch/fit.py

Kill any rank while it runs: the job goes on from memory, and ends with the same weights.
"""

import argparse
import hashlib

import torch
import torch.distributed as dist
from torch import nn

import polaunch

FEATURES = 16
GLOBAL_BATCH = 96


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return this rank's part of a batch that depends on the step alone, so that a restart finds it again."""
    x = torch.randn(GLOBAL_BATCH, FEATURES, generator=torch.Generator().manual_seed(step))
    x = x.tensor_split(dist.get_world_size())[dist.get_rank()]
    return x, x[:, :1].sin() + x[:, 1:2].abs()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--lr", type=float, default=0.003)
    args = parser.parse_args()

    dist.init_process_group("polaunch")
    polaunch.require_same(args=args)
    leads = dist.get_rank() == 0

    torch.manual_seed(dist.get_rank())  # DDP gives every rank the weights of rank 0
    layers = nn.Sequential(nn.Linear(FEATURES, 256), nn.ReLU(), nn.Dropout(0.1), nn.Linear(256, 1))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.AdamW(model.parameters(), args.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

    state = polaunch.State(model=model, optimizer=optimizer, schedule=schedule)
    first = state.restore()
    if leads:
        print(f"{dist.get_world_size()} ranks, from step {first}")
    for step in range(first, args.steps):
        x, y = batch(step)
        loss = nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        state.commit(step + 1)
        if leads and (step + 1) % 500 == 0:
            print(f"step {step + 1} loss {loss.item():.4f}")

    if leads:
        weights = nn.utils.parameters_to_vector(model.parameters()).detach().view(torch.uint8)
        print("weights", hashlib.sha256(bytes(weights.tolist())).hexdigest()[:16])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
