"""Restates reductions, so that more work has the rows and columns of a kernel that already reads its data.

Only the order in which elements are combined changes, and that is the schedule's to choose in any case.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce

from ..core.coordinates import flatten, unflatten
from ..core.index import ONE, Index, const, exact_quotient
from ..graph.nodes import (
    BaseNode,
    Concat,
    Map,
    Node,
    Put,
    Reduce,
    Shape,
    View,
    axis_var,
    own_coords,
    topological,
    with_operands,
)
from ..graph.reducers import reducer_for
from .budget import MOST_STEPS, StepBudget
from .cuts import choose_cuts, nominal
from .evaluate import Coords, ValueBuilder
from .overflow import OverflowCheck
from .pieces import Piece, Place, along, peelings, small_ratio, strips, surfaced
from .rewrite import count_uses
from .stages.reduce import reshaped
from .values import Read, ordered

MOST_UNROLLED = 4  # reductions that one becomes, each with operands of its own to hold; not measured
MOST_REGROUPED = 48  # reductions in a program, since each is compared with each

Restatement = Callable[[Reduce], Node]


def regroup(results: tuple[Node, ...], inline: bool) -> tuple[Node, ...]:
    """The results are the same objects if no rule applies."""
    for rule in (_Survey.for_sources, _Survey.for_other_rows, _Survey.for_narrow_results):
        order = topological(results)
        cuts = choose_cuts(order, results, inline)
        reductions = [n for n in order if isinstance(n, Reduce) and n in cuts and n.source.numel.hi > 1]
        if not 0 < len(reductions) <= MOST_REGROUPED:
            break
        probe = ValueBuilder(dict.fromkeys(cuts, -1), OverflowCheck(order), StepBudget(MOST_STEPS))
        changes = rule(_Survey(results, order, reductions, probe))
        new: dict[Node, Node] = {}
        for old in order:
            new[old] = node = with_operands(old, tuple(new[operand] for operand in old.operands))
            if isinstance(old, Reduce) and isinstance(node, Reduce) and old in changes:
                new[old] = changes[old](node)
        results = tuple(new[result] for result in results)
    return results


class _Survey:
    def __init__(
        self, results: Sequence[Node], order: list[Node], reductions: list[Reduce], probe: ValueBuilder
    ) -> None:
        self.results, self.reductions, self.probe = results, reductions, probe
        self.uses = count_uses(tuple(results))
        self.upstream = {node: set(topological([node.source])) for node in reductions}
        self.widest: dict[Node, int] = {}  # the most elements of anything that is made from a node
        for node in reversed(order):
            own = self.widest[node] = max(self.widest.get(node, 0), nominal(node.numel))
            self.widest.update((operand, max(self.widest.get(operand, 0), own)) for operand in node.operands)

    @cached_property
    def reads(self) -> dict[Reduce, list[Read]]:
        return {node: self._reads(node.source, own_coords(node.source.shape)) for node in self.reductions}

    def _is_last_reading(self, node: Reduce) -> bool:
        """Whether nothing as large as its source waits for it."""
        return self.widest[node] < nominal(node.source.numel)

    def for_sources(self) -> dict[Reduce, Restatement]:
        """Sums down the columns look through a concatenation, and through another such sum that only they use."""
        changes: dict[Reduce, Restatement] = {}
        for node in self.reductions:
            if _is_trailing(node) or not self._is_last_reading(node):
                continue
            whole = surfaced(node.source, self.probe.stored.__contains__)
            if isinstance(whole, Concat) and whole.axis not in node.axes and len(whole.parts) <= MOST_UNROLLED:
                changes[node] = _part_by_part
            elif (inner := _inner_reduction(node)) and self.uses[inner] == self.uses[node.source] == 1:
                changes[node] = _in_one_step
        return changes

    def _reads(self, node: Node, coords: Coords) -> list[Read]:
        return [value for value in ordered([self.probe.value(node, coords)]) if isinstance(value, Read)]

    def _data(self, node: Reduce) -> set[BaseNode]:
        """What a kernel that computes `node` has at hand: its full-size operands, and its result."""
        size = nominal(node.source.numel)
        return {node, *(read.source for read in self.reads[node] if nominal(read.source.numel) >= size)}

    def for_other_rows(self) -> dict[Reduce, Restatement]:
        found = {node: self._for_broadcast(node) or self._for_nesting(node) for node in self.reductions}
        return {node: change for node, change in found.items() if change}

    def for_narrow_results(self) -> dict[Reduce, Restatement]:
        """An element of a packed or rotated result comes from several of the row. Each point takes those together."""
        values = [node.value if isinstance(node, Put) else node for node in self.results]
        is_cut = self.probe.stored.__contains__
        results = [piece.node for node in values for piece in peelings(Piece.of(node, 0), is_cut)]
        families: dict[tuple[Shape, tuple[int, ...]], list[Reduce]] = {}
        for node in self.reductions:
            families.setdefault((node.source.shape, node.axes), []).append(node)
        changes: dict[Reduce, Restatement] = {}
        for family in families.values():
            ways = (way for result in results for way in self._packings(family, result))
            if all(node.takes_any_order for node in family) and (change := next(ways, None)):
                changes.update(dict.fromkeys(family, change))
        return changes

    def _packings(self, family: list[Reduce], result: Node) -> Iterator[Restatement]:
        source, axes = family[0].source, family[0].axes
        whole = result.numel == source.numel
        count = 2 if whole and _has_concatenation(result) else small_ratio(source.numel, result.numel)
        for axis in reversed(axes) if count else ():
            for shape, places in strips(source.shape, axis, count or 1):
                own = own_coords(shape)
                at = (
                    reshaped(places[0](own), source.shape, result.shape)
                    if whole
                    else reshaped(own, shape, result.shape)
                )
                wanted = set(self._reads(result, at))
                each = [{read for node in family for read in self._reads(node.source, place(own))} for place in places]
                common = set.intersection(*each)
                if all(wanted & (reads - common) for reads in each):
                    yield _combined_first(shape, places)

    def _for_broadcast(self, node: Reduce) -> Restatement | None:
        """Another kernel's data, repeated along a short axis: one reduction for each copy has that kernel's rows."""
        shape = node.source.shape
        for other in self.reductions:
            count = small_ratio(node.numel, other.numel)
            if count and count <= MOST_UNROLLED and other.extent == node.extent and node not in self.upstream[other]:
                shared = [read for read in self.reads[node] if read.source in self._data(other)]
                for axis, extent in enumerate(shape):
                    repeats = all(axis_var(axis, extent) not in read.axes for read in shared)
                    if shared and repeats and extent.value == count and axis not in node.axes:
                        return _one_for_each(axis)
        return None

    def _for_nesting(self, node: Reduce) -> Restatement | None:
        """Reduce another kernel's rows there, and then their totals. Not if the data must be read again anyway."""
        source = node.source
        if not node.takes_any_order or not self._is_last_reading(node):
            return None
        for other in sorted(self.reductions, key=lambda other: (not _is_trailing(other), nominal(other.extent))):
            times = exact_quotient(node.extent, other.extent)
            if other.source.numel != source.numel or times in (None, ONE) or node in self.upstream[other]:
                continue
            if self._data(other).isdisjoint(read.source for read in self.reads[node]):
                continue
            shape = other.source.shape
            if node.numel == ONE:
                return _in_two_steps(shape, other.axes, range(len(shape)))
            if shape == source.shape and set(other.axes) < set(node.axes):
                return _in_two_steps(shape, other.axes, node.axes)
            if times and _is_trailing(node) and _is_trailing(other):
                return _in_two_steps((node.numel, times, other.extent), (2,), (1, 2))
        return None


