"""PyTorch tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils import _python_dispatch

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import ArgumentError

from .library import ON_HOST, Allocator, ArrayFacts, Hooks, Pattern

NEEDS_GRADIENT = (
    "a tensor requires gradients, which this call would lose; "
    "use as_torch_op(name, backward=...), or call under torch.no_grad()"
)
_TRACED = "is being traced, which a direct call cannot be"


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

    def pattern(self, arrays: Sequence[Any], stream: int | None) -> Pattern | None:
        if not _guards_work() or not all(type(t) in (torch.Tensor, torch.nn.Parameter) for t in arrays):
            return None
        facts = [{"not p{i}": not t.data_ptr()} for t in arrays]
        return Pattern("p{i} = a{i}.data_ptr()", facts, _guard(list({id(t): t for t in arrays}.values())))

    def describe(self, array: Any, stream: int | None) -> ArrayFacts:
        if not array.is_cuda:
            _refuse_tracing(_TRACED)
            raise ArgumentError(ON_HOST if array.is_cpu else f"is on device {array.device}, not on a CUDA device")
        return describe_tensor(array)

    def current_stream(self, device: int, facts: Sequence[ArrayFacts]) -> Callable[[], int]:
        # What Inductor's launchers use; torch.cuda.current_stream builds an object, which takes microseconds.
        return partial(torch._C._cuda_getCurrentRawStream, device)

    def hooks(
        self, device: int, arrays: Sequence[Any], facts: Sequence[ArrayFacts], written: Sequence[int], allocates: bool
    ) -> Hooks:
        tracked = any(array.requires_grad for array in arrays)
        mark_changed, is_tracing = torch._C._increment_version, torch._C._is_tracing
        first = min(written, default=0)
        changed = itemgetter(*written) if len(written) > 1 else itemgetter(slice(first, first + 1))  # always a tuple

        def before(arrays: Sequence[Any], stream: int) -> None:
            if _python_dispatch._is_in_torch_dispatch_mode or forward_ad._current_level >= 0 or is_tracing():
                _refuse_tracing("a direct call cannot be traced")
                _refuse_tangents(arrays)
            if tracked and torch.is_grad_enabled():
                raise ArgumentError(NEEDS_GRADIENT)
            if written:
                mark_changed(changed(arrays))

        return before, None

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
            return array, _address_of(array, "here a new output is a")

        return allocate

    def scratch(self, device: int, nbytes: int) -> Allocator:
        return self.allocator(device, (nbytes,), DType.U8)


def describe_tensor(tensor: Any) -> ArrayFacts:
    """On any device."""
    _refuse_tracing(_TRACED)
    if tensor.layout != torch.strided or tensor.is_nested:
        raise ArgumentError("must be a dense, strided tensor")
    if tensor.is_neg():
        raise ArgumentError("is a lazily negated view; pass its resolve_neg()")
    address, dtype = _address_of(tensor), str(tensor.dtype).removeprefix("torch.")
    strides = tuple(stride * tensor.element_size() for stride in tensor.stride())
    return ArrayFacts(address, tuple(tensor.shape), strides, dtype, tensor.get_device())


def _address_of(tensor: Any, subject: str = "is a") -> int:
    try:
        address = tensor.data_ptr()
    except RuntimeError:
        address = 0
    if not address and tensor.numel():
        raise ArgumentError(
            f"{subject} {type(tensor).__name__} with no memory of its own; to trace or transform, use as_torch_op"
        )
    return address


def _refuse_tracing(problem: str) -> None:
    """A tracer cannot see a launch, so it would record an empty output. Modes that only watch ops do no harm."""
    keys, modes = torch._C._TorchDispatchModeKey, torch._ops._len_torch_dispatch_stack_pre_dispatch()
    if (
        modes
        or torch._C._is_tracing()
        or any(map(torch._C._get_dispatch_mode, (keys.PROXY, keys.FAKE, keys.FUNCTIONAL)))
    ):
        raise ArgumentError(f"{problem}; Kernel.as_torch_op() gives an op that can")


def _refuse_tangents(tensors: Sequence[Any]) -> None:
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise ArgumentError("a tensor has a forward-mode tangent, which this call would lose")


def _guard(tensors: Sequence[Any]) -> Callable[..., bool]:
    """torch.compile's own test of type, dtype, device, flags, shape and strides: a fifth of the time of Python's."""
    sizes, strides = [list(t.shape) for t in tensors], [list(t.stride()) for t in tensors]
    return torch._C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check


@cache
def _guards_work() -> bool:
    """They are private to PyTorch, so they are used only after showing that they see each kind of difference."""
    try:
        model = torch.zeros(2, 2, dtype=torch.float32, device="cpu")
        others = [model[:1], model.T, model.int(), model.to("meta"), torch._neg_view(model)]
        alike = _guard([model])
        return alike(model.clone()) and not any(map(alike, [*others, model.clone().requires_grad_()]))
    except Exception:
        return False


LIBRARY = Torch()
