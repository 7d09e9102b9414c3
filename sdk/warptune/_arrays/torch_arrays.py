"""PyTorch tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from warptune_compiler.dtypes import DType
from warptune_compiler.errors import ArgumentError

from .library import ON_HOST, Allocator, Facts, Hook

NEEDS_GRADIENT = (
    "a tensor requires gradients, which this call would lose; "
    "use as_torch_op(name, backward=...), or call under torch.no_grad()"
)


class Torch:
    noun = "a PyTorch tensor"

    def scan(self, arrays: Sequence[Any], key: list[Any], stream: int | None) -> list[int]:
        addresses = []
        for t in arrays:
            address = t.data_ptr()
            addresses.append(address)
            phase = address & 15 if address else None
            key += (t.shape, t.stride(), t.dtype, t.device, t.requires_grad, t.is_neg(), phase)
        return addresses

    def describe(self, array: Any, stream: int | None) -> Facts:
        if not array.is_cuda:
            raise ArgumentError(ON_HOST if array.is_cpu else f"is on device {array.device}, not on a CUDA device")
        if array.layout != torch.strided or array.is_nested:
            raise ArgumentError("must be a dense, strided tensor")
        if array.is_neg():
            raise ArgumentError("is a lazily negated view; pass its resolve_neg()")
        try:
            address = array.data_ptr()
        except RuntimeError:
            address = 0
        if not address and array.numel():
            raise ArgumentError(f"is a {type(array).__name__} with no memory of its own; to trace, use as_torch_op")
        strides = tuple(stride * array.element_size() for stride in array.stride())
        return Facts(address, tuple(array.shape), strides, str(array.dtype).removeprefix("torch."), array.get_device())

    def current_stream(self, device: int, facts: Sequence[Facts]) -> Callable[[], int]:
        # What Inductor's launchers use; torch.cuda.current_stream builds an object, which takes microseconds.
        return partial(torch._C._cuda_getCurrentRawStream, device)

    def hook(self, device: int, arrays: Sequence[Any], facts: Sequence[Facts], inputs: int) -> Hook | None:
        tracked, written = any(array.requires_grad for array in arrays), len(arrays) > inputs
        mark_changed = torch._C._increment_version

        def tell_autograd(arrays: Sequence[Any], stream: int) -> None:
            if tracked and torch.is_grad_enabled():
                raise ArgumentError(NEEDS_GRADIENT)
            if written:
                mark_changed(arrays[inputs:])

        return tell_autograd if tracked or written else None

    def allocator(self, device: int, shape: tuple[int, ...], dtype: DType) -> Allocator:
        empty = partial(torch.empty, shape, dtype=getattr(torch, dtype.numpy_name), device=torch.device("cuda", device))
        current = self.current_stream(device, ())

        def allocate(stream: int) -> tuple[Any, int]:
            if stream == current():
                array = empty()
            else:
                # ExternalStream does not take the null handle.
                wrapped = torch.cuda.ExternalStream(stream, device) if stream else torch.cuda.default_stream(device)
                with torch.cuda.stream(wrapped):
                    array = empty()
            return array, array.data_ptr()

        return allocate

    def scratch(self, device: int, nbytes: int) -> Allocator:
        return self.allocator(device, (nbytes,), DType.U8)


LIBRARY = Torch()