def _is_trailing(node: Reduce) -> bool:
    return all(axis in node.axes or n == ONE for axis, n in enumerate(node.source.shape) if axis > node.axes[0])


def _has_concatenation(node: Node) -> bool:
    return any(isinstance(each, Concat) for each in topological([node]))


def _inner_reduction(node: Reduce) -> Reduce | None:
    """The like reduction down columns that is its source, with or without `keepdims`."""
    source = node.source
    inner = source.source if isinstance(source, View) else source
    if not isinstance(inner, Reduce) or inner.kind != node.kind or not node.takes_any_order or _is_trailing(inner):
        return None
    kept = tuple(ONE if axis in inner.axes else extent for axis, extent in enumerate(inner.source.shape))
    if isinstance(source, View) and (source.shape, source.coords) != (kept, inner.kept(own_coords(kept))):
        return None
    return inner


def _in_one_step(node: Reduce) -> Node:
    inner = _inner_reduction(node)
    if inner is None:  # it was itself restated
        return node
    source = inner.source
    own = [axis for axis in range(len(source.shape)) if node.source is not inner or axis not in inner.axes]
    axes = tuple(sorted({*inner.axes, *(own[axis] for axis in node.axes)}))
    return _reshape(replace(node, shape=_without(source.shape, axes), source=source, axes=axes), node.shape)


def _part_by_part(node: Reduce) -> Node:
    whole = surfaced(node.source, lambda node: False)
    if not isinstance(whole, Concat) or whole.axis in node.axes:
        return node
    parts = tuple(replace(node, shape=_without(part.shape, node.axes), source=part) for part in whole.parts)
    return Concat(node.dtype, node.shape, parts, whole.axis - sum(axis < whole.axis for axis in node.axes))


def _view(node: Node, shape: Shape, place: Place) -> Node:
    return View(node.dtype, shape, node, place(own_coords(shape)))


def _reshape(node: Node, shape: Shape) -> Node:
    return node if shape == node.shape else _view(node, shape, lambda at: unflatten(flatten(at, shape), node.shape))


def _without(shape: Shape, axes: Sequence[int]) -> tuple[Index, ...]:
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _combined_first(shape: Shape, places: list[Place]) -> Restatement:
    def restated(node: Reduce) -> Node:
        op = reducer_for(node.kind, node.dtype, 0).op
        slices = [_view(node.source, shape, place) for place in places]
        return replace(node, source=reduce(lambda a, b: Map(node.dtype, shape, op, (a, b)), slices))

    return restated


def _one_for_each(axis: int) -> Restatement:
    def restated(node: Reduce) -> Node:
        whole = node.source.shape
        shape = (*whole[:axis], ONE, *whole[axis + 1 :])
        slices = [_view(node.source, shape, along(axis, 1, const(k))) for k in range(whole[axis].constant)]
        parts = tuple(replace(node, shape=_without(shape, node.axes), source=source) for source in slices)
        return Concat(node.dtype, node.shape, parts, axis - sum(reduced < axis for reduced in node.axes))

    return restated


def _in_two_steps(shape: Shape, first: tuple[int, ...], axes: Sequence[int]) -> Restatement:
    """With the source in that `shape`, over the axes `first` and then over the rest of `axes`."""

    def restated(node: Reduce) -> Node:
        inner = replace(node, shape=_without(shape, first), source=_reshape(node.source, shape), axes=first)
        rest = tuple(axis - sum(done < axis for done in first) for axis in axes if axis not in first)
        return _reshape(replace(node, shape=_without(shape, axes), source=inner, axes=rest), node.shape)

    return restated
