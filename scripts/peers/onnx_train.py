"""Train a model of scripts/bench-onnx.py with PyTorch, on random data; rank 0 prints one JSON line.

usage: LAUNCHER onnx_train.py MODEL STEPS [channels_last] [compile]

float32 and fused AdamW. The first ten steps are not timed. One process trains without DDP.
"""

import json
import sys
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from onnx_models import MODELS

WARM_UP = 10

spec, steps, options = MODELS[sys.argv[1]], int(sys.argv[2]), sys.argv[3:]
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model, (inputs, targets) = spec.build(), spec.samples(8 * spec.batch)
if "channels_last" in options:
    model, inputs = model.to(memory_format=torch.channels_last), inputs.contiguous(memory_format=torch.channels_last)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0.01, fused=True)
if world > 1:
    model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)


def loss_of(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    output = model(x)
    return F.cross_entropy(getattr(output, "logits", output).flatten(0, -2), y.flatten())


forward = torch.compile(loss_of) if "compile" in options else loss_of
for step in range(steps):
    if step == WARM_UP:
        dist.barrier()
        start = time.perf_counter()
    x, y = (data.chunk(8 * world)[step % 8 * world + rank] for data in (inputs, targets))
    optimizer.zero_grad()
    forward(x, y).backward()
    optimizer.step()
dist.barrier()
if rank == 0:
    print(json.dumps({"samples_per_second": (steps - WARM_UP) * spec.batch / (time.perf_counter() - start)}))
dist.destroy_process_group()
