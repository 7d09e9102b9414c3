"""What scans, top-k and bincount may give, from what the elements of their rows may be."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.graph.nodes import RowWise

from .bounds import INF, NOTHING, Bounds, choose
from .machine import I64_MAX, Coords, Machine, Math, Step, Value, flatten, new_buffer
from .reductions import INTEGER_MAX, INTEGER_MIN, ReductionFacts, Totals, float_rank, rule_for

SPARE_CANDIDATES = 16  # looked at beyond the first k. If even the last could win a place, any index passes there


@dataclass(frozen=True)
class RowPasses:
    """The steps that keep the bounds of one node. `source` and `keep` take a node's own coordinates."""

    machine: Machine
    node: RowWise
    source_shape: tuple[int, ...]
    shape: tuple[int, ...]
    source: Callable[[Math, Coords], Bounds]
    keep: Callable[[Math, Coords, Bounds], None]

    @property
    def length(self) -> int:
        return self.source_shape[self.node.axis]

    @property
    def rows(self) -> int:
        return math.prod(self._without_axis(self.shape))

    def _without_axis(self, items: tuple[Value, ...]) -> tuple[Value, ...]:
        return items[: self.node.axis] + items[self.node.axis + 1 :]

    def _row(self, coords: Coords) -> Value:
        return flatten(self._without_axis(coords), self._without_axis(self.shape))

    def steps(self, distinct: bool, random_signs: Callable[[Math], Value]) -> list[Step]:
        if 0 in self.shape:
            return []
        if self.node.is_scan:
            return [self._scan(distinct, random_signs)]
        return self._bincount() if self.node.kind == "bincount" else self._top()

    def _scan(self, distinct: bool, random_signs: Callable[[Math], Value]) -> Step:
        """Each element is a reduction of those up to it, in any order."""
        kind = self.node.kind.removeprefix("cum")
        rule = rule_for(ReductionFacts(kind, self.node.dtype, self.length, rewritable=False, distinct=distinct))
        (folds,) = rule.rounds

        def terms(xp: Math, coords: Coords) -> Totals:
            return rule.terms(xp, self.source(xp, coords), coords[self.node.axis], {})

        def finish(xp: Math, coords: Coords, totals: Totals) -> None:
            self.keep(xp, coords, rule.finish(xp, totals, random_signs(xp)))

        return self.machine.scan(self.shape, self.node.axis, folds, terms, finish)

    def _bincount(self) -> list[Step]:
        """An id that is uncertain may be in any bin of its row, or in none."""
        machine, bins = self.machine, self.shape[-1]
        tallies = new_buffer(machine, DType.I64, self.rows * (bins + 1))  # each row ends with its uncertain ids

        def tally(xp: Math, coords: Coords) -> None:
            ids = self.source(xp, coords)
            inside = (ids.hi >= 0) & (ids.lo < bins)
            place = xp.where(inside & (ids.lo == ids.hi), ids.lo, bins)
            xp.add(tallies, self._row(coords) * (bins + 1) + place, xp.to_int(inside) + 0 * coords[-1])

        def finish(xp: Math, coords: Coords) -> None:
            start = self._row(coords) * (bins + 1)
            certain = xp.load(tallies, start + coords[-1])
            self.keep(xp, coords, Bounds(certain, certain + xp.load(tallies, start + bins)))

        steps = machine.each(self.source_shape, tally), machine.each(self.shape, finish)
        return [lambda: machine.fill(tallies.memory, 0), *steps]

    def _top(self) -> list[Step]:
        """Rank a row by its elements' least values, and by their greatest. The truth at each place lies between."""
        machine, axis, length = self.machine, self.node.axis, self.length
        k = self.shape[axis]
        ranked = min(k + SPARE_CANDIDATES, length)
        least, most = (new_buffer(machine, DType.I64, self.rows * length) for _ in range(2))

        def rank(xp: Math, coords: Coords) -> None:
            x, position = self.source(xp, coords), self._row(coords) * length + coords[axis]
            xp.store(least, position, xp.where(x.only_nan, I64_MAX, self._rank(xp, x.lo)))
            xp.store(most, position, xp.where(x.nan, I64_MAX, self._rank(xp, x.hi)))

        steps = [machine.each(self.source_shape, rank)]
        by_least, step = machine.largest(least, self.rows, length, k)
        by_most, other = machine.largest(most, self.rows, length, ranked)

        def entry(xp: Math, row: Value, place: Value, high: bool) -> tuple[Value, Value]:
            """The rank and the position of the element at that place of one ranking."""
            position = xp.load(by_most, row * ranked + place) if high else xp.load(by_least, row * k + place)
            return xp.load(most if high else least, row * length + position), position

        def values(xp: Math, coords: Coords) -> None:
            low, high = (entry(xp, self._row(coords), coords[axis], side)[0] for side in (False, True))
            self.keep(xp, coords, self._between(xp, low, high))

        if self.node.kind == "top_values":
            return [*steps, step, other, machine.each(self.shape, values)]

        def contenders(xp: Math, coords: Coords) -> Mapping[str, Value]:
            row, place, other = coords
            (best, position), floor = entry(xp, row, other, True), entry(xp, row, place, False)
            worst = xp.load(least, row * length + position)
            reaches = ~_beats(floor, (best, position))
            may_win = reaches & ~_beats((worst, position), entry(xp, row, place, True))
            open_ended = reaches & (other == ranked - 1) & np.bool_(ranked < length)
            return {
                "first": xp.where(open_ended, 0, xp.where(may_win, position, I64_MAX)),
                "last": xp.where(open_ended, length - 1, xp.where(may_win, position, -1)),
            }

        folds = {"first": INTEGER_MIN, "last": INTEGER_MAX}
        ends, compare = machine.fold([self.rows, k, ranked], [2], folds, contenders)

        def indices(xp: Math, coords: Coords) -> None:
            self.keep(xp, coords, Bounds(*(xp.load(ends[end], self._row(coords) * k + coords[axis]) for end in folds)))

        return [*steps, step, other, compare, machine.each(self.shape, indices)]

    def _rank(self, xp: Math, x: Value) -> Value:
        return float_rank(xp, x) if self.node.source.dtype.is_float else x

    def _between(self, xp: Math, low: Value, high: Value) -> Bounds:
        if not self.node.dtype.is_float:
            return Bounds(low, high)
        lo, hi = (xp.where(rank < 0, -xp.from_bits(-rank), xp.from_bits(rank)) for rank in (low, high))
        return choose(xp, low == I64_MAX, NOTHING, Bounds(lo, xp.where(high == I64_MAX, INF, hi), high == I64_MAX))


def _beats(a: tuple[Value, Value], b: tuple[Value, Value]) -> Value:
    return (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
