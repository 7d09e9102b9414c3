"""How a program ties the lengths of its axes together, as equations.

Each axis of each term is an unknown, and axes that must be equal share one. A reshape says that two products are equal.
Slices and concatenations cut an axis into segments, which are unknowns too. So the cuts keep their order: slices that
touch or overlap at one size do so at every size.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import assert_never

from ..core.index import Index
from ..graph.nodes import Shape, size_symbol
from ..graph.op import Tensor
from . import terms as t
from .equations import Equation, Equations, Values
from .extents import resolve
from .terms import Term

Axes = tuple[int, ...]
"""An unknown for each axis."""

_FEW_SEGMENTS = 4  # chosen, not measured


@dataclass(frozen=True)
class Span:
    """The unknowns of a slice: `length` elements from `start` on, `step` apart, in the direction of `sign`."""

    start: int
    step: int
    length: int
    sign: int = 1

    def ends(self, values: Values) -> tuple[int, int]:
        """The lowest position, and one past the highest."""
        first, reach = values[self.start], values[self.step] * (values[self.length] - 1)
        return (first, first + reach + 1) if self.sign > 0 else (first - reach, first + 1)


class Ties:
    """The first unknowns are the dynamic sizes. An unknown of 0 or 1 never changes, so broadcasts stay as they are."""

    def __init__(self, inputs: Sequence[Tensor], terms: Sequence[Term], sizes: Sequence[int]) -> None:
        self.values = list(sizes)
        self._size_names = [size_symbol(position).name for position in range(len(sizes))]
        self._parents = list(range(len(sizes)))
        self._formulas: list[tuple[int, Index]] = []
        self._products: list[tuple[Axes, Axes]] = []
        self._cuts: list[tuple[int, Span]] = []
        self._positions: list[int] = []
        self._before: dict[Span, list[int]] = {}  # the segments that add up to its start
        self._long_sums: list[int] = []
        self.inputs = [self._axes(tensor.shape) for tensor in inputs]
        self.axes: dict[Term, Axes] = {}
        self.spans: dict[tuple[Term, int], Span] = {}  # by a view and an axis of its source, or by an arange and 0
        self.reduced: dict[Term, Axes] = {}
        for term in terms:
            self.axes[term] = self._axes(term.shape)
            self._tie(term)
        self._equations = self._segment_equations() + self._formula_equations()
        lengths = self.roots(itertools.chain(range(len(sizes)), *self.axes.values()))
        self.positions = set(self.roots(self._positions)) - set(lengths)  # starts and factors, which follow the lengths
        # Axes that change most easily through their parts.
        self.composite = set(self.roots(self._long_sums)) | {
            self.root(a[0]) for pair in self._products for a, b in (pair, pair[::-1]) if len(a) == 1 < len(b)
        }

    def root(self, unknown: int) -> int:
        """The unknown that stands for all that are equal to this one. Only its value is kept up to date."""
        while self._parents[unknown] != unknown:
            self._parents[unknown] = self._parents[self._parents[unknown]]
            unknown = self._parents[unknown]
        return unknown

    def roots(self, unknowns: Iterable[int]) -> Axes:
        return tuple(map(self.root, unknowns))

    def symbols(self, values: Values) -> dict[str, int]:
        return {name: values[self.root(position)] for position, name in enumerate(self._size_names)}

    def start(self, span: Span, values: Values) -> int:
        if span not in self._before:
            return values[self.root(span.start)]
        position = sum(values[segment] for segment in self.roots(self._before[span]))
        return position if span.sign > 0 else position - 1

    def equations(self, equal_products: Iterable[tuple[Axes, Axes]] = ()) -> Equations:
        pairs = dict.fromkeys((self.roots(a), self.roots(b)) for a, b in [*self._products, *equal_products])
        return Equations(self._equations + [_equal_products(a, b) for a, b in pairs])

    def _number(self, value: int) -> int:
        self.values.append(value)
        self._parents.append(len(self._parents))
        return len(self._parents) - 1

    def _unknown(self, extent: Index) -> int:
        unknown = self._number(resolve(extent).evaluate(self.symbols(self.values)))
        if not extent.is_constant:
            self._formulas.append((unknown, extent))
            if (name := getattr(extent.atom, "name", None)) in self._size_names:
                self._join(unknown, self._size_names.index(name))
        return unknown

    def _position(self, start: Index | int) -> int:
        self._positions.append(self._number(start) if isinstance(start, int) else self._unknown(start))
        return self._positions[-1]

    def _axes(self, shape: Shape) -> Axes:
        return tuple(map(self._unknown, shape))

    def _join(self, a: int, b: int) -> None:
        if self.values[a] == self.values[b] > 1:
            first, second = sorted(self.roots((a, b)))
            self._parents[second] = first

    def _broadcast(self, operand: Axes, result: Axes, skip: int | None = None) -> None:
        for axis, unknown in enumerate(operand, len(result) - len(operand)):
            if axis != skip:
                self._join(unknown, result[axis])

    def _tie(self, term: Term) -> None:
        own, args = self.axes[term], [self.axes[arg] for arg in term.args]
        match term:
            case t.InputTerm():
                self._broadcast(self.inputs[term.position], own)
            case t.ViewTerm():
                for axis, (start, step, mine) in enumerate(term.walks):
                    self._slice(
                        (term, axis), args[0][axis], start, step, self._number(1) if mine is None else own[mine]
                    )
            case t.ReshapeTerm():
                self._reshape(args[0], own)
            case t.ConcatTerm():
                offset = 0
                for part in args:
                    self._broadcast(part, own, skip=term.axis)
                    self._cut(own[term.axis], Span(self._position(offset), self._number(1), part[term.axis]))
                    offset += self.values[part[term.axis]]
            case t.TakeAlongTerm():
                self._broadcast(args[0], own, skip=term.axis)
                self._broadcast(args[1], own)
                self._index_by_arange(args[0][term.axis], term.args[1])
            case t.TakeTerm():
                indexed, front, rank = term.axes, term.front, max(map(len, args[1:]))
                self._broadcast(_without(args[0], indexed), own[:front] + own[front + rank :])
                for axis, index in zip(indexed, term.args[1:], strict=True):
                    self._broadcast(self.axes[index], own[front : front + rank])
                    self._index_by_arange(args[0][axis], index)
            case t.PutTerm():
                self._broadcast(args[0], own)
                self._broadcast(args[2], args[1])
                self._leave_room(term.args[1])
            case t.ReduceTerm() | t.NormaliseTerm():
                self.reduced[term] = tuple(args[0][axis] for axis in term.axes)
                self._broadcast(_without(args[0], term.axes) if isinstance(term, t.ReduceTerm) else args[0], own)
            case t.RowWiseTerm():
                self.reduced[term] = (args[0][term.axis],)
                self._broadcast(args[0], own, skip=term.axis)
                if term.kind.startswith("cum"):
                    self._join(args[0][term.axis], own[term.axis])
                elif term.kind != "bincount":  # k stays within the row, as in x[:k]
                    self._cut(args[0][term.axis], Span(self._position(0), self._number(1), own[term.axis]))
            case t.ApplyTerm() | t.CastTerm() | t.BroadcastTerm():
                for operand in args:
                    self._broadcast(operand, own)
            case t.ScalarTerm() | t.ConstantTerm() | t.SizeTerm() | t.ArangeTerm():
                pass
            case _:
                assert_never(term)

    def _slice(self, place: tuple[Term, int], source: int, start: Index, step: int, length: int) -> None:
        if start.value == 0 and step == 1 and self.values[length] == self.values[source]:
            return self._join(source, length)
        span = self.spans.get(place) or Span(
            self._position(start), self._number(abs(step)), length, -1 if step < 0 else 1
        )
        if self._cut(source, span):
            self.spans[place] = span

    def _cut(self, source: int, span: Span) -> bool:
        low, high = span.ends(self.values)
        inside = self.values[span.length] > 0 and low >= 0 and high <= self.values[source]
        if inside:
            self._cuts.append((source, span))
        return inside

    def _index_by_arange(self, source: int, index: Term) -> None:
        """Indexing by an `arange` is a slice, and compiles as one while it stays in range."""
        while isinstance(index, t.ViewTerm | t.ReshapeTerm | t.CastTerm):
            index = index.args[0]
        if isinstance(index, t.ArangeTerm):
            self._slice((index, 0), source, index.start, index.step, self.axes[index][0])

    def _leave_room(self, target: Term) -> None:
        """Keep the axis that a write indexes longer than its index, so that the gate can draw distinct positions."""
        if isinstance(target, t.TakeTerm):
            source, *indices = (self.axes[arg] for arg in target.args)
            room = max((source[axis] for axis in target.axes), key=self.values.__getitem__)
            count = max(itertools.chain(*indices), key=self.values.__getitem__, default=None)
            if count is not None and 1 < self.values[count] < self.values[room]:
                self._cut(room, Span(self._position(0), self._number(1), count))

    def _reshape(self, source: Axes, result: Axes) -> None:
        """Each run of axes with equal products is tied on its own."""
        if any(self.values[unknown] == 0 for unknown in source):
            return
        rest = [[unknown for unknown in axes if self.values[unknown] > 1] for axes in (source, result)]
        while rest[0]:
            left, right = [rest[0].pop()], [rest[1].pop()]
            while gap := _product(self.values, left) - _product(self.values, right):
                shorter, more = (left, rest[0]) if gap < 0 else (right, rest[1])
                shorter.append(more.pop())
            if len(left) == len(right) == 1:
                self._join(left[0], right[0])
            else:
                self._products.append((tuple(left), tuple(right)))

    def _segment_equations(self) -> list[Equation]:
        by_axis: dict[int, list[Span]] = {}
        for source, span in self._cuts:
            by_axis.setdefault(self.root(source), []).append(span)
        # A start is in the equations only if it has a formula, or cuts several axes. The others are worked out later.
        uses = Counter([span.start for _, span in self._cuts] + [unknown for unknown, _ in self._formulas])
        constrained = {start for start, count in uses.items() if count > 1}
        sums = [each for source, spans in by_axis.items() for each in self._segment_sums(source, spans, constrained)]
        return [self._sum(*each) for each in sums]  # only now, when no more unknowns will be joined

    def _segment_sums(
        self, source: int, spans: list[Span], constrained: set[int]
    ) -> Iterator[tuple[list[int], list[int], Callable[..., int]]]:
        """Equal segments share an unknown, so even slices stay even, and hundreds of them shrink in one step."""
        cuts = sorted({0, self.values[source], *(end for span in spans for end in span.ends(self.values))})
        lengths, places = [b - a for a, b in itertools.pairwise(cuts)], {cut: k for k, cut in enumerate(cuts)}
        unknowns = {length: self._number(length) for length in dict.fromkeys(lengths)}
        segments = [unknowns[length] for length in lengths]
        yield [source], segments, _itself
        if len(unknowns) > _FEW_SEGMENTS:
            self._long_sums.append(source)
        for span in spans:
            low, high = (places[end] for end in span.ends(self.values))
            yield [span.step, span.length], segments[low:high], _reach
            before = segments[: low if span.sign > 0 else high]
            if span.start in constrained:
                yield [span.start], before, _itself if span.sign > 0 else _next
            else:
                self._before[span] = before
            if high == low + 1:
                self._join(span.length, segments[low])

    def _sum(self, unknowns: list[int], parts: list[int], total: Callable[..., int]) -> Equation:
        """`total(*unknowns) == sum(parts)`."""
        roots, counts = self.roots(unknowns), Counter(self.roots(part for part in parts if self.values[part] > 1))
        ones = sum(self.values[part] == 1 for part in parts)

        def residual(values: Values) -> int:
            return total(*[values[root] for root in roots]) - ones - sum([n * values[k] for k, n in counts.items()])

        return Equation(frozenset([*roots, *counts]), residual)

    def _formula_equations(self) -> list[Equation]:
        formulas = dict.fromkeys((self.root(unknown), extent) for unknown, extent in self._formulas)
        return [self._formula(unknown, extent) for unknown, extent in formulas]

    def _formula(self, unknown: int, extent: Index) -> Equation:
        """A dynamic extent keeps its formula, but for a constant factor: `32 * T` may become `16 * T`."""
        factor, rest = self._position(extent.divisor), resolve(without_factor(extent))
        sizes = {leaf.name: self.root(self._size_names.index(leaf.name)) for leaf in rest.leaves}

        def residual(values: Values) -> int:
            return int(values[unknown] - values[factor] * rest.evaluate({name: values[k] for name, k in sizes.items()}))

        return Equation(frozenset([unknown, factor, *sizes.values()]), residual)


def without_factor(extent: Index) -> Index:
    return Index.of((monomial, coefficient // extent.divisor) for monomial, coefficient in extent.terms)


def _equal_products(left: Axes, right: Axes) -> Equation:
    a, b = (list((Counter(mine) - Counter(other)).elements()) for mine, other in ((left, right), (right, left)))
    return Equation(frozenset(a + b), lambda values: _product(values, a) - _product(values, b))


def _product(values: Values, unknowns: Iterable[int]) -> int:
    return math.prod([values[unknown] for unknown in unknowns])


def _without(axes: Axes, dropped: Sequence[int]) -> Axes:
    return tuple(unknown for axis, unknown in enumerate(axes) if axis not in dropped)


def _itself(position: int) -> int:
    return position


def _next(position: int) -> int:
    return position + 1


def _reach(step: int, length: int) -> int:
    return step * (length - 1) + 1
