"""The same work on another domain: a stage whose rows and columns are numbered in another way."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import lru_cache

from ..core.coordinates import unflatten
from ..core.index import ONE, Apply, Index, Symbol, Var, exact_quotient, product
from .cuts import nominal
from .stages import PointwiseStage, ReduceStage, Write
from .values import Position, Read, Value, ordered


class Renumbering:
    """Copies of some values, with the old row and column written in terms of the new ones."""

    def __init__(self, roots: Iterable[Value], old: Mapping[Symbol, Index]) -> None:
        self._old = old
        self.values: dict[Value, Value] = {}
        for value in ordered(roots):
            self.values[value] = self._copy(value)

    def _indices(self, indices: Iterable[Index]) -> tuple[Index, ...]:
        return tuple(index.substitute(self._old) for index in indices)

    def _copy(self, value: Value) -> Value:
        new, own = copy(value), tuple[Index, ...]()
        new.args = tuple(self.values[arg] for arg in value.args)
        if isinstance(new, Read):
            new.coords, new.guards = self._indices(new.coords), self._indices(new.guards)
            own = new.coords + new.guards
        elif isinstance(new, Position):
            own = (new.index,) = self._indices([new.index])
        new.__post_init__()
        domain = {leaf for index in self._old.values() for leaf in index.leaves if isinstance(leaf, Var)}
        new.axes |= {leaf for index in own for leaf in index.leaves if leaf in domain}
        new.after, new.uses_total = value.after, value.uses_total
        return new

    def write(self, write: Write) -> Write:
        return replace(write, coords=self._indices(write.coords), value=self.values[write.value])


def result_axes(stage: PointwiseStage) -> list[Index]:
    """The extents, other than 1, whose product the stage's one row runs through."""
    shape = [extent for extent in stage.writes[0].node.shape if extent != ONE]
    return shape if product(shape) == stage.col.extent else []


@lru_cache(maxsize=256)
def with_columns(stage: PointwiseStage, span: int, inside: int) -> PointwiseStage:
    """The stage with `span` axes of its result as the columns, and `inside` further axes after those."""
    if not span:
        return stage
    shape = result_axes(stage)
    first, last = len(shape) - inside - span, len(shape) - inside
    outer, width, inner = product(shape[:first]), product(shape[first:last]), product(shape[last:])
    view = PointwiseStage(Var("row", outer * inner), Var("col", width))
    before, after = unflatten(view.row.index, [outer, inner])
    renumbering = Renumbering(stage.roots, {stage.col: (before * width + view.col.index) * inner + after})
    view.writes = [renumbering.write(write) for write in stage.writes]
    return view


@lru_cache(maxsize=256)
def inner_run(stage: ReduceStage) -> Index:
    """The extent of the innermost reduced axis, if the reads tell it from the others; or else 1."""
    reads = [value for value in ordered(stage.point_roots) if isinstance(value, Read) and stage.is_large(value)]
    atoms = {atom for read in reads for coord in read.coords for monomial, _ in coord.terms for atom in monomial}
    quotients = [atom for atom in sorted(atoms) if isinstance(atom, Apply) and atom.function == "div"]
    runs = [atom.args[1] for atom in quotients if atom.args[0] == stage.col.index]
    return min((run for run in runs if exact_quotient(stage.col.extent, run) is not None), key=nominal, default=ONE)


@lru_cache(maxsize=256)
def with_runs_as_rows(stage: ReduceStage) -> tuple[ReduceStage, Mapping[Value, Value]]:
    """Each row becomes a row for each place in its `inner_run`. Also returns the copies of the stage's values."""
    run = inner_run(stage)
    cols = exact_quotient(stage.col.extent, run)
    assert cols is not None
    view = ReduceStage(Var("row", stage.row.extent * run), Var("col", cols))
    old: dict[Symbol, Index] = {
        stage.row: view.row.index // run,
        stage.col: view.col.index * run + view.row.index % run,
    }
    renumbering = Renumbering(stage.point_roots, old)
    view.writes = [renumbering.write(write) for write in stage.writes]
    view.reductions = [
        replace(each, element=tuple(renumbering.values[value] for value in each.element)) for each in stage.reductions
    ]
    return view, renumbering.values
