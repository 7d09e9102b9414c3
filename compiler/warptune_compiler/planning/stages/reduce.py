"""Stages with reductions, and how their rows and columns lie in the tensors that they touch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...core.coordinates import flatten, unflatten
from ...core.index import ONE, ZERO, Index, Var
from ...graph.nodes import Reduce, Shape, interleave
from ...graph.reducers import Reducer
from ..evaluate import Coords, ValueBuilder
from ..values import Read, Value
from .base import BaseStage, Write
from .pointwise import Transposition

MOST_ORDERS = 6  # of a result's axes, that are tried against the rows: all there are up to rank 3


@dataclass(frozen=True, eq=False)
class Reduction:
    node: Reduce
    reducer: Reducer
    source: Value
    element: tuple[Value, ...]  # what the reducer absorbs: the source, its two factors, or the source and its position
    total: Value


@dataclass(eq=False)
class ReduceStage(BaseStage):
    """All kept axes are fused into `row`, and all reduced axes into `col`."""

    inner_rows: Index = ONE  # rows under one index of the outermost kept axis
    reductions: list[Reduction] = field(default_factory=list)
    row_writes: list[Write] = field(default_factory=list)  # once a row
    columns: list[Reduction] = field(default_factory=list)  # reductions over the rows, of which it keeps partials
    finish: ReduceStage | None = None  # combines those partials; its rows are this stage's columns, in each group
    groups: Index = ONE  # equal runs of rows, each with column totals of its own
    transposition: Transposition | None = None  # of a stage with one row, whose results disagree on the fast axis

    @property
    def follows_tree(self) -> bool:
        return any(reduction.node.pairwise for reduction in self.reductions + self.columns)

    @property
    def point_roots(self) -> list[Value]:
        elements = [value for reduction in self.reductions + self.columns for value in reduction.element]
        return elements + [write.value for write in self.writes]

    @property
    def roots(self) -> list[Value]:
        return self.point_roots + [write.value for write in self.row_writes]

    @property
    def all_writes(self) -> list[Write]:
        return self.writes + self.row_writes

    @property
    def may_peel(self) -> bool:
        """A thread that keeps partials for its columns must meet the same columns in every row.

        Nor can a rotated row follow the column tree.
        """
        return not self.columns and not self.follows_tree

    @property
    def form(self) -> tuple[object, ...]:
        kinds = [reduction.node.kind for reduction in self.reductions + self.columns]
        return (
            kinds,
            [write.output for write in self.all_writes],
            self.finish is None,
            self.groups == ONE,
            self.transposition is None,
        )


@dataclass(eq=False)
class ReduceDraft:
    """A reducing stage under construction. Numbers go up in twos, leaving room for a stage's `finish`."""

    number: int
    stage: ReduceStage
    builder: ValueBuilder
    first: Reduce
    coords: Coords  # in the source of `first`
    along_rows: bool  # whether memory runs along the reduced axes
    large: set[Read] = field(default_factory=set)
    finish: ReduceDraft | None = None
    tail: ReduceDraft | None = None  # of a `RowWiseStage`. It has the same number, as it is in the same kernel
    is_tail: bool = False

    def accepts(self, value: Value) -> bool:
        """Whether `value` can be computed here, and would save memory traffic by it."""
        return value.after < self.number and (value.uses_total or not self.large.isdisjoint(value.reads))

    def mixes_with(self, node: Reduce) -> bool:
        """Whether its threads could reduce for `node` in passing. They keep no positions, and follow no column tree."""
        return self.along_rows and node.takes_any_order and not self.stage.follows_tree

    def note(self, value: Value) -> None:
        self.large.update(read for read in value.reads if self.stage.is_large(read))


def runs_along_rows(node: Reduce, steps: list[int]) -> bool:
    """Whether the axis that moves least in memory is a reduced one. `steps` has each axis's distance."""
    moving = [(step, axis not in node.axes) for axis, step in enumerate(steps) if step]
    return not moving or not min(moving)[1]


def source_coords(node: Reduce, stage: ReduceStage, steps: list[int]) -> Coords:
    """Spread `row` and `col` over the source's axes, in the order that they have in memory."""
    shape = node.source.shape

    def spread(var: Var, axes: list[int]) -> list[Index]:
        order = sorted(axes, key=lambda axis: -steps[axis]) if all(steps[a] or shape[a] == ONE for a in axes) else axes
        coords = dict(zip(order, unflatten(var.index, [shape[axis] for axis in order]), strict=True))
        return [coords[axis] for axis in axes]

    kept = [axis for axis in range(len(shape)) if axis not in node.axes]
    reduced = _row_major(node, stage) if node.pairwise else spread(stage.col, list(node.axes))
    return interleave(node, spread(stage.row, kept), reduced)


def _row_major(node: Reduce, stage: ReduceStage) -> Coords:
    return unflatten(stage.col.index, [node.source.shape[axis] for axis in node.axes])


def is_in_order(node: Reduce, stage: ReduceStage, coords: Coords) -> bool:
    """Whether the stage's column is the row-major position within the reduced axes."""
    return tuple(coords[axis] for axis in node.axes) == tuple(_row_major(node, stage))


def keeps_order(node: Reduce, draft: ReduceDraft, coords: Coords) -> bool:
    """Whether the reduction could join the stage at these coordinates, as far as the column tree is concerned."""
    stage = draft.stage
    plain = type(stage) is ReduceStage and not stage.finish and not draft.is_tail
    return not node.pairwise or (plain and is_in_order(node, stage, coords))


def reshaped(coords: Coords, shape: Shape, new_shape: Shape) -> Coords:
    if [extent for extent in shape if extent != ONE] != [extent for extent in new_shape if extent != ONE]:
        return unflatten(flatten(coords, shape), new_shape)
    rest = (coord for coord, extent in zip(coords, shape, strict=True) if extent != ONE)
    return tuple(ZERO if extent == ONE else next(rest) for extent in new_shape)


def row_coords(shape: Shape, draft: ReduceDraft) -> Iterator[Coords]:
    """Ways in which a tensor with one element for each row may lie: a reshape of the rows, perhaps transposed."""
    home = draft.builder.homes[draft.first]
    axes = [axis for axis, extent in enumerate(shape) if extent != ONE]
    for order in itertools.islice(itertools.permutations(axes), MOST_ORDERS):
        coords = dict(zip(order, reshaped(home, draft.first.shape, tuple(shape[a] for a in order)), strict=True))
        yield tuple(coords.get(axis, ZERO) for axis in range(len(shape)))
