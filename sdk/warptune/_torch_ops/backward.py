"""A backward kernel, wired by name to the forward op's tensors, their gradients and its scalars."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.gradient import GRADIENT_NAMES
from warptune_compiler.graph.nodes import Scalar, topological
from warptune_compiler.graph.op import Op, Tensor

from .._calls.arguments import scalar_value
from .._calls.dispatch import Dispatcher
from .signature import OpSchema


class BackwardKernel:
    op: Any  # the kernel's own custom op, which the registry sets

    def __init__(self, forward: Op, backward: Any) -> None:
        kernel, names = backward if isinstance(backward, tuple) and len(backward) == 2 else (backward, {})
        if not isinstance(kernel, Dispatcher) or not isinstance(names, Mapping):
            raise ArgumentError('backward= is a Kernel, "auto", or (kernel, {"its name": "the forward op\'s name"})')
        op = kernel._op
        if op.updates:
            raise ArgumentError("a backward kernel cannot update its inputs, which autograd may use again")
        if unknown := set(names) - {tensor.name for tensor in op.tensors} - {scalar.name for scalar in op.scalars}:
            raise ArgumentError(f"the backward kernel has no input, output or scalar {min(map(str, unknown))!r}")
        self.kernel, self._forward = kernel, forward
        self._wire_tensors(op, names)
        self._wire_scalars(op, names)
        self.meaning = (op.key, op.scalars, self._takes, self._gives, self._shared, self._fixed)

    def _wire_tensors(self, op: Op, names: Mapping[str, Any]) -> None:
        forward, count = self._forward, len(self._forward.inputs)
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
        if twice := [position for position in self._gives if self._gives.count(position) > 1]:
            raise ArgumentError(f"the backward kernel gives the gradient of {forward.inputs[twice[0]].name} twice")
        self._differentiable = {position for gradient, position in self._takes if gradient}
        if not self._differentiable:
            raise ArgumentError(f"the backward kernel takes no gradient, such as d{forward.outputs[0].name}")
        self._saved = sorted({position for gradient, position in self._takes if not gradient})
        self._saves_untracked_output = any(
            count <= position not in self._differentiable and forward.tensors[position].dtype.is_float
            for position in self._saved
        )

    def _match(self, tensor: Tensor, name: object, known: Mapping[str, int], role: str, expected: str) -> int:
        if not isinstance(name, str) or name not in known:
            raise ArgumentError(
                f"the backward kernel's {role} {tensor.name} must be named as {expected} of {self._forward.name} "
                '(x has the gradient dx); rename it with backward=(kernel, {"its name": "that name"})'
            )
        return known[name]

    def _wire_scalars(self, op: Op, names: Mapping[str, Any]) -> None:
        known = {scalar.name: position for position, scalar in enumerate(self._forward.scalars)}
        used = {node.position for node in topological(op.results) if isinstance(node, Scalar)}
        self._shared: dict[str, int] = {}  # by the backward op's keyword, the forward scalar's position
        self._fixed: dict[str, float] = {}
        for position, (word, scalar) in enumerate(zip(OpSchema(op, {}).keywords, op.scalars, strict=True)):
            source = names.get(scalar.name, scalar.name)
            if isinstance(source, numbers.Real):
                self._fixed[word] = scalar_value(op, position, source)
            elif isinstance(source, str) and source in known:
                self._shared[word] = known[source]
            elif position in used or scalar.name in names:
                raise ArgumentError(
                    f"the backward kernel's scalar {scalar.name} matches no scalar of {self._forward.name} "
                    f'(it has {", ".join(known) or "none"}); name one with backward=(kernel, {{"{scalar.name}": '
                    f'"that name"}}), or give its value with backward=(kernel, {{"{scalar.name}": {scalar.default}}})'
                )

    def prepare(self, inputs: Sequence[Any]) -> Sequence[Any]:
        for position, tensor in enumerate(inputs):
            if tensor.requires_grad and position not in self._gives:
                name = self._forward.inputs[position].name
                raise ArgumentError(f"input {name} requires gradients, but the backward kernel gives no d{name}")
        if not self._saves_untracked_output:
            return ()
        # Autograd takes such an output for a constant, so a second derivative through it would be 0 in silence.
        # An empty slice of each input that is not saved keeps the dependence on record, and holds no memory.
        return [inputs[i][None][:0].clone() for i in self._gives if i not in self._saved]

    def save(self, ctx: Any, tensors: Sequence[Any], further: Sequence[Any], scalars: Mapping[int, Any]) -> None:
        count, defaults = len(self._forward.inputs), self._forward.scalars
        values = {word: scalars.get(i, defaults[i].default) for word, i in self._shared.items()} | self._fixed
        ctx.numbers = {word: value for word, value in values.items() if not isinstance(value, torch.Tensor)}
        ctx.words = [word for word in values if word not in ctx.numbers]
        ctx.save_for_backward(*[tensors[i] for i in self._saved], *[values[word] for word in ctx.words], *further)
        ctx.mark_non_differentiable(*[t for i, t in enumerate(tensors) if count <= i not in self._differentiable])
        ctx.set_materialize_grads(len(self._differentiable) > 1)

    def backward(self, ctx: Any, gradients: Sequence[Any]) -> Mapping[int, Any]:
        saved = iter(ctx.saved_tensors)
        kept = {position: next(saved) for position in self._saved}
        scalars = {word: next(saved) for word in ctx.words} | ctx.numbers
        count = len(self._forward.inputs)
        if any(gradients[position - count] is None for position in self._differentiable):
            return {}
        if torch.is_grad_enabled():
            first = min(self._differentiable) - count
            tied = sum((empty.sum().to(gradients[first].dtype) for empty in saved), gradients[first])
            gradients = [*gradients[:first], tied, *gradients[first + 1 :]]
        outputs = self.op(*[gradients[i - count] if gradient else kept[i] for gradient, i in self._takes], **scalars)
        return dict(zip(self._gives, outputs if len(self._gives) > 1 else [outputs], strict=True))


def _gradient_names(tensors: Sequence[Tensor], first: int) -> dict[str, int]:
    return {form.format(t.name): position for position, t in enumerate(tensors, first) for form in GRADIENT_NAMES}
