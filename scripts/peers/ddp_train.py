"""Train a built-in model with PyTorch DDP over Gloo; rank 0 prints one JSON line.

usage: LAUNCHER ddp_train.py mlp FASHION_MNIST_DIR [STEPS]
       LAUNCHER ddp_train.py gpt2 TEXT_FILE [STEPS]

mlp:  784-512-256-10, global batch 256.  gpt2: 4 layers, width 256, 4 heads, context 128, global batch 16.
Both: float32, fused AdamW at lr 0.001, weight decay 0.01. The first ten steps are not timed.
"""

import gzip
import json
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from models import GPT2, MLP

WARM_UP = 10


def read_bytes(raw: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(raw), dtype=torch.uint8)


def fashion(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    images = read_bytes(gzip.open(folder / f"{split}-images-idx3-ubyte.gz").read())[16:]
    labels = read_bytes(gzip.open(folder / f"{split}-labels-idx1-ubyte.gz").read())[8:]
    return images.view(-1, 784), labels.long()


kind, path = sys.argv[1], Path(sys.argv[2])
steps = int(sys.argv[3]) if len(sys.argv) > 3 else 200
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model: torch.nn.Module
if kind == "mlp":
    model, batch = MLP([784, 512, 256, 10]), 256
    inputs, targets = fashion(path, "train")
else:
    model, batch = GPT2(4, 256, 4, 128), 16
    windows = read_bytes(path.read_bytes()).long().unfold(0, 129, 128)
    inputs, targets = windows[:, :-1], windows[:, 1:]

ddp = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
optimizer = torch.optim.AdamW(ddp.parameters(), lr=1e-3, weight_decay=0.01, fused=True)
per_epoch = len(inputs) // batch
for step in range(steps):
    if step == WARM_UP:
        dist.barrier()
        start = time.perf_counter()
    if step % per_epoch == 0:
        order = torch.randperm(len(inputs))
    rows = order[step % per_epoch * batch :][:batch].chunk(world)[rank]
    x = inputs[rows] / 255 if kind == "mlp" else inputs[rows]
    loss = F.cross_entropy(ddp(x).flatten(0, -2), targets[rows].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
dist.barrier()
result = {
    "samples_per_second": round((steps - WARM_UP) * batch / (time.perf_counter() - start), 1),
    "loss": loss.item(),
}
if rank == 0:
    if kind == "mlp":
        images, labels = fashion(path, "t10k")
        result["test_accuracy"] = (model(images / 255).argmax(1) == labels).float().mean().item()
    print(json.dumps(result))
dist.destroy_process_group()
