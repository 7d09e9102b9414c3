"""What autograd and torch.func do with a custom op: use its derivative, or refuse.

`torch.library.register_autograd` would drop forward-mode tangents in silence, and fails under `torch.func.grad`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from warptune_compiler.core.errors import ArgumentError

from .signature import OpSchema


class Derivative(Protocol):
    def prepare(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Runs while autograd still records. Returns further tensors for `save`."""

    def save(self, ctx: Any, tensors: Sequence[Any], further: Sequence[Any], scalars: Mapping[int, Any]) -> None:
        """`tensors` are the inputs and then the outputs; `scalars` are those given, by position."""

    def backward(self, ctx: Any, gradients: Sequence[Any]) -> Mapping[int, Any]:
        """From the outputs' gradients, those of the inputs by position."""


class NoSecondDerivative:
    """For a backward kernel. It refuses only when differentiated: torch.func records every backward pass."""

    def __init__(self, name: str) -> None:
        self._name = name

    def prepare(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return ()

    def save(self, ctx: Any, tensors: Sequence[Any], further: Sequence[Any], scalars: Mapping[int, Any]) -> None:
        pass

    def backward(self, ctx: Any, gradients: Sequence[Any]) -> Mapping[int, Any]:
        raise ArgumentError(f"a warptune op has no second derivative: {self._name} has no backward kernel of its own")


class WarptuneOp(torch.autograd.function._SingleLevelFunction):
    """A node for one level of torch.func's transforms, as a C++ op makes. The dispatcher then visits the next."""

    @staticmethod
    def forward(ctx: Any, derivative: Derivative, run: Callable[[Any], Any], *arguments: Any) -> Any:
        ctx.derivative, ctx.count = derivative, len(arguments)
        return run(ctx)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        found = ctx.derivative.backward(ctx, gradients)
        return None, None, *map(found.get, range(ctx.count))


def attach_autograd(library: Any, op: Any, schema: OpSchema, derivative: Derivative | None) -> None:
    count = len(schema.op.inputs)

    def below(keys: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & torch._C._after_autograd_keyset, *arguments, **keywords)

    def autograd(keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, arguments)):
            raise ArgumentError(f"{op} has no forward-mode derivative; use reverse mode, as in torch.func.vjp")
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)):
            return below(keys, arguments, keywords)
        if torch._C._any_requires_grad(*arguments[count:]):
            raise ArgumentError(f"a scalar of {op} requires gradients; make it an input of the spec, of shape []")
        if derivative is None:
            raise ArgumentError(
                f"an input of {op} requires gradients, but the op has no backward kernel; "
                "give as_torch_op one, or call under torch.no_grad()"
            )
        inputs, tangents_on = arguments[:count], torch._C._is_fwd_grad_enabled()
        further = derivative.prepare(inputs)

        def run(ctx: Any) -> Any:
            # A Function turns both modes off, which would hide this call from the transforms outside this one.
            nested = any(map(torch._C._functorch.is_functorch_wrapped_tensor, inputs))
            with torch.set_grad_enabled(nested), forward_ad._set_fwd_grad_enabled(nested and tangents_on):
                result = below(keys, arguments, keywords)
            outputs = result if isinstance(result, tuple) else (result,)
            derivative.save(ctx, [*inputs, *outputs], further, schema.scalars(arguments, keywords))
            return result

        with enable_single_level_autograd_function():
            return WarptuneOp.apply(derivative, run, *inputs)

    library.impl(op, autograd, "Autograd", with_keyset=True)


def _has_tangent(tensor: Any) -> bool:
    return tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None
