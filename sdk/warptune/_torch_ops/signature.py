"""A custom op's name and schema, and the shapes of its outputs while it is traced."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.core.index import ZERO
from warptune_compiler.graph.nodes import size_symbol
from warptune_compiler.graph.op import Op
from warptune_compiler.graph.size_inference import infer_sizes

from .._calls.arguments import check_dtype, label, output_shapes

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class OpSchema:
    """How a kernel's inputs, scalars and outputs appear in its custom op."""

    def __init__(self, op: Op, inplace: Mapping[str, str]) -> None:
        self.op = op
        self.written = _written_inputs(op, inplace)
        self.mutated = {*self.written.values(), *op.updates}  # positions of inputs
        self.returned = [position for position in range(len(op.outputs)) if position not in self.written]
        names = [tensor.name for tensor in op.inputs] + [scalar.name for scalar in op.scalars]
        names = [name if _is_plain(name) else f"argument_{i}_" for i, name in enumerate(names)]
        self._inputs = names[: len(op.inputs)]
        self.keywords = names[len(op.inputs) :]  # one for each of `op.scalars`
        self.tensor_keywords = [f"scalar_{i}_" for i in range(len(op.scalars))]

    def text(self, tensor_scalars: bool = False) -> str:
        """With `tensor_scalars`, each scalar may also come as a tensor, after the inputs."""
        written = self.mutated
        arguments = [f"Tensor(a{i}!) {n}" if i in written else f"Tensor {n}" for i, n in enumerate(self._inputs)]
        if tensor_scalars:
            arguments += [f"Tensor? {name}=None" for name in self.tensor_keywords]
        if self.keywords:  # None stands for the spec's default, since a schema cannot spell every float
            kinds = ["float" if scalar.dtype.is_float else "int" for scalar in self.op.scalars]
            arguments += ["*", *(f"{kind}? {name}=None" for kind, name in zip(kinds, self.keywords, strict=True))]
        count = len(self.returned)
        returns = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
        return f"({', '.join(arguments)}) -> {returns}"

    def scalars(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[int, Any]:
        """The scalars that a call gives, as numbers or tensors, by position in `op.scalars`."""
        given = [(self.keywords.index(word), value) for word, value in keywords.items()]
        given += enumerate(arguments[len(self._inputs) :])
        return {position: value for position, value in given if value is not None}

    def pack(self, outputs: Sequence[Any]) -> Any:
        """What the op returns, from all the kernel's outputs."""
        kept = [outputs[position] for position in self.returned]
        return tuple(kept) if len(kept) > 1 else kept[0] if kept else None

    def empty_outputs(self, inputs: Sequence[Any]) -> Any:
        op = self.op
        for position, tensor in enumerate(inputs):
            check_dtype(op, position, str(tensor.dtype).removeprefix("torch."))
        shapes = output_shapes(op, _traced_sizes(op, [tuple(tensor.shape) for tensor in inputs]))
        dtypes = [getattr(torch, tensor.dtype.numpy_name) for tensor in op.outputs]
        device = inputs[0].device if inputs else "cuda"
        return self.pack([torch.empty(s, dtype=d, device=device) for s, d in zip(shapes, dtypes, strict=True)])


def qualified_name(name: object) -> str:
    parts = name.split("::") if isinstance(name, str) else []
    if not 1 <= len(parts) <= 2 or not all(_is_plain(part) for part in parts):
        raise ArgumentError(f'an op\'s name is like "rmsnorm" or "my_library::rmsnorm", not {name!r}')
    return "::".join(["warptune", *parts][-2:])


def _is_plain(name: str) -> bool:
    """Whether both Python and PyTorch's schema parser take this as a name."""
    if not _IDENTIFIER.fullmatch(name) or keyword.iskeyword(name):
        return False
    try:
        torch._C.parse_schema(f"f(Tensor {name}) -> ()")
    except (RuntimeError, ValueError, IndexError):
        return False
    return True


def _written_inputs(op: Op, inplace: Mapping[str, str]) -> dict[int, int]:
    """The position of the input that each in-place output overwrites."""
    if not isinstance(inplace, Mapping):
        raise ArgumentError('inplace= maps outputs to inputs, as in {"y": "x"}')
    inputs, outputs = ([tensor.name for tensor in tensors] for tensors in (op.inputs, op.outputs))
    written: dict[int, int] = {}
    for output, input in inplace.items():
        if output not in outputs or input not in inputs:
            raise ArgumentError(
                f"inplace= maps an output ({', '.join(outputs)}) to an input ({', '.join(inputs)}), "
                f"but has {output!r}: {input!r}"
            )
        new, old = op.outputs[outputs.index(output)], op.inputs[inputs.index(input)]
        if (new.dtype, new.shape) != (old.dtype, old.shape):
            raise ArgumentError(f"output {output} cannot overwrite input {input}: their dtypes or shapes differ")
        if inputs.index(input) in op.updates:
            raise ArgumentError(f"output {output} cannot overwrite input {input}, which the op updates itself")
        if inputs.index(input) in written.values():
            raise ArgumentError(f"inplace= writes two outputs over input {input}")
        written[outputs.index(output)] = inputs.index(input)
    return dict(sorted(written.items()))


def _traced_sizes(op: Op, shapes: Sequence[tuple[Any, ...]]) -> Sequence[Any]:
    """The dynamic sizes, as symbolic as the shapes are: reading one as an integer would compile it in."""
    if all(type(extent) is int for shape in shapes for extent in shape):
        return infer_sizes(op, shapes)
    for position, (tensor, shape) in enumerate(zip(op.inputs, shapes, strict=True)):
        if len(shape) != len(tensor.shape):
            raise ArgumentError(f"{label(op, position)} must have {len(tensor.shape)} dimensions, but has {len(shape)}")
    extents = [pair for t, shape in zip(op.inputs, shapes, strict=True) for pair in zip(t.shape, shape, strict=True)]
    symbols = [size_symbol(position) for position in range(len(op.sizes))]
    known: dict[str, Any] = {}
    for _ in symbols:
        for index, extent in extents:
            unknown = [symbol for symbol in index.leaves if symbol.name not in known]
            if len(unknown) == 1 and (step := index.stride(unknown[0])) is not None and step.evaluate(known) != 0:
                rest = index.substitute({unknown[0]: ZERO})
                known[unknown[0].name] = (extent - rest.evaluate(known)) // step.evaluate(known)
    if len(known) < len(symbols):
        return infer_sizes(op, [tuple(map(int, shape)) for shape in shapes])
    for index, extent in extents:
        torch._check(extent == index.evaluate(known), lambda: "the inputs' shapes do not fit the op's spec")
    return [known[symbol.name] for symbol in symbols]
