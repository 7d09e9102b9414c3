"""PyTorch's CPU tensors, as NumPy views for the emulator."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import ArgumentError

from .torch_arrays import describe_tensor


def as_numpy(tensor: Any) -> np.ndarray:
    """A view. `Tensor.numpy` has no bf16 or fp8, and stops the tensor from ever being resized."""
    if not tensor.is_cpu:
        raise ArgumentError(f"is on device {tensor.device}, but the emulator takes CPU tensors")
    facts = describe_tensor(tensor)
    try:
        dtype = np.dtype(facts.dtype)
    except TypeError:
        raise ArgumentError(f"has dtype {facts.dtype}, which no op takes") from None
    if not tensor.numel():
        return np.empty(facts.shape, dtype)
    interface: dict[str, Any] = {"data": (facts.address, False), "shape": facts.shape, "strides": facts.strides}
    interface |= {"typestr": f"|V{dtype.itemsize}", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor)).view(dtype)


def empty(shape: tuple[int, ...], dtype: DType) -> Any:
    return torch.empty(shape, dtype=getattr(torch, dtype.numpy_name), device="cpu")
