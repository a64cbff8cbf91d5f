"""Maps PyTorch's reductions to the library's."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from ._tensors import TYPES

# Numbered as collective.Reduction.
SUM, MEAN, PRODUCT, MIN, MAX, AND, OR, XOR = range(8)

_NUMBERS = {
    ReduceOp.SUM: SUM,
    ReduceOp.AVG: MEAN,
    ReduceOp.PRODUCT: PRODUCT,
    ReduceOp.MIN: MIN,
    ReduceOp.MAX: MAX,
    ReduceOp.BAND: AND,
    ReduceOp.BOR: OR,
    ReduceOp.BXOR: XOR,
}
_OF_BOOLS = {SUM: OR, PRODUCT: AND, MIN: AND, MAX: OR, AND: AND, OR: OR, XOR: XOR}
_LOCAL = {SUM: torch.add, PRODUCT: torch.mul, MIN: torch.minimum, MAX: torch.maximum}
_LOCAL.update({AND: torch.bitwise_and, OR: torch.bitwise_or, XOR: torch.bitwise_xor})


def number(op: Any, tensor: Tensor) -> int:
    """Return the library's number for a reduction, if it applies to the tensor's type."""
    op, dtype = getattr(op, "op", op), tensor.dtype
    reduction = _NUMBERS.get(op)
    if reduction is None or dtype in TYPES and reduction >= AND and dtype.is_floating_point:
        reduction = None
    elif dtype is torch.bool:
        reduction = _OF_BOOLS.get(reduction)
    elif dtype not in TYPES and not (dtype.is_complex and reduction <= MEAN):
        reduction = None
    if reduction is None:
        raise TypeError(f"Cannot use ReduceOp.{op.name} with {dtype} in the polaunch backend")
    return reduction


def real(tensor: Tensor) -> Tensor:
    """Return what is to be reduced of a contiguous tensor."""
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor


def fold(tensors: list[Tensor], reduction: int) -> Tensor:
    """Reduce one rank's several tensors to a new, contiguous one."""
    if reduction == MEAN:
        raise TypeError("Cannot use ReduceOp.AVG with several tensors on one rank in the polaunch backend")
    total = tensors[0].detach()
    for tensor in tensors[1:]:
        total = _LOCAL[reduction](total, tensor.detach())
    return total.contiguous()
