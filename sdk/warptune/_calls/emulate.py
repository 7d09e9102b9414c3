"""A call on NumPy arrays, through the CPU emulator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the names of bf16 and fp8)
import numpy as np

from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.graph.op import Op
from warptune_runtime.emulator import emulate
from warptune_runtime.views import call_of, view_of

from .arguments import check_dtype, check_shapes, label, outputs_given, scalar_values
from .variants import Variants


def run_emulated(variants: Variants, inputs: Sequence[Any], out: Any, scalars: Mapping[str, Any]) -> Any:
    op = variants.op
    values = scalar_values(op, scalars)
    outputs = list(outputs_given(op, inputs, out))
    inputs = [np.asarray(array) if isinstance(array, np.generic) else array for array in inputs]
    for position, array in enumerate([*inputs, *outputs]):
        if array is not None or position < len(inputs):
            _check_array(op, position, array)
    sizes, shapes = check_shapes(op, [None if array is None else array.shape for array in [*inputs, *outputs]])
    for position, tensor in enumerate(op.outputs):
        if outputs[position] is None:
            outputs[position] = np.empty(shapes[position], tensor.dtype.numpy_name)
    call = call_of(sizes, [view_of(array) for array in [*inputs, *outputs]])
    emulate(variants.program(variants.select(call)), op, sizes, inputs, outputs, values, call=call)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _check_array(op: Op, position: int, array: Any) -> None:
    if not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
        raise ArgumentError(f"emulate takes NumPy arrays, but {label(op, position)} is a {type(array).__name__}")
    check_dtype(op, position, array.dtype.name if array.dtype.isnative else f"byte-swapped {array.dtype.name}")
    if position >= len(op.inputs) and not array.flags.writeable:
        raise ArgumentError(f"{label(op, position)} must be writable, but out= is read-only")
