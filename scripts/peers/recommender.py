"""The built-in recommender in one PyTorch process; prints test AUC and speed as one JSON line.

usage: python recommender.py TRAIN.csv TEST.csv

Tables user 32, item 8, genres 8, sum-pooled; layers 128, 64, 1; batch 512; 3 epochs.
Adam at lr 0.001 for the layers, lazy Adam at lr 0.01 for the tables. Unseen keys give zeros.
"""

import csv
import json
import sys
import time

import torch
import torch.nn.functional as F
from models import MLP

WIDTHS, BATCH, EPOCHS = {"user": 32, "item": 8, "genres": 8}, 512, 3
row_of: dict[str, dict[str, int]] = {name: {} for name in WIDTHS}  # row 0 stands for "no key"


def find(rows: dict[str, int], key: str, insert: bool) -> int:
    return rows.setdefault(key, len(rows) + 1) if insert else rows.get(key, 0)


def load(path: str, insert: bool) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    with open(path, newline="") as file:
        records = list(csv.DictReader(file))
    columns = {}
    for name, rows in row_of.items():
        bags = [torch.tensor([find(rows, key, insert) for key in record[name].split("|")]) for record in records]
        columns[name] = torch.nn.utils.rnn.pad_sequence(bags, batch_first=True)
    return columns, torch.tensor([float(record["label"]) for record in records])


def logits(columns: dict[str, torch.Tensor], rows: torch.Tensor | slice) -> torch.Tensor:
    return dense(torch.cat([tables[name](columns[name][rows]).sum(1) for name in WIDTHS], 1)).squeeze(1)


torch.manual_seed(0)
(train, labels), (test, test_labels) = load(sys.argv[1], True), load(sys.argv[2], False)
tables = torch.nn.ModuleDict()
for name, width in WIDTHS.items():
    start = 0.01 * torch.randn(len(row_of[name]) + 1, width)
    start[0] = 0
    tables[name] = torch.nn.Embedding.from_pretrained(start, freeze=False, padding_idx=0, sparse=True)
dense = MLP([sum(WIDTHS.values()), 128, 64, 1])
optimizers = torch.optim.Adam(dense.parameters(), 1e-3, fused=True), torch.optim.SparseAdam(tables.parameters(), 1e-2)

began, samples = time.perf_counter(), 0
for _ in range(EPOCHS):
    for rows in torch.randperm(len(labels)).split(BATCH)[:-1]:
        F.binary_cross_entropy_with_logits(logits(train, rows), labels[rows]).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        samples += BATCH
speed = samples / (time.perf_counter() - began)

ranked = test_labels[logits(test, slice(None)).argsort()]
auc = (ranked * (1 - ranked).cumsum(0)).sum() / (ranked.sum() * (1 - ranked).sum())
print(json.dumps({"test_auc": auc.item(), "samples_per_second": round(speed, 1)}))
