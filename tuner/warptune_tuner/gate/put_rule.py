"""The reference's rule for a write: which element of its value, if any, each element of the tensor ends with.

Axes that pass straight through are left out, so a write of whole rows costs one entry for each row.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Protocol

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.index import Index, Symbol
from warptune_compiler.graph.nodes import Constant, Iota, Node, Put, View, axis_var

from .bounds import Bounds
from .machine import Accumulator, Coords, FlatArray, Machine, Math, Step, Value, flatten, new_buffer, read_element


class PointValues(Protocol):
    def value(self, node: Node) -> Bounds: ...

    def evaluate(self, index: Index) -> Value: ...


class PutRule:
    """A *point* is a place in the value, and a *slot* one in the tensor, both without the axes that pass through."""

    def __init__(
        self, machine: Machine, put: Put, symbols: Mapping[str, int], at: Callable[[Math, Coords], PointValues]
    ) -> None:
        self._machine, self._put, self._at = machine, put, at
        self._domain, shape, self._lengths = (
            [extent.evaluate(symbols) for extent in part] for part in (put.value.shape, put.shape, put.lengths)
        )
        self.is_empty = 0 in self._domain or 0 in shape
        self._through = _through(put)
        self._free = [axis for axis in range(len(self._domain)) if axis not in self._through]
        self._slotted = [axis for axis in range(len(shape)) if axis not in self._through.values()]
        self._points, self._slots = [self._domain[k] for k in self._free], [shape[k] for k in self._slotted]
        self._count = math.prod(self._slots)
        # Each table ends with a spare entry, for the points that store nothing.
        self._writers = new_buffer(machine, DType.I64, self._count + 1)
        self._repeated = new_buffer(machine, DType.BOOL, self._count + 1)
        # Where a point whose index is uncertain may land, axis by axis. One more entry means "anywhere".
        self._doubts = [new_buffer(machine, DType.BOOL, extent + 2) for extent in self._slots]

    def plan(self) -> Step:
        """The passes that find each element's writer. A GPU traces them now, so the indices' tables must exist."""
        machine, points = self._machine, [0] if self.is_empty else [math.prod(self._points)]
        claim = machine.each(points, self._claim_slot)
        totals, review = machine.fold(points, [0], {"any": Accumulator("or", DType.I64)}, self._review_slot)
        self._unsettled = totals["any"]

        def run() -> None:
            if not self.is_empty:
                machine.fill(self._writers.memory, 0xFF)
                claim()
                review()

        return run

    def forget(self) -> None:
        """Before new data. Until then the marks add up, so that a second round sees those of the first."""
        for table in (self._repeated, *self._doubts):
            self._machine.fill(table.memory, 0)

    def may_repeat(self) -> bool:
        return not self.is_empty and bool(read_element(self._machine, self._unsettled))

    def source(self, xp: Math, coords: Coords) -> tuple[Value, Coords]:
        """Whether that element of the tensor is written, and from where in the value."""
        writer = xp.load(self._writers, self._slot(coords))
        found = self._spread(xp.fmax(writer, 0)) | {axis: coords[its] for axis, its in self._through.items()}
        return writer >= 0, tuple(found[axis] for axis in range(len(self._domain)))

    def is_unsettled(self, xp: Math, coords: Coords) -> Value:
        """Whether an index repeats there, or an uncertain one may point there."""
        marks = [
            (xp.load(table, coords[axis] + np.int64(0)) | xp.load(table, np.int64(extent))) != 0
            for table, axis, extent in zip(self._doubts, self._slotted, self._slots, strict=True)
        ]
        repeated = xp.load(self._repeated, self._slot(coords)) != 0
        return repeated | reduce(operator.and_, marks) if marks else repeated

    def _slot(self, coords: Sequence[Value]) -> Value:
        return flatten([coords[axis] for axis in self._slotted], self._slots)

    def _spread(self, point: Value) -> dict[int, Value]:
        strides = [math.prod(self._points[k + 1 :]) for k in range(len(self._points))]
        return {
            axis: point // max(s, 1) % max(n, 1) for axis, s, n in zip(self._free, strides, self._points, strict=True)
        }

    def _landing(self, xp: Math, point: Value) -> tuple[Value, list[Value], dict[Symbol, Value]]:
        """The point's slot or the spare one, its coordinates in the tensor, and whether each index is uncertain."""
        put, spread = self._put, self._spread(point)
        own = tuple(spread.get(axis, np.int64(0)) for axis in range(len(self._domain)))
        here, lands, picks, unsure = self._at(xp, own), point >= 0, [], dict[Symbol, Value]()
        for axis, (node, length, extent) in enumerate(
            zip(put.indices, self._lengths, put.lengths, strict=True), len(own)
        ):
            index = here.value(node)
            unsure[axis_var(axis, extent)] = index.lo != index.hi
            lands = lands & (index.lo == index.hi) & (index.lo >= -length) & (index.lo < length)
            picks.append(xp.fmax(xp.fmin(xp.where(index.lo < 0, index.lo + length, index.lo), length - 1), 0))
        address = self._at(xp, (*own, *picks))
        coords = [address.evaluate(coord) + np.int64(0) for coord in put.coords]
        return xp.where(lands, self._slot(coords), self._count), coords, unsure

    def _claim_slot(self, xp: Math, coords: Coords) -> None:
        xp.store(self._writers, self._landing(xp, coords[0])[0], coords[0])

    def _review_slot(self, xp: Math, coords: Coords) -> Mapping[str, Value]:
        """Of the points that claimed one slot, all but one find another's claim there."""
        point = coords[0]
        (slot, place, unsure), never = self._landing(xp, point), point < 0
        lost = (slot != self._count) & (xp.load(self._writers, slot) != point)
        _mark(xp, self._repeated, lost, slot, self._count)
        in_doubt = reduce(operator.or_, unsure.values(), never)
        for table, axis, extent in zip(self._doubts, self._slotted, self._slots, strict=True):
            moved = [flag for var, flag in unsure.items() if var in self._put.coords[axis].leaves]
            _mark(xp, table, in_doubt, xp.where(reduce(operator.or_, moved, never), extent, place[axis]), extent + 1)
        return {"any": xp.to_int(lost | in_doubt)}


def _mark(xp: Math, table: FlatArray, wanted: Value, position: Value, spare: int) -> None:
    xp.store(table, xp.where(wanted, position, spare), np.int64(1))


def _through(put: Put) -> dict[int, int]:
    """For each axis of the value that is a whole axis of the tensor and moves no index: that axis of the tensor."""
    own = [axis_var(axis, extent) for axis, extent in enumerate(put.value.shape)]
    moving: set[Symbol] = set()
    for index in put.indices:
        coords = index.coords if isinstance(index, View) else (index.value,) if isinstance(index, Iota) else None
        if not isinstance(index, Constant):
            moving.update(own if coords is None else (leaf for coord in coords for leaf in coord.leaves))
    found = {}
    for axis, var in enumerate(own):
        users = [its for its, coord in enumerate(put.coords) if var in coord.leaves]
        if (
            var not in moving
            and len(users) == 1
            and (put.coords[users[0]], put.shape[users[0]]) == (var.index, var.extent)
        ):
            found[axis] = users[0]
    return found
