"""A fused function on PyTorch tensors. A plain GPU call goes straight to the kernel, and any other to a custom op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from warptune_compiler.core.errors import ArgumentError

from .._spec.gradient import grad
from .._torch_ops.registry import register
from .._torch_ops.signature import OpSchema
from .specs import Fitted, FunctionSpecs, by_token, tuned_kernel

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_UNKNOWN_SIZE = 64  # stands for one that depends on data


def needs_op(arrays: Sequence[Any]) -> bool:
    if not all(isinstance(array, torch.Tensor) and array.is_cuda for array in arrays):
        return True
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in arrays)


def call_traced(specs: FunctionSpecs, values: Sequence[Any]) -> Any:
    """Sizes and numbers may be symbolic. The op adds the guards that its spec needs."""
    fitted = specs.fitted([_guarded(value) if isinstance(value, tuple | list) else value for value in values], _hint)
    for position, value in enumerate(values):
        if position not in fitted.scalars.values():
            _guarded(value)
    scalars = {name: values[position] for name, position in fitted.scalars.items()}
    return fitted.result(call_op(fitted, *[values[position] for position in fitted.inputs], **scalars))


@torch.compiler.allow_in_graph
def call_in_graph(token: int, *values: Any) -> Any:
    """Dynamo records this call whole, and AOTAutograd then traces through it to the op."""
    return call_traced(by_token[token], values)


def _hint(value: Any) -> Any:
    if isinstance(value, _SYMBOLIC):
        return _UNKNOWN_SIZE if value.node.hint is None else value.node.pytype(value.node.hint)
    return value


def _guarded(value: Any) -> Any:
    """Reading a symbolic value makes it a condition of the compiled graph."""
    if isinstance(value, tuple | list):
        return tuple(map(_guarded, value))
    return value.node.pytype(value) if isinstance(value, _SYMBOLIC) else value


def call_op(fitted: Fitted, /, *inputs: Any, **scalars: Any) -> Any:
    if not all(isinstance(tensor, torch.Tensor) for tensor in inputs):
        raise ArgumentError(f"{fitted.spec.name} got PyTorch tensors and other arrays; pass arrays of one library")
    wanted: tuple[bool, ...] = ()
    if torch.is_grad_enabled():
        wanted = tuple([_needs_gradient(tensor) for tensor in inputs])
    if wanted not in fitted.ops:
        fitted.ops[wanted] = _registered(fitted, wanted)
    op, keywords, has_backward = fitted.ops[wanted]
    if not has_backward and any(wanted):
        inputs = tuple(tensor.detach() for tensor in inputs)
    return op(*inputs, **{keywords[name]: value for name, value in scalars.items()})


def _needs_gradient(tensor: Any) -> bool:
    """`vmap` hides the flag of the tensor that it wraps."""
    functorch = torch._C._functorch
    while not tensor.requires_grad and functorch.is_functorch_wrapped_tensor(tensor):
        tensor = functorch.get_unwrapped(tensor)
    return tensor.requires_grad


def _registered(fitted: Fitted, wanted: Sequence[bool]) -> tuple[Any, dict[str, str], bool]:
    """The backward op gives only the gradients that are wanted."""
    op = fitted.spec.op
    wrt = [tensor.name for tensor, is_wanted in zip(op.inputs, wanted, strict=False) if is_wanted]
    backward = None
    if wrt and (op.updates or any(tensor.dtype.is_float for tensor in op.outputs)):
        backward = tuned_kernel(fitted.source, grad(fitted.spec, wrt))
    keywords = dict(zip((scalar.name for scalar in op.scalars), OpSchema(op, {}).keywords, strict=True))
    return register(fitted.kernel, backward=backward), keywords, backward is not None
