"""Stages without reductions, and the two-dimensional views of them that strategies can choose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...core.coordinates import flatten, unflatten
from ...core.dtypes import DType
from ...core.index import ONE, Index, Symbol, Var, exact_quotient, product
from ...graph.nodes import Concat, topological
from ...graph.op import Op
from ..cuts import nominal
from ..evaluate import ValueBuilder
from ..pieces import Piece
from ..values import Position, Read, Value, ordered
from .base import BaseStage, Write, tuned_offset

MOST_PARTS = 4  # of a concatenation whose parts one point computes together; not measured
LONGEST_RECORD = 8  # of a last axis whose elements one point computes together; not measured
SHORTEST_RUN = 4  # elements along either side of a transposition; not measured


@dataclass(eq=False)
class PointwiseStage(BaseStage):
    """One row, with a column for each element. Its other views cut that row into several."""

    by_rows: PointwiseStage | None = None  # with the results' last axis as its columns
    transposition: Transposition | None = None

    @property
    def point_roots(self) -> list[Value]:
        return [write.value for write in self.writes]

    @property
    def roots(self) -> list[Value]:
        return self.point_roots

    @property
    def all_writes(self) -> list[Write]:
        return self.writes

    @property
    def may_peel(self) -> bool:
        return True

    @property
    def form(self) -> tuple[object, ...]:
        return [write.output for write in self.writes], self.by_rows is None, self.transposition is None


@dataclass(frozen=True)
class Transposition:
    """`stage` has the outputs' fast axis along its columns, and `turned` reads run along `run` consecutive rows."""

    stage: PointwiseStage
    run: Index
    turned: frozenset[Read]
    turned_writes: frozenset[Write] = frozenset()  # that run along the rows too
    reduced: tuple[Value, ...] = ()  # for a stage that reduces everything, each reduction's element

    @property
    def roots(self) -> list[Value]:
        return [*self.stage.roots, *self.reduced]


