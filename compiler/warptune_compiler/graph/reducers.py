"""Reducers: an identity and a combine function over a tuple of values.

Every `combine` gives the same bits with its operands swapped, so all threads of a butterfly end with one result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ..core.dtypes import BOOL, DType
from ..core.folding import Number

T = TypeVar("T")


class Arithmetic(Protocol[T]):
    """Whatever builds scalar expressions: the planner's values, or loop IR."""

    def call(self, op: str, dtype: DType, *args: T) -> T: ...

    def literal(self, value: Number, dtype: DType) -> T: ...


@dataclass(frozen=True)
class Reducer:
    kind: str
    dtype: DType

    passes = 1  # over a thread's chunk of elements

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return (self.dtype,)

    @property
    def identity(self) -> tuple[Number, ...]:
        if self.kind in ("sum", "prod"):
            return (int(self.kind == "prod"),)
        return (_limits(self.dtype)[self.kind.endswith("min")],)

    @property
    def rounds(self) -> bool:
        """Whether a long chain of combines loses accuracy."""
        return self.dtype.is_float and not self.kind.endswith(("max", "min"))

    @property
    def op(self) -> str:
        """The scalar function that combines two states, if they have one component."""
        if self.dtype is BOOL:
            return "or" if self.kind in ("sum", "max") else "and"
        return {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}[self.kind]

    def combine(self, b: Arithmetic[T], x: Sequence[T], y: Sequence[T]) -> list[T]:
        return [b.call(self.op, self.dtype, x[0], y[0])]

    def absorb(self, b: Arithmetic[T], turn: int, state: Sequence[T], element: Sequence[T]) -> list[T]:
        """The state after one more element. `turn` counts the passes over the chunk, from 0."""
        if self.kind == "sum" and len(element) == 2:
            return [b.call("fma", self.dtype, element[0], element[1], state[0])]
        return self.combine(b, state, element)

    def between(self, b: Arithmetic[T], state: Sequence[T]) -> list[T]:
        """The state that the second pass starts from."""
        return list(state)

    def results(self, b: Arithmetic[T], state: Sequence[T], nonempty: T, centre: T | None = None) -> list[T]:
        """The totals. `centre` is the mean that a sum of squared deviations is taken about."""
        return list(state)


@dataclass(frozen=True)
class Pairwise(Reducer):
    """A float sum or product that must be combined as `pairwise` does it, so that no schedule changes its bits."""

    def results(self, b: Arithmetic[T], state: Sequence[T], nonempty: T, centre: T | None = None) -> list[T]:
        # Padding turns a sum of -0 into +0, so this does it for every schedule.
        return self.combine(b, state, [b.literal(0, self.dtype)]) if self.kind == "sum" else list(state)


