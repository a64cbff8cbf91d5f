"""State: what a restarted job goes on from."""

from __future__ import annotations

import io
import operator
import os
import pickle
import random
import sys
import warnings
from typing import Any

import torch
from torch import Tensor

from . import _native


class State:
    """Carries a rank's training state through a restart, in the memory of polaunch's agents.

    Each keyword is a torch.Generator, or anything with state_dict and load_state_dict. The global
    generators of Python, NumPy and PyTorch are kept too. With no polaunch job, or in one that cannot
    restart, nothing is kept.
    """

    _committing: State | None = None

    def __init__(self, **things: Any) -> None:
        self._things = {name: _stateful(name, thing) for name, thing in things.items()}
        self._launched = _native.launched()
        self._step: int | None = None
        if not self._launched and os.environ.get("TORCHELASTIC_MAX_RESTARTS", "0") != "0":
            warnings.warn("polaunch did not start this process, so a restart will begin at step 0", stacklevel=2)

    def restore(self) -> int:
        """Load the newest snapshot, and return how many steps were done then, or 0. Every rank calls it."""
        self._step = 0
        if not self._launched:
            return 0
        if State._committing not in (None, self):
            raise RuntimeError("a job has one series of snapshots, so give everything to one State")
        State._committing = self
        _native.control("join")
        if found := _native.control("load"):
            blobs = [torch.empty(size, dtype=torch.uint8, device="cpu") for size in found["Sizes"]]
            _native.control("blobs", blobs, blobs=_regions(blobs))
            self._load(_decode(blobs))
            self._step = int(found["Step"])
        return self._step

    def commit(self, steps: int) -> None:
        """Say that so many steps are done. Every rank calls it, with the same numbers.

        It takes a snapshot only when one is due, and otherwise returns at once.
        """
        if self._step is None:
            raise RuntimeError("call restore() before the first commit(), or a restart would begin anew")
        if (steps := operator.index(steps)) < self._step:
            raise ValueError(f"commit({steps}) follows step {self._step}: count the steps of all epochs together")
        self._step = steps
        if not self._launched or not _native.library().polaunch_commit(steps, None, 0):
            return
        # The launcher spaces snapshots by their cost, so its clock starts before the state is collected.
        saving, blobs = _native.start("save", step=steps), []
        try:
            blobs = _encode(self._collect())
        finally:
            _native.in_use[saving] = blobs
            _native.control("blobs", blobs=_regions(blobs))
        _native.result(saving)

    def _collect(self) -> dict[str, Any]:
        numpy = sys.modules.get("numpy.random")
        return {
            "things": {name: thing.state_dict() for name, thing in self._things.items()},
            "python": random.getstate(),
            "numpy": numpy and numpy.get_state(legacy=False),
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
        }

    def _load(self, saved: dict[str, Any]) -> None:
        if saved["things"].keys() != self._things.keys():
            raise ValueError(f"the snapshot holds {sorted(saved['things'])}, but State has {sorted(self._things)}")
        for name, thing in self._things.items():
            thing.load_state_dict(saved["things"][name])
        random.setstate(saved["python"])
        torch.set_rng_state(saved["torch"])
        if saved["numpy"]:
            import numpy

            numpy.random.set_state(saved["numpy"])
        if saved["cuda"] is not None:
            torch.cuda.set_rng_state(saved["cuda"])


def _stateful(name: str, thing: Any) -> Any:
    if isinstance(thing, torch.Generator):
        return _Generator(thing)
    if not (hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")):
        raise TypeError(f"{name} is a {type(thing).__name__}, which has no state_dict and load_state_dict")
    optimizers = sys.modules.get("torch.distributed.optim")
    return _Shard(thing) if optimizers and isinstance(thing, optimizers.ZeroRedundancyOptimizer) else thing


class _Generator:
    def __init__(self, generator: torch.Generator) -> None:
        self.state_dict, self.load_state_dict = generator.get_state, generator.set_state


class _Shard:
    """This rank's part of a ZeroRedundancyOptimizer, whose own state_dict needs all parts on one rank."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = optimizer

    def state_dict(self) -> dict[str, Any]:
        groups = self._optimizer.param_groups
        settings = [{key: value for key, value in group.items() if key != "params"} for group in groups]
        return {"shard": self._optimizer.optim.state_dict(), "settings": settings}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._optimizer.optim.load_state_dict(saved["shard"])
        for group, settings in zip(self._optimizer.param_groups, saved["settings"]):
            group.update(settings)


def _regions(blobs: list[Tensor]) -> list[tuple[int, int]]:
    return [(blob.data_ptr(), blob.nbytes) for blob in blobs]


def _encode(state: Any) -> list[Tensor]:
    """Return each tensor's memory, uncopied where possible, and last a pickle of the rest."""
    blobs: list[Tensor] = []
    seen: dict[Any, tuple[int, Tensor]] = {}  # tied weights are kept once

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            # Subclasses, such as DTensor and Parameter, pickle themselves in terms of plain tensors.
            if type(value) is not Tensor or value.layout is not torch.strided:
                return None
            if value.is_quantized or value.is_nested or value.is_meta:
                return None
            order = sorted(range(value.dim()), key=value.stride, reverse=True)
            data = value.detach().permute(order)
            key = value.device, value.data_ptr(), value.dtype, value.shape, value.stride(), value.is_conj()
            if key not in seen:
                seen[key] = len(blobs), value
                blobs.append(data.cpu().resolve_conj().resolve_neg().contiguous())
            return seen[key][0], value.dtype, data.shape, order, value.device, value.requires_grad

    rest = io.BytesIO()
    Pickler(rest, pickle.HIGHEST_PROTOCOL).dump(state)
    return [*blobs, torch.frombuffer(rest.getbuffer(), dtype=torch.uint8)]


def _decode(blobs: list[Tensor]) -> Any:
    used: set[int] = set()

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Tensor:
            index, dtype, shape, order, device, requires_grad = reference
            # An optimizer adopts the tensors that it is given, and two of its slots must not become one.
            blob = blobs[index].clone() if index in used else blobs[index]
            used.add(index)
            data = torch.empty(0, dtype=dtype, device="cpu").set_(blob.untyped_storage(), 0, shape)
            return data.permute([order.index(d) for d in range(len(order))]).to(device).requires_grad_(requires_grad)

    rest = bytearray(len(blobs[-1]))
    torch.frombuffer(rest, dtype=torch.uint8).copy_(blobs[-1])
    return Unpickler(io.BytesIO(rest)).load()
