"""Check that other people's tools read a finished run's folder.

usage: python scripts/check_outputs.py RUN_DIR...

Python's safetensors must open the weights, TensorBoard's reader must find the
losses of metrics.jsonl, and for gpt2 Hugging Face Transformers must load the
folder and compute the run's test loss. Exits 1 at the first that does not.
"""

import gzip
import hashlib
import json
import math
import sys
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import yaml  # type: ignore[import-untyped, unused-ignore]
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

LOSS_TOLERANCE = 1e-5


def check_weights(run: Path, summary: dict[str, Any]) -> str:
    path = run / "model.safetensors"
    if hashlib.sha256(path.read_bytes()).hexdigest() != summary["weights_sha256"]:
        sys.exit(f"{path} does not have the hash in summary.json")
    tensors = load_file(path)
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            sys.exit(f"{path}: {name} is not finite")
    return f"{len(tensors)} tensors"


def check_events(run: Path) -> str:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    want = [(line["step"], torch.tensor(line["loss"], dtype=torch.float32).item()) for line in lines]
    events = EventAccumulator(str(run / "tensorboard"), size_guidance={"scalars": 0}).Reload()
    got = [(event.step, event.value) for event in events.Scalars("loss")]
    if got != want:
        sys.exit(f"{run}: TensorBoard's {len(got)} losses are not the {len(want)} in metrics.jsonl")
    return f"{len(got)} steps"


def read_windows(path: Path, context: int) -> torch.Tensor:
    text = path.read_bytes()
    if text.startswith(b"\x1f\x8b"):
        text = gzip.decompress(text)
    return torch.frombuffer(bytearray(text), dtype=torch.uint8).long().unfold(0, context + 1, context)


@torch.no_grad()
def check_language_model(run: Path, summary: dict[str, Any]) -> str:
    from transformers import AutoModelForCausalLM  # takes seconds, and only gpt2 needs it

    config = yaml.safe_load((run / "config.yaml").read_text())
    if "test_loss" not in summary:
        sys.exit(f"{run} has no test loss to compare; train it with data.test")
    model, loading = AutoModelForCausalLM.from_pretrained(
        run, dtype=torch.float32, local_files_only=True, output_loading_info=True
    )
    if any(loading.values()):
        sys.exit(f"{run}: Transformers did not load every weight: {loading}")
    windows = read_windows(Path(config["data"]["test"]), config["model"]["context"])
    total = 0.0
    for batch in windows.split(32):
        logits = model(batch[:, :-1]).logits
        total += F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten(), reduction="sum").item()
    loss = total / windows[:, 1:].numel()
    if not math.isclose(loss, summary["test_loss"], rel_tol=LOSS_TOLERANCE):
        sys.exit(f"{run}: Transformers computes a test loss of {loss}, and the run {summary['test_loss']}")
    return f"test loss {loss:.7f}, and the run's is {summary['test_loss']:.7f}"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for run in map(Path, sys.argv[1:]):
        summary = json.loads((run / "summary.json").read_text())
        print(f"{run}: safetensors: {check_weights(run, summary)}")
        print(f"{run}: TensorBoard: {check_events(run)}")
        if (run / "config.json").exists():
            print(f"{run}: Transformers: {check_language_model(run, summary)}")


if __name__ == "__main__":
    main()