@dataclass(frozen=True)
class _Domain:
    """Each point computes `parts` elements, `run` apart: one from each part of a concatenation."""

    results: Sequence[Piece]
    new_builder: Callable[[], ValueBuilder]
    parts: int = 1
    run: Index = ONE

    def stage(self, width: Index | None = None) -> PointwiseStage | None:
        points = exact_quotient(self.results[0].node.numel, ONE * self.parts)
        rows = ONE if width is None or points is None else exact_quotient(points, width)
        if points is None or rows is None:
            return None
        stage = PointwiseStage(Var("row", rows), Var("col", width or points))
        flat = stage.row.index * stage.col.extent + stage.col.index
        first = flat + (flat // self.run) * self.run * (self.parts - 1)
        builder = self.new_builder()
        for piece in self.results:
            for part in range(self.parts):
                coords = unflatten(first + self.run * part, piece.node.shape)
                value = builder.value(piece.node, coords, compute=piece.output is None)
                stage.writes.append(Write(piece.whole, piece.output, piece.place(coords), value, is_part=piece.is_part))
        return stage


def pointwise_stage(op: Op, results: Sequence[Piece], new_builder: Callable[[], ValueBuilder]) -> PointwiseStage:
    """The stage that writes these results, which all have the same number of elements."""
    domain = _Domain(results, new_builder)
    stage = domain.stage()
    assert stage is not None
    for parts, run in _concatenations(results) if _selects(stage) else ():
        candidate = _Domain(results, new_builder, parts, run)
        unrolled = exact_quotient(results[0].node.numel, run * parts) and candidate.stage()
        if unrolled and _selects(unrolled) == 0:
            domain, stage = candidate, unrolled
            break
    shape = [extent for extent in results[0].node.shape if extent != ONE]
    if len(shape) > 1:
        width = exact_quotient(shape[-1], ONE * domain.parts)
        stage.by_rows = domain.stage(width) if width else None
        stage.transposition = _transposition(op, domain, stage, shape) if domain.parts == 1 else None
        if domain.parts == 1 and (records := _by_records(op, domain, stage, shape[-1])):
            records.by_rows, records.transposition = stage.by_rows, stage.transposition
            return records
    return stage


def _by_records(op: Op, domain: _Domain, flat: PointwiseStage, length: Index) -> PointwiseStage | None:
    """With a whole short last axis at each point, if that decides every select or evens out every read.

    A `roll` of three coordinates has selects. Three channels of four are read unevenly, and no vector divides them.
    """
    if length.value not in range(2, LONGEST_RECORD + 1):
        return None
    uneven = length.constant.bit_count() > 1 and None in _steps(op, flat)
    stage = replace(domain, parts=length.constant).stage() if uneven or _selects(flat) else None
    if stage is None or _selects(stage):
        return None
    return stage if _selects(flat) or _steps(op, stage) <= set(range(length.constant, LONGEST_RECORD + 1)) else None


def _steps(op: Op, stage: PointwiseStage) -> set[int | None]:
    """From one point to the next, in each read of as many elements as there are points. None if it varies."""
    reads = [value for value in ordered(stage.roots) if isinstance(value, Read) and stage.is_large(value)]
    reads = [read for read in reads if nominal(read.source.numel) >= nominal(stage.col.extent)]
    strides = [None if read.args else tuned_offset(op, read).stride(stage.col) for read in reads]
    return {None if stride is None else stride.value for stride in strides}


def _selects(stage: PointwiseStage) -> int:
    """How many run-time tests choose between the parts of concatenations."""
    return sum(isinstance(value, Position) and value.dtype is DType.BOOL for value in ordered(stage.roots))


def _concatenations(results: Sequence[Piece]) -> list[tuple[int, Index]]:
    """The last three kinds of concatenation of equal parts, each as its parts and their distance in the result."""
    found = [
        (len(node.parts), product(node.parts[0].shape[node.axis :]))
        for node in topological(piece.node for piece in results)
        if isinstance(node, Concat) and len(node.parts) <= MOST_PARTS and len({part.shape for part in node.parts}) == 1
    ]
    return list(dict.fromkeys(reversed(found)))[:3]


def _transposition(op: Op, domain: _Domain, flat: PointwiseStage, shape: list[Index]) -> Transposition | None:
    """Find an axis of the output, other than the last, along which a large read is contiguous."""
    coords = [Var(f"i{axis}", extent) for axis, extent in enumerate(shape)]
    position = sum((var.index * product(shape[axis + 1 :]) for axis, var in enumerate(coords)), ONE * 0)
    reads = [value for value in ordered(flat.roots) if isinstance(value, Read) and not value.args]
    for read in reads[: MOST_PARTS * 4]:
        offset = tuned_offset(op, read).substitute({flat.col: position})
        steps = [offset.stride(var) for var in coords]
        if ONE not in steps[:-1] or steps[-1] is None or abs(nominal(steps[-1])) <= 1:
            continue
        first = last = steps.index(ONE)
        while first and steps[first - 1] == product(shape[first : last + 1]):
            first -= 1
        run, width = product(shape[first : last + 1]), product(shape[last + 1 :])
        stage = domain.stage(width) if min(nominal(run), nominal(width)) >= SHORTEST_RUN else None
        if stage is not None:
            inner = Var("inner", run)
            split: dict[Symbol, Index] = {stage.row: Var("outer", product(shape[:first])).index * run + inner.index}
            large = [v for v in ordered(stage.roots) if isinstance(v, Read) and stage.is_large(v) and not v.args]
            turned = frozenset(v for v in large if tuned_offset(op, v).substitute(split).stride(inner) == ONE)
            if turned:
                places = {w: flatten(w.coords, w.node.shape).substitute(split) for w in stage.writes}
                along = frozenset(w for w, at in places.items() if at.stride(inner) == ONE != at.stride(stage.col))
                return Transposition(stage, run, turned, along)
    return None
