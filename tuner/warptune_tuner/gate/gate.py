"""The gate: tensors at an op's tuned layout, and the checks around one run of a candidate on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.graph.op import Op, Sizes, Tensor

from .comparison import Comparison, Finding
from .data import RANDOM_SIGNS, DataMaker, data_sets_for
from .machine import (
    Accumulator,
    Coords,
    FlatArray,
    Machine,
    Math,
    Memory,
    Step,
    Value,
    new_buffer,
    numpy_dtype,
    read_element,
)
from .reference import Reference, StridedInput

GUARD_BYTES = 2**16  # chosen, not measured
# Byte patterns, huge or NaN as floats. They differ, so that an overrun that copies one guard onto another shows.
INPUT_GUARD, OUTPUT_GUARD = 0xFE, 0x7B
NAN_POISON, INTEGER_POISON = 0xFF, 0xA5  # bytes; neither is a valid bool
ALIGNMENT = 256


class Guarded:
    """Memory between two guard zones, starting `phase` bytes past an aligned address."""

    def __init__(self, machine: Machine, nbytes: int, phase: int = 0, guard: int = OUTPUT_GUARD) -> None:
        self._machine, self._guard = machine, guard
        self.start = start = GUARD_BYTES + phase
        self.whole = machine.allocate(-(-(start + nbytes + GUARD_BYTES) // ALIGNMENT) * ALIGNMENT)
        self.inside = self.whole[start : start + nbytes]
        self._guards = {"before the start": self.whole[:start], "past the end": self.whole[start + nbytes :]}

    def fill_guards(self) -> None:
        for guard in self._guards.values():
            self._machine.fill(guard, self._guard)

    def overwritten_side(self) -> str | None:
        """Which side was written to, if any."""
        found = {side: self._machine.download(guard) for side, guard in self._guards.items()}
        return next((side for side, data in found.items() if (data != self._guard).any()), None)


@dataclass(frozen=True)
class Placed:
    """A tensor in guarded memory. Its first element is `offset` elements into `buffer`."""

    name: str
    region: Guarded
    buffer: FlatArray
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def place(machine: Machine, tensor: Tensor, symbols: Mapping[str, int], guard: int = OUTPUT_GUARD) -> Placed:
    shape, strides = (tuple(index.evaluate(symbols) for index in part) for part in (tensor.shape, tensor.strides))
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    below, count = -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + 1
    if 0 in shape:
        below = count = 0
    size = tensor.dtype.itemsize
    region = Guarded(machine, count * size, (tensor.offset.evaluate(symbols) - below) * size % ALIGNMENT, guard)
    return Placed(tensor.name, region, FlatArray(region.inside, tensor.dtype), below, shape, strides)


def as_array(placed: Placed) -> np.ndarray:
    """A tensor in host memory, with its layout."""
    dtype = numpy_dtype(placed.buffer.dtype)
    if 0 in placed.shape:
        return np.empty(placed.shape, dtype)
    strides = [stride * dtype.itemsize for stride in placed.strides]
    return np.ndarray(placed.shape, dtype, placed.buffer.memory, placed.offset * dtype.itemsize, strides)


class _Checksum:
    """A hash of memory, to see whether a kernel wrote to its inputs."""

    def __init__(self, machine: Machine, memory: Memory) -> None:
        words = FlatArray(memory, DType.I64)

        def term(xp: Math, coords: Coords) -> Mapping[str, Value]:
            word = xp.load(words, coords[0])
            return {"sum": (word ^ (word >> 29)) * (2 * coords[0] + 1)}

        self._machine = machine
        self._totals, self._step = machine.fold([len(memory) // 8], [0], {"sum": Accumulator("sum", DType.I64)}, term)

    def __call__(self) -> int:
        self._step()
        return read_element(self._machine, self._totals["sum"])


class Gate:
    """Holds one data set at a time, with its reference."""

    def __init__(self, machine: Machine, op: Op, sizes: Sizes) -> None:
        symbols = op.symbols(sizes)
        self.machine, self.op, self.sizes = machine, op, sizes
        self.scalars = tuple(scalar.default for scalar in op.scalars)
        self.data_sets = data_sets_for(op)
        self.inputs = [place(machine, tensor, symbols, INPUT_GUARD) for tensor in op.inputs]
        self.outputs = [place(machine, tensor, symbols) for tensor in op.outputs]
        self._data = DataMaker(machine, op, sizes, [placed.buffer for placed in self.inputs])
        sources = [StridedInput(placed.buffer, placed.offset, placed.strides) for placed in self.inputs]
        self.reference = Reference(machine, op, sizes, sources, self.scalars)
        updated = [self.inputs[position] for position in op.updates]
        self.results = self.outputs + updated  # as `Op.results`
        layouts = [None] * len(self.outputs) + [(placed.offset, placed.strides) for placed in updated]
        self.comparisons = [
            Comparison(machine, placed.name, expected, placed.buffer, layout)
            for placed, expected, layout in zip(self.results, self.reference.expected, layouts, strict=True)
        ]
        self._restorers = [
            self._data.restorer(k, p.shape, p.offset, p.strides) for k, p in zip(op.updates, updated, strict=True)
        ]
        self._written = [op.written_elements(node, symbols) for node in op.results]
        self._checksums = [_Checksum(machine, placed.region.whole) for placed in self.inputs]
        self._sums: list[int] = []
        self.loaded: str | None = None
        self._informative_shares: dict[str, list[float]] = {}

    def load(self, data_set: str) -> None:
        if data_set != self.loaded:
            self._fill(data_set)
            self.reference.compute(data_set in RANDOM_SIGNS)
            self._sums = [checksum() for checksum in self._checksums]
            self.loaded = data_set

    def _fill(self, data_set: str) -> None:
        for placed in self.inputs:
            placed.region.fill_guards()
        self._data.fill(data_set)

    def load_most_informative(self) -> str:
        """Load the first data set that requires a number for most elements of every output, or else the closest."""
        for data_set in self.data_sets:
            if data_set not in self._informative_shares:
                self.load(data_set)
                self._compare()
            if min(self._informative_shares[data_set]) > 0.5:
                break
        else:
            data_set = max(self.data_sets, key=lambda name: sum(self._informative_shares[name]))
        self.load(data_set)
        return data_set

    def untested_outputs(self) -> list[str]:
        """Those for which no data set so far required a number. That NaN matches NaN shows nothing."""
        return [
            p.name
            for n, p in enumerate(self.results)
            if not any(shares[n] for shares in self._informative_shares.values())
        ]

    def check(self, run: Step, workspace: Guarded | None = None) -> str | None:
        """Call `run`, which computes the outputs and updates the inputs, and say what is wrong, if anything."""
        assert self.loaded is not None, "load a data set first"
        written = {placed.name: placed.region for placed in self.outputs}
        for placed in self.outputs:
            self.machine.fill(placed.region.inside, NAN_POISON if placed.buffer.dtype.is_float else INTEGER_POISON)
        if workspace is not None:
            written["its workspace"] = workspace
            self.machine.fill(workspace.inside, NAN_POISON)
        for region in written.values():
            region.fill_guards()
        self.restore()  # timing, too, has run on them
        run()
        wrong = [comparison.explain(found) for comparison, found in self._compare() if found.wrong]
        self.restore()  # so that the checksums see only what else was written
        faults = [
            f"it wrote {side} of {name}" for name, region in written.items() if (side := region.overwritten_side())
        ]
        changed = [
            p.name for p, now, before in zip(self.inputs, self._checksums, self._sums, strict=True) if now() != before
        ]
        if changed:
            faults.append(f"it wrote to the input {changed[0]}, or next to it")
            self._fill(self.loaded)
        faults += wrong
        return f"on {self.loaded} data, {faults[0]}" if faults else None

    def restore(self) -> None:
        """Give the updated inputs their data again."""
        for step in self._restorers:
            step()

    def _compare(self) -> list[tuple[Comparison, Finding]]:
        assert self.loaded is not None
        pairs = [(comparison, comparison.run()) for comparison in self.comparisons]
        # The elements that a write leaves alone say nothing about those that it computes.
        self._informative_shares[self.loaded] = [
            max(0.0, 1 - (each.count - found.informative) / written) if written else 1.0
            for (each, found), written in zip(pairs, self._written, strict=True)
        ]
        return pairs

    def describe(self) -> str:
        """The sizes in words, for the record of what was checked."""
        shapes = ", ".join(f"{p.name}[{', '.join(map(str, p.shape))}]" for p in self.inputs or self.outputs)
        untested = self.untested_outputs()
        return shapes + (f" (no data set gave a number for {', '.join(untested)})" if untested else "")


class _ByteCounter:
    """A machine that only counts what is allocated."""

    def __init__(self) -> None:
        self.total = 0

    def allocate(self, nbytes: int) -> Memory:
        self.total += nbytes
        return range(nbytes)

    def each(self, shape: Sequence[int], body: Callable[..., None]) -> None:
        pass

    def scan(self, *arguments: object) -> None:
        pass

    def largest(self, ranks: FlatArray, rows: int, length: int, count: int) -> tuple[Any, None]:
        counter: Any = self
        return new_buffer(counter, DType.I64, rows * count), None

    def fold(
        self, shape: Sequence[int], axes: Sequence[int], folds: Mapping[str, Accumulator], body: Any
    ) -> tuple[Any, None]:
        count = math.prod(extent for axis, extent in enumerate(shape) if axis not in axes)
        counter: Any = self
        return {name: new_buffer(counter, fold.dtype, count) for name, fold in folds.items()}, None


def memory_needed(op: Op, sizes: Sizes) -> tuple[int, int]:
    """Bytes for the op's own tensors, and for those together with the gate's reference."""
    counter: Any = _ByteCounter()
    gate = Gate(counter, op, sizes)
    return sum(len(placed.region.inside) for placed in gate.inputs + gate.outputs), counter.total
