"""The gate's data and comparison for NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.graph.op import Op, Sizes, Tensor
from warptune_tuner.gate.comparison import Comparison
from warptune_tuner.gate.data import DataMaker
from warptune_tuner.gate.gate import as_array, place
from warptune_tuner.gate.machine import FlatArray, numpy_dtype
from warptune_tuner.gate.numpy_machine import NumpyMachine
from warptune_tuner.gate.reference import Reference, StridedInput


def make_inputs(op: Op, sizes: Sizes, data_set: str = "normal", seed: int = 0) -> list[np.ndarray]:
    """Inputs at the op's tuned layouts. `data_set` is one of `data.DATA_SETS`."""
    machine = NumpyMachine()
    inputs = [place(machine, tensor, op.symbols(sizes)) for tensor in op.inputs]
    DataMaker(machine, op, sizes, [placed.buffer for placed in inputs]).fill(data_set, seed)
    return [as_array(placed) for placed in inputs]


def check_outputs(
    op: Op,
    sizes: Sizes,
    inputs: Sequence[np.ndarray],
    outputs: Sequence[np.ndarray],
    scalars: Sequence[float] | None = None,
) -> str | None:
    """What is wrong with the outputs, or None if a right kernel could have given them. Any strides will do.

    After them come the updated inputs, as the kernel left them.
    """
    machine, symbols = NumpyMachine(), op.symbols(sizes)

    def flat(tensor: Tensor, array: np.ndarray) -> FlatArray:
        shape = tuple(extent.evaluate(symbols) for extent in tensor.shape)
        if array.shape != shape or array.dtype != numpy_dtype(tensor.dtype):
            raise ArgumentError(f"{tensor.name} is {array.dtype}{list(array.shape)}, not {tensor.dtype}{list(shape)}")
        return _buffer(array, tensor.dtype)

    sources = [
        StridedInput(flat(tensor, array), 0, tuple(int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim)))
        for tensor, array in zip(op.inputs, inputs, strict=True)
    ]
    reference = Reference(machine, op, sizes, sources, scalars or [scalar.default for scalar in op.scalars])
    reference.compute()
    for tensor, array, expected in zip([op.tensors[k] for k in op.written], outputs, reference.expected, strict=True):
        comparison = Comparison(machine, tensor.name, expected, flat(tensor, array))
        if (finding := comparison.run()).wrong:
            return comparison.explain(finding)
    return None


def _buffer(array: np.ndarray, dtype: DType) -> FlatArray:
    return FlatArray(np.ascontiguousarray(array).reshape(-1).view(np.uint8), dtype)
