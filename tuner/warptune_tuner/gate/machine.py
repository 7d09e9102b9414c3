"""What the gate computes on: the host or a GPU.

All of the gate's arithmetic is written once, as functions of one element's coordinates over the small vocabulary of
`NumpyMath`. `NumpyMachine` runs them on chunks of coordinates. `CudaMachine` traces them into one kernel for each pass.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import ml_dtypes  # noqa: F401  (gives NumPy the names of bf16 and fp8)
import numpy as np

from warptune_compiler.core.dtypes import DType

Value = Any
"""An f64, i64 or bool for each element at once: a NumPy array or scalar, or a traced expression."""

Math = Any
"""`NumpyMath` or `TracedMath`."""

Memory = Any
"""Bytes that can be sliced: a NumPy or CuPy array of u8."""

Coords = tuple[Value, ...]
Step = Callable[[], None]

I64_MIN, I64_MAX = -(2**63), 2**63 - 1


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    return np.dtype(dtype.numpy_name)


@dataclass(frozen=True, eq=False)
class FlatArray:
    """Loads widen to f64 or i64 (a bool to its raw byte). A float that is stored is already rounded."""

    memory: Memory
    dtype: DType


@dataclass(frozen=True)
class Accumulator:
    """One way to combine terms. `max` and `min` pass over NaN."""

    kind: Literal["sum", "prod", "max", "min", "or"]
    dtype: DType = DType.F64  # or I64

    @property
    def identity(self) -> float | int:
        if self.dtype is DType.F64:
            return {"sum": 0.0, "prod": 1.0, "max": -np.inf, "min": np.inf}[self.kind]
        return {"sum": 0, "prod": 1, "max": I64_MIN, "min": I64_MAX, "or": 0}[self.kind]


class Machine(Protocol):
    def allocate(self, nbytes: int) -> Memory:
        """Uninitialised, and aligned to 256 bytes."""

    def fill(self, memory: Memory, byte: int) -> None: ...

    def upload(self, memory: Memory, data: np.ndarray) -> None: ...

    def download(self, memory: Memory) -> np.ndarray:
        """The bytes, once all earlier steps have ended."""

    def each(self, shape: Sequence[int], body: Callable[[Math, Coords], None]) -> Step:
        """A step that runs `body`, which stores, at every coordinate."""

    def fold(
        self,
        shape: Sequence[int],
        axes: Sequence[int],
        folds: Mapping[str, Accumulator],
        body: Callable[[Math, Coords], Mapping[str, Value]],
    ) -> tuple[dict[str, FlatArray], Step]:
        """A step that combines the terms of `body` over `axes`, and the buffers that then start with the totals."""

    def scan(
        self,
        shape: Sequence[int],
        axis: int,
        folds: Mapping[str, Accumulator],
        body: Callable[[Math, Coords], Mapping[str, Value]],
        finish: Callable[[Math, Coords, Mapping[str, Value]], None],
    ) -> Step:
        """A step that calls `finish` at every coordinate, with the running totals of `body` along `axis`."""

    def largest(self, ranks: FlatArray, rows: int, length: int, count: int) -> tuple[FlatArray, Step]:
        """A step that finds where the `count` largest i64 of each row are: descending, the lower first in a tie."""


def new_buffer(machine: Machine, dtype: DType, count: int) -> FlatArray:
    return FlatArray(machine.allocate(count * dtype.itemsize), dtype)


def read_element(machine: Machine, buffer: FlatArray, position: int = 0) -> Any:
    size = buffer.dtype.itemsize
    data = machine.download(buffer.memory[position * size : (position + 1) * size])
    if buffer.dtype is DType.BOOL:
        return int(data[0])
    with np.errstate(invalid="ignore"):  # an output may hold any bits, such as a signalling NaN
        return data.view(numpy_dtype(buffer.dtype)).astype(np.float64 if buffer.dtype.is_float else np.int64).item()


def flatten(coords: Sequence[Value], shape: Sequence[int]) -> Value:
    flat: Value = np.int64(0)
    for coord, extent in zip(coords, shape, strict=True):
        flat = flat * extent + coord
    return flat
