"""The right values of one output, kept in its own type, and the pass that compares every element with them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from warptune_compiler.core.dtypes import DType

from .bounds import INF, NAN, Bounds, rounded
from .machine import I64_MAX, Accumulator, Coords, FlatArray, Machine, Math, Value, new_buffer, read_element

Layout = tuple[int, tuple[int, ...]]
"""The offset of a tensor's first element, and its strides."""


class Expected:
    """Two values for each element, whose order says whether NaN is right too.

    | first, second | right |
    |---|---|
    | a <= b | a to b |
    | a > b | b to a, or NaN |
    | a, NaN | a, or NaN |
    """

    def __init__(self, machine: Machine, dtype: DType, shape: tuple[int, ...]) -> None:
        self.dtype, self.shape = dtype, shape
        self.first, self.second = (new_buffer(machine, dtype, math.prod(shape)) for _ in range(2))

    def store(self, xp: Math, position: Value, value: Bounds) -> None:
        first, second = value.lo, value.hi
        if self.dtype.is_float:
            value = rounded(xp, value, self.dtype)
            first = xp.where(value.nan, value.hi, value.lo)
            second = xp.where(value.nan, xp.where(value.single, NAN, value.lo), value.hi)
        xp.store(self.first, position, first)
        xp.store(self.second, position, second)


def _decode(xp: Math, first: Value, second: Value) -> Bounds:
    return Bounds(xp.fmin(first, second), xp.fmax(first, second), ~(first <= second))


@dataclass(frozen=True)
class Finding:
    wrong: int  # elements
    informative: int  # elements that must lie in a finite range, so that a wrong one would show
    first_wrong: int


class Comparison:
    def __init__(
        self, machine: Machine, name: str, expected: Expected, actual: FlatArray, layout: Layout | None = None
    ) -> None:
        """Without a `layout`, the actual elements are contiguous."""
        self._layout = layout
        self._machine, self._expected, self._actual = machine, expected, actual
        self.name, self.count = name, math.prod(expected.shape)
        folds = {
            "wrong": Accumulator("sum", DType.I64),
            "informative": Accumulator("sum", DType.I64),
            "first": Accumulator("min", DType.I64),
        }
        self._totals, self._step = machine.fold([self.count], [0], folds, self._judge)

    def _judge(self, xp: Math, coords: Coords) -> Mapping[str, Value]:
        expected, position = self._expected, coords[0]
        right = _decode(xp, xp.load(expected.first, position), xp.load(expected.second, position))
        value = xp.load(self._actual, self._place(position))
        wrong = ~(right.holds(value) | (right.nan & (value != value)))
        low, high = (-INF, INF) if expected.dtype.is_float else expected.dtype.limits
        bounded = ~right.has_infinity if expected.dtype.is_float else (right.lo > low) | (right.hi < high)
        informative = ~right.nan & (right.single | bounded)
        return {
            "wrong": xp.to_int(wrong),
            "informative": xp.to_int(informative),
            "first": xp.where(wrong, position, I64_MAX),
        }

    def _place(self, position: Value) -> Value:
        """Where the element at that row-major position lies."""
        if self._layout is None:
            return position
        place, strides = self._layout
        for extent, stride in zip(self._expected.shape[::-1], strides[::-1], strict=True):
            place, position = position % max(extent, 1) * stride + place, position // max(extent, 1)
        return place + position * 0

    def run(self) -> Finding:
        self._step()
        return Finding(*(read_element(self._machine, total) for total in self._totals.values()))

    def explain(self, finding: Finding) -> str:
        expected = self._expected
        value = read_element(self._machine, self._actual, self._place(finding.first_wrong))
        first, second = (
            read_element(self._machine, end, finding.first_wrong) for end in (expected.first, expected.second)
        )
        numbers = sorted({number for number in (first, second) if number == number})
        right = [" to ".join(map(repr, numbers))] if numbers else []
        if not first <= second:
            right.append("nan")
        where = ", ".join(map(str, np.unravel_index(finding.first_wrong, expected.shape)))
        return (
            f"{self.name}[{where}] is {value!r} but should be {', or '.join(right)} "
            f"({finding.wrong:,} of {self.count:,} elements are wrong)"
        )
