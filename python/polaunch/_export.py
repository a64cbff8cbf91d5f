"""Writes a module as an ONNX file that polaunch train can train."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm


def export(module: torch.nn.Module, example_input: torch.Tensor, path: str | os.PathLike[str]) -> None:
    """Write module's forward pass and weights to path, for model.type: onnx.

    example_input is one batch. Its first axis may have any size in training; the others are fixed.
    If forward returns several things, the file has the logits, or else the first.

    Unlike a plain torch.onnx.export, this keeps dropout, batch norms, tied and frozen parameters,
    and every name of the state_dict. It needs the packages onnx and onnxscript, and leaves module as it is.
    """
    if not isinstance(example_input, torch.Tensor) or example_input.dim() == 0 or len(example_input) == 0:
        raise TypeError("example_input must be one tensor whose first axis is the batch")
    if isinstance(module, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
        module = module.module
    frozen = _frozen(module)
    with _as_in_training(module), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Exporting a model while it is in training mode")
        warnings.filterwarnings("ignore", category=FutureWarning)  # PyTorch's, about its own calls
        program = torch.onnx.export(
            module,
            (example_input[[0, -1]],),  # A batch of one would be taken for a constant.
            dynamo=True,
            optimize=False,
            dynamic_shapes=({0: torch.export.Dim.AUTO},),
            verbose=False,
        )
    _record(program.model, module, frozen)
    program.save(os.fspath(path))


def _frozen(module: torch.nn.Module) -> list[str]:
    """Name the parameters without a gradient, and the statistics of batch norms that were singled out for eval()."""
    names = [name for name, p in module.named_parameters(remove_duplicate=False) if not p.requires_grad]
    for name, norm in module.named_modules():
        if not isinstance(norm, _BatchNorm):
            continue
        if module.training and not norm.training:
            names += [f"{name}.running_mean", f"{name}.running_var"]
        elif norm.track_running_stats and norm.momentum is None:
            raise ValueError(f"{name} has momentum=None, a cumulative average, which ONNX cannot say; give it a number")
    return names


@contextmanager
def _as_in_training(module: torch.nn.Module) -> Iterator[None]:
    """Switch dropout on. Batch norms export only in evaluation mode, and the trainer switches them itself."""
    modes = {part: part.training for part in module.modules()}
    hook = module.register_forward_hook(lambda _module, _inputs, output: _scores(output))
    try:
        for part in modes:
            part.training = not isinstance(part, _BatchNorm)
        yield
    finally:
        hook.remove()
        for part, training in modes.items():
            part.training = training


def _scores(output: Any) -> torch.Tensor:
    if isinstance(output, torch.Tensor):
        return output
    if isinstance(output, Mapping):
        return _scores(output["logits"] if "logits" in output else next(iter(output.values())))
    return _scores(output[0])


def _record(model: Any, module: torch.nn.Module, frozen: list[str]) -> None:
    """Add what the graph does not use of the state_dict, and the notes that replica/onnx/pytorch.go reads."""
    from onnxscript import ir

    initializers = model.graph.initializers
    tensors = {k: v for k, v in module.state_dict(keep_vars=True).items() if isinstance(v, torch.Tensor)}
    stored = {id(tensor): name for name, tensor in tensors.items() if name in initializers}
    aliases = {}
    for name, tensor in tensors.items():
        if name in initializers:
            continue
        if stored.setdefault(id(tensor), name) != name:
            aliases[name] = stored[id(tensor)]
            continue
        values = tensor.detach().cpu()
        data = ir.tensor((values.float() if values.is_floating_point() else values).numpy(), name=name)
        value = ir.Value(name=name, shape=data.shape, type=ir.TensorType(data.dtype), const_value=data)
        model.graph.register_initializer(value)
    for key, note in {"frozen": frozen, "aliases": aliases, "state": list(stored.values())}.items():
        model.metadata_props[f"polaunch.{key}"] = json.dumps(note)
