"""Gradients of a custom op: from a backward kernel, or refused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from warptune_compiler.errors import ArgumentError
from warptune_compiler.op import Op, Tensor

from ._kernel import Kernel

_GRADIENT_NAMES = ("d{}", "d_{}", "grad_{}", "{}_grad")


def refuse_gradients(library: Any, op: Any) -> None:
    def check(keys: Any, *inputs: Any, **scalars: Any) -> Any:
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
            raise ArgumentError(
                f"an input of {op} requires gradients, but the op has no backward kernel; "
                "give as_torch_op one, or call under torch.no_grad()"
            )
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & torch._C._after_autograd_keyset, *inputs, **scalars)

    library.impl(op, check, "Autograd", with_keyset=True)


class Backward:
    """A backward kernel, wired by name to the tensors of the forward op and to their gradients."""

    def __init__(self, forward: Op, backward: Any) -> None:
        kernel, names = backward if isinstance(backward, tuple) and len(backward) == 2 else (backward, {})
        if not isinstance(kernel, Kernel) or not isinstance(names, Mapping):
            raise ArgumentError('backward= is a Kernel, or (kernel, {"its name": "the forward op\'s name"})')
        op = kernel.spec.op
        if unknown := set(names) - {tensor.name for tensor in op.tensors}:
            raise ArgumentError(f"the backward kernel has no input or output {min(map(str, unknown))!r}")
        self.kernel, self._forward = kernel, forward
        count = len(forward.inputs)
        # Positions in the forward op's tensors. An input wins over an output of the same name.
        values = {tensor.name: position for position, tensor in reversed(list(enumerate(forward.tensors)))}
        incoming, outgoing = _gradient_names(forward.outputs, count), _gradient_names(forward.inputs, 0)
        self._takes: list[tuple[bool, int]] = []  # whether a gradient, and of which tensor
        for tensor in op.inputs:
            name = names.get(tensor.name, tensor.name)
            position = self._match(tensor, name, incoming | values, "input", "an input, an output or its gradient")
            if tensor.dtype != forward.tensors[position].dtype:
                raise ArgumentError(
                    f"the backward kernel's {tensor.name} must be {forward.tensors[position].dtype}, like "
                    f"{forward.tensors[position].name}, but is {tensor.dtype}"
                )
            self._takes.append((name not in values, position))
        self._gives = [
            self._match(tensor, names.get(tensor.name, tensor.name), outgoing, "output", "the gradient of an input")
            for tensor in op.outputs
        ]
        self._differentiable = {position for gradient, position in self._takes if gradient}
        if not self._differentiable:
            raise ArgumentError(f"the backward kernel takes no gradient, such as d{forward.outputs[0].name}")
        self.meaning = (op.key, op.scalars, self._takes, self._gives)

    def _match(self, tensor: Tensor, name: str, known: Mapping[str, int], role: str, expected: str) -> int:
        if name not in known:
            raise ArgumentError(
                f"the backward kernel's {role} {tensor.name} must be named as {expected} of {self._forward.name} "
                '(x has the gradient dx); rename it with backward=(kernel, {"its name": "that name"})'
            )
        return known[name]

    def attach(self, library: Any, op: Any, keywords: Mapping[str, str]) -> None:
        forward, count = self._forward, len(self._forward.inputs)
        backward_op = self.kernel.as_torch_op()
        saved = sorted({position for gradient, position in self._takes if not gradient})
        defaults = {scalar.name: scalar.default for scalar in forward.scalars}
        their_words = [argument.name for argument in backward_op._schema.arguments if argument.kwarg_only]
        shared = {
            word: scalar.name
            for word, scalar in zip(their_words, self.kernel.spec.op.scalars, strict=True)
            if scalar.name in defaults
        }

        def setup(ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: Any = None) -> None:
            for position, tensor in enumerate(inputs):
                if tensor.requires_grad and position not in self._gives:
                    name = forward.inputs[position].name
                    raise ArgumentError(f"input {name} requires gradients, but the backward kernel gives no d{name}")
            tensors = [*inputs, *(output if isinstance(output, tuple | list) else [output])]
            ctx.save_for_backward(*[tensors[position] for position in saved])
            ctx.mark_non_differentiable(*[t for i, t in enumerate(tensors) if count <= i not in self._differentiable])
            ctx.set_materialize_grads(len(self._differentiable) > 1)
            given = {keywords[word]: value for word, value in (keyword_only_inputs or {}).items() if value is not None}
            ctx.scalars = {word: given.get(name, defaults[name]) for word, name in shared.items()}

        def differentiate(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
            kept = dict(zip(saved, ctx.saved_tensors, strict=True))
            inputs = [gradients[i - count] if gradient else kept[i] for gradient, i in self._takes]
            if any(tensor is None for tensor in inputs):
                return (None,) * count
            outputs = backward_op(*inputs, **ctx.scalars)
            found = dict(zip(self._gives, outputs if len(self._gives) > 1 else [outputs], strict=True))
            return tuple(found.get(position) for position in range(count))

        torch.library.register_autograd(op, differentiate, setup_context=setup, lib=library)


def _gradient_names(tensors: Sequence[Tensor], first: int) -> dict[str, int]:
    return {form.format(t.name): position for position, t in enumerate(tensors, first) for form in _GRADIENT_NAMES}
