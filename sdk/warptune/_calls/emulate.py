"""A call on NumPy arrays or PyTorch CPU tensors, through the CPU emulator."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the names of bf16 and fp8)
import numpy as np

from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.graph.op import Op
from warptune_runtime.emulator import emulate
from warptune_runtime.views import call_of, view_of

from .arguments import (
    check_dtype,
    check_shapes,
    check_writable,
    label,
    outputs_given,
    returned,
    scalar_values,
    written_arrays,
)
from .variants import Variants


def run_emulated(variants: Variants, inputs: Sequence[Any], out: Any, scalars: Mapping[str, Any]) -> Any:
    op = variants.op
    values = scalar_values(op, scalars)
    outputs = list(outputs_given(op, inputs, out))
    given = [*inputs, *(array for array in outputs if array is not None)]
    as_tensors = bool(given) and _is_tensor(given[0])
    arrays = [
        None if array is None and position >= len(inputs) else _as_numpy(op, position, array, as_tensors)
        for position, array in enumerate([*inputs, *outputs])
    ]
    sizes, shapes = check_shapes(op, [None if array is None else array.shape for array in arrays])
    if as_tensors:
        from .arrays import torch_arrays, torch_cpu

        before, _ = torch_arrays.LIBRARY.hooks(
            -1, given, (), written_arrays(op, given), False
        )  # autograd's rules, as on a GPU
        if before is not None:
            before(given, 0)
    for index, (shape, tensor) in enumerate(zip(shapes, op.outputs, strict=True)):
        if outputs[index] is None:
            new = torch_cpu.empty(shape, tensor.dtype) if as_tensors else np.empty(shape, tensor.dtype.numpy_name)
            outputs[index], arrays[len(inputs) + index] = new, _as_numpy(op, len(inputs) + index, new, as_tensors)
    views = [array for array in arrays if array is not None]
    call = call_of(sizes, [view_of(array) for array in views])
    program = variants.program(variants.select(call))
    emulate(program, op, sizes, views[: len(inputs)], views[len(inputs) :], values, call=call)
    return returned(outputs)


def _is_tensor(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def _as_numpy(op: Op, position: int, array: Any, as_tensors: bool) -> np.ndarray:
    if as_tensors and _is_tensor(array):
        from .arrays.torch_cpu import as_numpy

        try:
            array = as_numpy(array)
        except ArgumentError as error:
            raise ArgumentError(f"{label(op, position)} {error}") from None
        if position not in op.written and array.ctypes.data % array.itemsize:
            array = array.copy()  # weights mapped from a safetensors file may start at any byte
    elif isinstance(array, np.generic) and position not in op.written:
        array = np.asarray(array)
    elif as_tensors or not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
        raise ArgumentError(
            "emulate takes only PyTorch CPU tensors or only NumPy arrays, "
            f"but {label(op, position)} is a {type(array).__name__}"
        )
    check_dtype(op, position, array.dtype.name if array.dtype.isnative else f"byte-swapped {array.dtype.name}")
    check_writable(op, position, array.flags.writeable)
    return array
