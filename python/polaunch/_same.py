"""require_same: finds ranks whose settings or data differ, before they train a wrong model."""

from __future__ import annotations

import ctypes
import hashlib
import json
import sys
from collections.abc import Iterator, Mapping, Set
from typing import Any

import torch
import torch.distributed as dist

from . import _native, _place

_MOST_ENTRIES = 200  # of a mapping whose entries are compared by name
_LONGEST_SHOWN = 40  # characters of a value
_MOST_SHOWN = 8  # differences


def require_same(**values: Any) -> None:
    """Fail on every rank unless all give equal values, and name the ranks that differ. Every rank calls it.

    A value is compared by its content: numbers, text, containers, tensors, arrays, modules, and objects
    made of those, such as argparse's. The order of a set or a dict does not matter.
    """
    own = dict(entry for name, value in sorted(values.items()) for entry in _entries(name, value))
    if differences := _differences(_all_gather(own)):
        raise ValueError(_native.failure(differences, _native.PERMANENT))


def _all_gather(own: dict[str, str]) -> list[dict[str, str]]:
    if dist.is_initialized():
        everyone: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(everyone, own)
        return everyone
    if _native.launched():
        _native.control("join")
        return [json.loads(text) for text in _native.control("all_gather", text=json.dumps(own))]
    if _place.instance_count() > 1:
        raise RuntimeError("with no polaunch job, require_same needs init_process_group first")
    return [own]


def _differences(everyone: list[dict[str, str]]) -> str:
    lines = []
    for name in sorted(set().union(*everyone)):
        holders: dict[str, list[int]] = {}
        for rank, entries in enumerate(everyone):
            holders.setdefault(entries.get(name, "missing"), []).append(rank)
        if len(holders) > 1:
            sides = [f"{value} on {_name(ranks)}" for value, ranks in holders.items()]
            lines.append(f"{name} is {', but '.join(_abridged(sides))}")
    return "the ranks differ: " + "; ".join(_abridged(lines)) if lines else ""


def _abridged(parts: list[str]) -> list[str]:
    return parts if len(parts) <= _MOST_SHOWN else [*parts[:_MOST_SHOWN], f"{len(parts) - _MOST_SHOWN} more"]


def _name(ranks: list[int]) -> str:
    members = set(ranks)
    runs = zip((r for r in ranks if r - 1 not in members), (r for r in ranks if r + 1 not in members))
    return "rank" + "s" * (len(ranks) > 1) + " " + ",".join(f"{a}-{b}" if a < b else str(a) for a, b in runs)


def _content(value: Any) -> Any:
    """Return an object's state as a mapping, or else the value itself."""
    if isinstance(value, (torch.Tensor, type, Mapping)):
        return value
    if hasattr(value, "state_dict"):
        return value.state_dict()
    described = type(value).__repr__ is object.__repr__ or hasattr(value, "__dataclass_fields__")
    if hasattr(value, "__dict__") and (described or type(value).__name__.endswith("Namespace")):
        return vars(value)
    return value


def _entries(name: str, value: Any) -> Iterator[tuple[str, str]]:
    value = _content(value)
    if isinstance(value, Mapping) and 0 < len(value) <= _MOST_ENTRIES and all(isinstance(k, str) for k in value):
        for key, inner in value.items():
            yield from _entries(f"{name}.{key}", inner)
    else:
        text = _describe(value)
        yield (
            name,
            text if len(text) <= _LONGEST_SHOWN else f"a {type(value).__name__} with hash {_hash(text.encode())}",
        )


def _hash(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _describe(value: Any) -> str:
    """Return text that is equal in any process for equal content. A repr may abridge, or hold an address."""
    if value is None or isinstance(value, (str, bytes, int, float)):
        return repr(value)
    value, numpy = _content(value), sys.modules.get("numpy")
    if isinstance(value, torch.Tensor):
        whole = value.full_tensor() if hasattr(value, "full_tensor") else value
        data = whole.detach().to_dense().cpu().resolve_conj().resolve_neg().contiguous()
        memory = (ctypes.c_char * data.nbytes).from_address(data.data_ptr()) if data.numel() else b""
        return f"{data.dtype}{list(data.shape)} {_hash(memory)}"
    if numpy and hasattr(value, "__array__") and not numpy.isscalar(value):
        array = numpy.asarray(value)
        data = _describe(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        return f"{array.dtype}{list(array.shape)} {_hash(data)}"
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{_describe(k)}: {_describe(v)}" for k, v in value.items())) + "}"
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(_describe, value))) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_describe, value)) + "]"
    if hasattr(value, "__qualname__"):
        return str(value.__qualname__)
    if " at 0x" in repr(value):
        raise TypeError(f"require_same cannot compare a {type(value).__name__}; give it the data inside")
    return repr(value)
