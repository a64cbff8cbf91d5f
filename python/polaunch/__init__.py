"""polaunch for PyTorch: the backend "polaunch", recovery from memory, and checks across ranks.

Importing this package loads neither PyTorch nor the Go library. The manual is docs/pytorch.md.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._place import (
    instance_count,
    instance_index,
    ipus_per_replica,
    local_instance_index,
    local_replicas,
    replica_offset,
    total_replicas,
)

if TYPE_CHECKING:
    from ._export import export
    from ._same import require_same
    from ._state import State

__all__ = [
    "State",
    "export",
    "instance_count",
    "instance_index",
    "ipus_per_replica",
    "local_instance_index",
    "local_replicas",
    "register",
    "replica_offset",
    "require_same",
    "total_replicas",
]

# The names that need PyTorch, and their modules.
_LAZY = {"State": "._state", "export": "._export", "require_same": "._same"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'polaunch' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name], __name__), name)


def register() -> None:
    """Make the backend known to PyTorch, which calls this on import unless TORCH_DEVICE_BACKEND_AUTOLOAD=0."""
    import torch.distributed

    from . import _stacks

    _stacks.serve()
    if torch.distributed.is_available():
        from . import _torch

        _torch.register()
