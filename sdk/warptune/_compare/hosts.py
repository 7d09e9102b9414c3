"""Copies of a user's arrays, in their own library or on the host."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_cupy(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def gpu_of(value: Any) -> int | None:
    if is_tensor(value):
        return value.get_device() if value.is_cuda else None
    return value.data.device_id if is_cupy(value) else None


def copied(value: Any) -> Any:
    """Anything but an array stays as it is. A tensor keeps its strides, since they bear on the time."""
    if is_tensor(value):
        span = 1 + sum((n - 1) * step for n, step in zip(value.shape, value.stride(), strict=True))
        flat = value.detach().as_strided((span if value.numel() else 0,), (1,))
        return flat.clone().as_strided(value.shape, value.stride())
    if is_cupy(value):  # CuPy has some dtypes only as views
        return value.view(f"u{value.itemsize}").copy("K").view(value.dtype)
    return value.copy("K") if isinstance(value, np.ndarray) else value


def on_host(value: Any) -> np.ndarray:
    if is_tensor(value):
        from .._calls.arrays.torch_cpu import as_numpy

        return as_numpy(value.detach().resolve_neg().cpu())
    return value.view(f"u{value.itemsize}").get().view(value.dtype) if is_cupy(value) else np.asarray(value)