def pairwise(b: Arithmetic[T], reducer: Reducer, states: Sequence[Sequence[T]]) -> list[T]:
    """Combine neighbours, then neighbouring results, and so on. A state with no neighbour waits for the next round."""
    while len(states) > 1:
        pairs = [states[first : first + 2] for first in range(0, len(states), 2)]
        states = [reducer.combine(b, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
    return list(states[0])


@dataclass(frozen=True)
class ArgExtreme(Reducer):
    """(value, position). The first NaN wins, then the extreme value, then the lowest position."""

    position: DType
    gives_value: bool = False  # as its second total, which saves a `max` or `min` of the same elements

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return (self.dtype, self.position)

    @property
    def identity(self) -> tuple[Number, ...]:
        # It wins only if every value is the identity too, and then position 0 is right.
        return (*super().identity, 0)

    def combine(self, b: Arithmetic[T], x: Sequence[T], y: Sequence[T]) -> list[T]:
        later_wins, earlier_loses = self._displaces(b, x[0], y[0]), self._displaces(b, y[0], x[0])
        take = b.call("where", BOOL, b.call("lt", BOOL, y[1], x[1]), b.call("not", BOOL, earlier_loses), later_wins)
        return self._chosen(b, take, x, y)

    def absorb_later(self, b: Arithmetic[T], state: Sequence[T], element: Sequence[T]) -> list[T]:
        """`combine` at half the cost, for an element whose position is after all those in the state."""
        return self._chosen(b, self._displaces(b, state[0], element[0]), state, element)

    def _displaces(self, b: Arithmetic[T], first: T, later: T) -> T:
        beyond = b.call("not", BOOL, b.call("le" if self.kind == "argmax" else "ge", BOOL, later, first))  # or NaN
        return b.call("and", BOOL, beyond, b.call("eq", BOOL, first, first)) if self.dtype.is_float else beyond

    def _chosen(self, b: Arithmetic[T], take: T, x: Sequence[T], y: Sequence[T]) -> list[T]:
        return [b.call("where", dtype, take, new, old) for dtype, old, new in zip(self.dtypes, x, y, strict=True)]

    def results(self, b: Arithmetic[T], state: Sequence[T], nonempty: T, centre: T | None = None) -> list[T]:
        position = state[1] if self.position is DType.I64 else b.call("cast", DType.I64, state[1])
        return [position, state[0]] if self.gives_value else [position]


@dataclass(frozen=True)
class OnlineSoftmax(Reducer):
    """(max, sum of exp(v - max)), rescaled once a chunk."""

    passes = 2

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return (self.dtype, self.dtype)

    @property
    def identity(self) -> tuple[Number, ...]:
        return (-math.inf, 0)

    def _weight(self, b: Arithmetic[T], value: T, top: T) -> T:
        # A run of -inf must weigh 0, not exp(-inf + inf), since a finite value may follow.
        masked = b.call("eq", BOOL, top, b.literal(-math.inf, self.dtype))
        pivot = b.call("where", self.dtype, masked, b.literal(0, self.dtype), top)
        return b.call("exp", self.dtype, b.call("sub", self.dtype, value, pivot))

    def combine(self, b: Arithmetic[T], x: Sequence[T], y: Sequence[T]) -> list[T]:
        top = b.call("maximum", self.dtype, x[0], y[0])
        sums = [b.call("mul", self.dtype, side[1], self._weight(b, side[0], top)) for side in (x, y)]
        return [top, b.call("add", self.dtype, *sums)]

    def absorb(self, b: Arithmetic[T], turn: int, state: Sequence[T], element: Sequence[T]) -> list[T]:
        if turn == 0:
            return [b.call("maximum", self.dtype, state[0], element[0]), state[1]]
        return [state[0], b.call("add", self.dtype, state[1], self._weight(b, element[0], state[0]))]

    def results(self, b: Arithmetic[T], state: Sequence[T], nonempty: T, centre: T | None = None) -> list[T]:
        # As written, a row of nothing but -inf sums NaNs.
        masked = b.call("and", BOOL, nonempty, b.call("eq", BOOL, state[0], b.literal(-math.inf, self.dtype)))
        return [state[0], b.call("where", self.dtype, masked, b.literal(math.nan, self.dtype), state[1])]


@dataclass(frozen=True)
class Welford(Reducer):
    """(count, pivot, sum of v - pivot, sum of (v - pivot)**2), where the pivot is a running mean.

    The pivot is rounded differently from the mean that the program subtracts, and on a nearly constant row that gap is
    all the variance there is. Keeping the first sum lets the second move to any centre, and at last to that mean.
    """

    passes = 2

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return (self.dtype,) * 4

    @property
    def identity(self) -> tuple[Number, ...]:
        return (0, 0, 0, 0)

    def _share(self, b: Arithmetic[T], part: T, count: T) -> T:
        return b.call("div", self.dtype, part, b.call("maximum", self.dtype, count, b.literal(1, self.dtype)))

    def _about(self, b: Arithmetic[T], state: Sequence[T], centre: T) -> tuple[T, T]:
        """The two sums, with `centre` in place of the pivot."""
        count, pivot, deviations, squares = state
        gap = b.call("sub", self.dtype, pivot, centre)
        moved = b.call("fma", self.dtype, count, gap, deviations)
        return moved, b.call("fma", self.dtype, gap, b.call("add", self.dtype, deviations, moved), squares)

    def combine(self, b: Arithmetic[T], x: Sequence[T], y: Sequence[T]) -> list[T]:
        def call(op: str, *args: T) -> T:
            return b.call(op, self.dtype, *args)

        count = call("add", x[0], y[0])
        share = self._share(b, call("minimum", x[0], y[0]), count)
        tied, larger = b.call("eq", BOOL, x[0], y[0]), b.call("gt", BOOL, x[1], y[1])
        x_leads = b.call("where", BOOL, tied, larger, b.call("gt", BOOL, x[0], y[0]))
        heavy = call("where", x_leads, x[1], y[1])
        pivot = call("fma", call("sub", call("where", x_leads, y[1], x[1]), heavy), share, heavy)
        sums = zip(self._about(b, x, pivot), self._about(b, y, pivot), strict=True)
        return [count, pivot, *(call("add", *pair) for pair in sums)]

    def absorb(self, b: Arithmetic[T], turn: int, state: Sequence[T], element: Sequence[T]) -> list[T]:
        count, pivot, deviations, squares = state
        if turn == 0:
            count = b.call("add", self.dtype, count, b.literal(1, self.dtype))
            return [count, b.call("add", self.dtype, pivot, element[0]), deviations, squares]
        gap = b.call("sub", self.dtype, element[0], pivot)
        return [count, pivot, b.call("add", self.dtype, deviations, gap), b.call("fma", self.dtype, gap, gap, squares)]

    def between(self, b: Arithmetic[T], state: Sequence[T]) -> list[T]:
        return [state[0], self._share(b, state[1], state[0]), *state[2:]]

    def results(self, b: Arithmetic[T], state: Sequence[T], nonempty: T, centre: T | None = None) -> list[T]:
        assert centre is not None
        # Rounding can take a sum of no spread below 0. The mean of an empty row is NaN, but its sum is 0.
        zero = b.literal(0, self.dtype)
        squares = b.call("maximum", self.dtype, self._about(b, state, centre)[1], zero)
        return [b.call("where", self.dtype, nonempty, squares, zero)]


def reducer_for(kind: str, dtype: DType, most_elements: int, in_pairs: bool = False) -> Reducer:
    if in_pairs:
        return Pairwise(kind, dtype)
    if kind.startswith("arg"):
        return ArgExtreme(kind, dtype, DType.I32 if most_elements < 2**31 else DType.I64)
    return Reducer(kind, dtype)


def _limits(dtype: DType) -> tuple[Number, Number]:
    if dtype.is_float:
        return -math.inf, math.inf
    return (False, True) if dtype is BOOL else dtype.limits
