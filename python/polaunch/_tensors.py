"""Checks tensors, and gives the library contiguous memory for them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _torch

# Numbered as byType in the bridge. Other types cannot be reduced, and travel as bytes.
_ELEMENTS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
_ELEMENTS += [torch.float16, torch.bfloat16, torch.float32, torch.float64]
TYPES = {dtype: number for number, dtype in enumerate(_ELEMENTS)}


def checked(tensor: Tensor, written: bool = False) -> Tensor:
    """Return the plain tensor behind an argument, or say why the backend cannot take it."""
    if type(tensor) is not Tensor:
        tensor = _torch.unwrapped(tensor)
    if not tensor.is_cpu:
        raise TypeError(
            f"the polaunch backend takes CPU tensors, and this one is on {tensor.device}; "
            "for CUDA tensors too, ask for the backend 'cpu:polaunch,cuda:nccl'"
        )
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        kind = "nested" if tensor.is_nested else "quantized" if tensor.is_quantized else tensor.layout
        raise TypeError(f"this operation of the polaunch backend takes dense tensors, not {kind} ones")
    span = tensor.numel()
    if span and not tensor.is_contiguous():
        dimensions = list(zip(tensor.shape, tensor.stride()))
        span = 1 + sum((size - 1) * stride for size, stride in dimensions)
        if written and (span < tensor.numel() or any(size > 1 and not stride for size, stride in dimensions)):
            raise ValueError("the polaunch backend cannot write to a tensor whose elements share memory; clone it")
    if span and (tensor.storage_offset() + span) * tensor.element_size() > tensor.untyped_storage().nbytes():
        raise ValueError("the tensor's storage has been freed or shrunk, so the polaunch backend cannot use it")
    if span and not tensor.data_ptr():
        raise ValueError("the tensor has no memory of its own, so the polaunch backend cannot use it")
    return tensor


def contiguous(tensor: Tensor) -> Tensor:
    """Return the tensor itself if its memory holds its values in order, or else a copy."""
    if tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg() or tensor.data_ptr() % tensor.itemsize):
        return tensor
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())


def empty(count: int, like: Tensor) -> Tensor:
    return torch.empty(count, dtype=like.dtype, device="cpu")


def join(tensors: Sequence[Tensor]) -> Tensor:
    """Copy tensors, one after the other, into a new one."""
    whole = empty(sum(tensor.numel() for tensor in tensors), tensors[0])
    for part, tensor in zip(whole.split([tensor.numel() for tensor in tensors]), tensors):
        part.view(tensor.shape).copy_(tensor.detach())
    return whole


def spread(whole: Tensor, tensors: Sequence[Tensor]) -> None:
    """Undo join, or contiguous. Like a collective that works in place, this is hidden from autograd."""
    if len(tensors) == 1 and whole is tensors[0]:
        return
    with torch.inference_mode():
        for part, tensor in zip(whole.view(-1).split([tensor.numel() for tensor in tensors]), tensors):
            tensor.data.copy_(part.view(tensor.shape))


def require_one_type(operation: str, *tensors: Tensor) -> None:
    if len(types := {tensor.dtype for tensor in tensors}) > 1:
        raise ValueError(f"{operation}: invalid tensor type: all must have one, not {sorted(map(str, types))}")


def require_count(operation: str, tensor: Tensor, count: int) -> None:
    if tensor.numel() != count:
        raise ValueError(f"{operation}: invalid tensor size: expected {count} elements, not {tensor.numel()}")


def apart(src: Tensor, dst: Tensor) -> Tensor:
    """Return a contiguous src, or a copy if it shares a byte with dst."""
    shared = src.data_ptr() < dst.data_ptr() + dst.nbytes and dst.data_ptr() < src.data_ptr() + src.nbytes
    return src.detach().clone() if shared else src


def pack_sparse(tensor: Tensor) -> Tensor:
    """Return a sparse tensor's indices and values as bytes."""
    tensor = tensor.detach().coalesce()
    return torch.cat([part.contiguous().view(-1).view(torch.uint8) for part in (tensor.indices(), tensor.values())])


def sum_sparse(gathered: bytes, ranks: int, like: Tensor) -> Tensor:
    """Add up, in the order of the ranks, what they have packed. Their lengths come first."""
    everything = torch.frombuffer(bytearray(gathered), dtype=torch.uint8)
    index_bytes, row = 8 * like.sparse_dim(), like.shape[like.sparse_dim() :]
    total = None
    for packed in everything[8 * ranks :].split(everything[: 8 * ranks].view(torch.int64).tolist()):
        count = len(packed) // (index_bytes + row.numel() * like.element_size())
        indices = packed[: count * index_bytes].clone().view(torch.int64).view(like.sparse_dim(), count)
        values = packed[count * index_bytes :].clone().view(like.dtype).view(count, *row)
        part = torch.sparse_coo_tensor(indices, values, like.shape, check_invariants=True, is_coalesced=True)
        total = part if total is None else total + part
    assert total is not None
    return total.coalesce()
