"""Kernels as PyTorch custom ops."""

from __future__ import annotations

import hashlib
import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from warptune_compiler.errors import ArgumentError
from warptune_compiler.frontend import infer_sizes
from warptune_compiler.graph import size_symbol
from warptune_compiler.index import ZERO
from warptune_compiler.op import Op

from ._arguments import check_dtype, label, output_shapes
from ._kernel import Kernel
from ._torch_autograd import Backward, refuse_gradients

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass
class _Registered:
    library: Any  # the op lasts as long as this does
    meaning: str
    kernel: Kernel
    op: Any = None


_registered: dict[str, _Registered] = {}


@torch.compiler.disable(reason="a warptune Kernel cannot be traced; Kernel.as_torch_op() gives an op that can")
def call_untraced(kernel: Any, /, *inputs: Any, **options: Any) -> Any:
    """A direct call under torch.compile breaks the graph here, instead of having our own code traced."""
    return kernel(*inputs, **options)


def register(kernel: Kernel, name: str | None, inplace: Mapping[str, str] | None, backward: Any) -> Any:
    op = kernel.spec.op
    written = _written_inputs(op, inplace or {})
    if written and backward is not None:
        raise ArgumentError("PyTorch has no autograd for in-place custom ops; give inplace= or backward=, not both")
    gradients = None if backward is None else Backward(op, backward)
    schema, keywords = _schema(op, written)
    meaning = repr((op.key, schema, op.scalars, written, gradients and gradients.meaning))
    name = _qualified(name, op, meaning)
    entry = _registered.get(name)
    if entry is None:
        entry = _registered[name] = _define(name, schema, meaning, kernel, written, keywords)
        if gradients is None:
            refuse_gradients(entry.library, entry.op)
        else:
            gradients.attach(entry.library, entry.op, keywords)
    elif entry.meaning != meaning:
        raise ArgumentError(f"{name} is already registered as a different op; choose another name")
    else:  # the same op again, perhaps with newer schedules
        entry.kernel = kernel
        if gradients is not None:
            gradients.kernel.as_torch_op()
    return entry.op


def _qualified(name: str | None, op: Op, meaning: str) -> str:
    if name is None:
        words = "_".join(re.findall(r"[A-Za-z0-9]+", op.name))[:40]
        name = f"op_{words}_{hashlib.sha256(meaning.encode()).hexdigest()[:12]}"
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
        if inputs.index(input) in written.values():
            raise ArgumentError(f"inplace= writes two outputs over input {input}")
        written[outputs.index(output)] = inputs.index(input)
    return dict(sorted(written.items()))


def _schema(op: Op, written: dict[int, int]) -> tuple[str, dict[str, str]]:
    """The signature, and the scalar that each of its keywords stands for."""
    names = [tensor.name for tensor in op.inputs] + [scalar.name for scalar in op.scalars]
    names = [name if _is_plain(name) else f"argument_{i}_" for i, name in enumerate(names)]
    tensors, scalars = names[: len(op.inputs)], names[len(op.inputs) :]
    arguments = [f"Tensor(a{i}!) {n}" if i in written.values() else f"Tensor {n}" for i, n in enumerate(tensors)]
    if scalars:  # None stands for the spec's default, since a schema cannot spell every float
        arguments += ["*", *(f"float? {name}=None" for name in scalars)]
    count = len(op.outputs) - len(written)
    returns = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
    keywords = {name: scalar.name for name, scalar in zip(scalars, op.scalars, strict=True)}
    return f"({', '.join(arguments)}) -> {returns}", keywords


def _define(
    name: str, schema: str, meaning: str, kernel: Kernel, written: dict[int, int], keywords: dict[str, str]
) -> _Registered:
    op, (namespace, short) = kernel.spec.op, name.split("::")
    returned = [position for position in range(len(op.outputs)) if position not in written]

    def pack(outputs: Sequence[Any]) -> Any:
        return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None

    def run(*inputs: Any, **given: float | None) -> Any:
        out = tuple(inputs[written[i]] if i in written else None for i in range(len(op.outputs))) if written else None
        scalars = {keywords[word]: value for word, value in given.items() if value is not None}
        outputs = entry.kernel(*inputs, out=out, **scalars)
        return pack([(outputs if len(op.outputs) > 1 else (outputs,))[position] for position in returned])

    def fake(*inputs: Any, **given: float | None) -> Any:
        for position, tensor in enumerate(inputs):
            check_dtype(op, position, str(tensor.dtype).removeprefix("torch."))
        shapes = output_shapes(op, _traced_sizes(op, [tuple(tensor.shape) for tensor in inputs]))
        dtypes = [getattr(torch, tensor.dtype.numpy_name) for tensor in op.outputs]
        device = inputs[0].device if inputs else "cuda"
        return pack([torch.empty(shapes[i], dtype=dtypes[i], device=device) for i in returned])

    space = getattr(torch.ops, namespace)
    if type(space) is not type(torch.ops.aten) or hasattr(space, short):
        raise ArgumentError(f"PyTorch already has something named {name}; choose another name")
    try:
        entry = _Registered(torch.library.Library(namespace, "FRAGMENT"), meaning, kernel)
        entry.library.define(short + schema, tags=(torch.Tag.pt2_compliant_tag,))
    except (RuntimeError, ValueError) as error:
        raise ArgumentError(f"PyTorch refused to register {name}: {error}") from None
    entry.library.impl(short, torch.compiler.disable(run), "CompositeExplicitAutograd")
    torch.library.register_fake(name, fake, lib=entry.library)
    entry.op = getattr(space, short).default
    return entry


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
