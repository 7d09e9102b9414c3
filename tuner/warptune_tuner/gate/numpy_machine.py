"""The gate's passes on the host, a chunk at a time."""

from __future__ import annotations

import importlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS

from .machine import Accumulator, Coords, FlatArray, Math, Memory, Step, Value, new_buffer, numpy_dtype

# Elements. An f64 temporary then stays in cache, and below the 128 KiB at which malloc calls mmap. Not measured.
CHUNK = 15_000

_UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.fmax, "min": np.fmin, "or": np.bitwise_or}


@cache
def _library_function(name: str) -> Any:
    name = SCALAR_FUNCTIONS[name].numpy or name
    # SciPy takes a fifth of a second to import, so only an op that needs it waits for that.
    return getattr(np, name, None) or getattr(importlib.import_module("scipy.special"), name)


def _typed(buffer: FlatArray) -> np.ndarray:
    return buffer.memory.view(np.uint8 if buffer.dtype is DType.BOOL else numpy_dtype(buffer.dtype))


class NumpyMath:
    """The vocabulary, beside Python's operators. Integers wrap, and `//` and `%` floor. `fmin` and `fmax` skip NaN."""

    where, fmin, fmax, abs, fmod = np.where, np.fmin, np.fmax, np.abs, np.fmod

    @staticmethod
    def call(name: str, *args: Value) -> Value:
        """A function of the compiler's table that C's math library has, in f64."""
        return _library_function(name)(*args)

    @staticmethod
    def to_float(x: Value) -> Value:
        return np.asarray(x).astype(np.float64)

    @staticmethod
    def to_int(x: Value) -> Value:
        """Of a bool, or of a float within the range of i64."""
        return np.asarray(x).astype(np.int64)

    @staticmethod
    def round_f32(x: Value) -> Value:
        """An f64 or an i64, rounded once to f32, as an f64."""
        return np.asarray(x).astype(np.float32).astype(np.float64)

    @staticmethod
    def bits(x: Value) -> Value:
        return np.asarray(x, np.float64).view(np.int64)

    @staticmethod
    def from_bits(x: Value) -> Value:
        return np.asarray(x, np.int64).view(np.float64)

    @staticmethod
    def load(buffer: FlatArray, position: Value) -> Value:
        return _typed(buffer)[position].astype(np.float64 if buffer.dtype.is_float else np.int64)

    @staticmethod
    def store(buffer: FlatArray, position: Value, value: Value) -> None:
        typed = _typed(buffer)
        typed[position] = np.asarray(value).astype(typed.dtype)

    @staticmethod
    def add(buffer: FlatArray, position: Value, value: Value) -> None:
        """To i64, once for each element, also where positions repeat."""
        np.add.at(_typed(buffer), *np.broadcast_arrays(position, value))


def _chunks(shape: Sequence[int]) -> Iterator[tuple[tuple[slice, ...], Coords]]:
    """Boxes that cover `shape`, each with an open mesh of its coordinates."""
    steps, room = list[int](), CHUNK
    for extent in reversed(shape):
        steps.insert(0, max(1, min(extent, room)))
        room //= max(extent, 1)
    for starts in itertools.product(*(range(0, extent, step) for extent, step in zip(shape, steps, strict=True))):
        box = tuple(slice(a, min(a + step, extent)) for a, step, extent in zip(starts, steps, shape, strict=True))
        yield box, np.ix_(*(np.arange(part.start, part.stop) for part in box))


class NumpyMachine:
    def allocate(self, nbytes: int) -> Memory:
        memory = np.empty(nbytes + 256, np.uint8)
        return memory[-memory.ctypes.data % 256 :][:nbytes]

    def fill(self, memory: Memory, byte: int) -> None:
        memory.fill(byte)

    def upload(self, memory: Memory, data: np.ndarray) -> None:
        memory[:] = data.view(np.uint8)

    def download(self, memory: Memory) -> np.ndarray:
        return memory

    def each(self, shape: Sequence[int], body: Callable[[Math, Coords], None]) -> Step:
        @np.errstate(all="ignore")
        def step() -> None:
            for _, coords in _chunks(shape):
                body(NumpyMath, coords)

        return step

    def fold(
        self,
        shape: Sequence[int],
        axes: Sequence[int],
        folds: Mapping[str, Accumulator],
        body: Callable[[Math, Coords], Mapping[str, Value]],
    ) -> tuple[dict[str, FlatArray], Step]:
        kept = [1 if axis in axes else extent for axis, extent in enumerate(shape)]
        buffers = {name: new_buffer(self, fold.dtype, math.prod(kept)) for name, fold in folds.items()}

        @np.errstate(all="ignore")
        def step() -> None:
            totals = {name: _typed(buffer).reshape(kept) for name, buffer in buffers.items()}
            for name, fold in folds.items():
                totals[name].fill(fold.identity)
            for box, coords in _chunks(shape):
                terms = body(NumpyMath, coords)
                place = tuple(slice(None) if axis in axes else part for axis, part in enumerate(box))
                for name, fold in folds.items():
                    combine = _UFUNCS[fold.kind]
                    spread = np.broadcast_to(terms[name], [part.stop - part.start for part in box])
                    part = combine.reduce(spread, tuple(axes), keepdims=True)
                    totals[name][place] = combine(totals[name][place], part)

        return buffers, step

    def scan(
        self,
        shape: Sequence[int],
        axis: int,
        folds: Mapping[str, Accumulator],
        body: Callable[[Math, Coords], Mapping[str, Value]],
        finish: Callable[[Math, Coords, Mapping[str, Value]], None],
    ) -> Step:
        @np.errstate(all="ignore")
        def step() -> None:
            rows = [1 if each == axis else extent for each, extent in enumerate(shape)]
            carries = {name: np.full(rows, fold.identity, numpy_dtype(fold.dtype)) for name, fold in folds.items()}
            for box, coords in _chunks(shape):
                terms, totals = body(NumpyMath, coords), {}
                place = tuple(slice(None) if each == axis else part for each, part in enumerate(box))
                for name, fold in folds.items():
                    combine = _UFUNCS[fold.kind]
                    spread = np.broadcast_to(terms[name], [part.stop - part.start for part in box])
                    totals[name] = combine(carries[name][place], combine.accumulate(spread, axis))
                    carries[name][place] = totals[name].take([-1], axis)
                finish(NumpyMath, coords, totals)

        return step

    def largest(self, ranks: FlatArray, rows: int, length: int, count: int) -> tuple[FlatArray, Step]:
        positions = new_buffer(self, DType.I64, rows * count)

        def step() -> None:
            order = np.argsort(~_typed(ranks).reshape(rows, length), kind="stable")
            _typed(positions)[:] = order[:, :count].ravel()

        return positions, step
