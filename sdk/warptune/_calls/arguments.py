"""The checks that GPU calls and emulated calls share."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from warptune_compiler.core.dtypes import I64
from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.graph.host_scalars import rounding_of, unfit_for_i64
from warptune_compiler.graph.op import Op, Sizes, Tensor
from warptune_compiler.graph.size_inference import infer_sizes

Shape = tuple[int, ...]


def outputs_given(op: Op, inputs: Sequence[Any], out: Any) -> tuple[Any, ...]:
    """Check the number of arguments, and return `out` with one entry for each output."""
    if len(inputs) != len(op.inputs):
        hint = "; scalars and out= go by keyword" if len(inputs) > len(op.inputs) else ""
        raise ArgumentError(f"{op.name} takes {_listed(op.inputs, 'input')}, but got {len(inputs)}{hint}")
    if out is None:
        return (None,) * len(op.outputs)
    given = tuple(out) if isinstance(out, tuple | list) else (out,)
    if len(given) != len(op.outputs):
        raise ArgumentError(
            f"{op.name} has {_listed(op.outputs, 'output')}, but out= has {len(given)}; "
            "pass a tuple with one entry for each, and None where a new array will do"
        )
    return given


def _listed(tensors: Sequence[Tensor], noun: str) -> str:
    return f"{len(tensors)} {noun}{'s' * (len(tensors) != 1)} ({', '.join(tensor.name for tensor in tensors)})"


def label(op: Op, position: int) -> str:
    """How messages name `op.tensors[position]`."""
    return f"{'input' if position < len(op.inputs) else 'output'} {op.tensors[position].name}"


def check_writable(op: Op, position: int, writable: bool) -> None:
    if not writable and position in op.written:
        what = "is updated, so it must be writable, but it" if position in op.updates else "must be writable, but out="
        raise ArgumentError(f"{label(op, position)} {what} is read-only")


def written_arrays(op: Op, arrays: Sequence[Any]) -> list[int]:
    """Which of a call's arrays it changes. They are the inputs, and then the outputs that were given."""
    return [*op.updates, *range(len(op.inputs), len(arrays))]


def returned(outputs: Sequence[Any]) -> Any:
    """What a call gives back: one output bare, several as a tuple, and None for none."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def check_dtype(op: Op, position: int, name: str) -> None:
    expected = op.tensors[position].dtype
    if name != expected.numpy_name:
        raise ArgumentError(f"{label(op, position)} must have dtype {expected} ({expected.numpy_name}), but has {name}")


def output_shapes(op: Op, sizes: Sequence[Any]) -> list[Shape]:
    symbols = op.symbols(tuple(sizes))
    return [tuple(extent.evaluate(symbols) for extent in tensor.shape) for tensor in op.outputs]


def check_shapes(op: Op, shapes: Sequence[Shape | None]) -> tuple[Sizes, list[Shape]]:
    """From the shapes of the inputs and the given outputs, the dynamic sizes and every output's shape."""
    count = len(op.inputs)
    sizes = infer_sizes(op, [shape for shape in shapes[:count] if shape is not None])
    expected = output_shapes(op, sizes)
    for position, (shape, wanted) in enumerate(zip(shapes[count:], expected, strict=True), count):
        if shape is not None and shape != wanted:
            raise ArgumentError(f"{label(op, position)} must have shape {wanted}, but out= has {shape}")
    return sizes, expected


def scalar_values(op: Op, given: Mapping[str, Any]) -> tuple[float, ...]:
    values: list[float] = []
    used = 0
    for scalar in op.scalars:
        value = scalar.default
        if scalar.name in given:
            value, used = given[scalar.name], used + 1
            if type(value) is not float or type(scalar.default) is not float:
                value = scalar_value(op, len(values), value)
        values.append(value)
    if used != len(given):
        names = [scalar.name for scalar in op.scalars]
        unknown = next(name for name in given if name not in names)
        if any(tensor.name == unknown for tensor in op.inputs):
            raise ArgumentError(f"{unknown} is an input of {op.name}; pass inputs by position")
        known = f"its scalars are {', '.join(names)}" if names else "it has none"
        raise ArgumentError(f"{op.name} has no scalar {unknown!r}; {known}")
    return tuple(values)


def scalar_value(op: Op, position: int, value: Any) -> float:
    """What `op.scalars[position]` holds when given `value`."""
    name, is_integer = op.scalars[position].name, op.scalars[position].dtype is I64
    if is_integer and type(value) is int and -(2**63) <= value < 2**63:
        return value
    # Not float(value): on a GPU array that would synchronise.
    if hasattr(value, "__array_interface__") and getattr(value, "shape", None) == ():
        value = value.item()  # NumPy's bool, bf16 and arrays of no dimensions are not Real
    if not isinstance(value, int | numbers.Real):
        raise ArgumentError(f"scalar {name} must be a number on the host, but is a {type(value).__name__}")
    if is_integer:
        value = int(value) if isinstance(value, int | numbers.Integral) else float(value)
        if why := unfit_for_i64(value):
            raise ArgumentError(f"scalar {name} {why}")
        return int(value)
    if isinstance(value, int | numbers.Integral) and (rounding := rounding_of(op, position, int(value))):
        raise ArgumentError(f"scalar {name} {rounding}")
    try:
        return float(value)
    except OverflowError:
        raise ArgumentError(f"scalar {name} is too large for a float") from None
