"""Sweeps that also scan, and that hand a row's elements to a top-k or a histogram."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ..core.index import ZERO, Index, Var
from ..loops import ir
from ..planning.stages import Stage
from ..planning.stages.row_wise import RowWiseStage
from ..planning.sweeps import Sweep, arrange
from ..planning.values import Compute, Read, RowValue, Total, Value, ordered
from ..tiling import Tiling
from .geometry import Chunk, Geometry
from .launch import Kept, LaunchBuilder
from .opening import every_chunk
from .scan import Scanner
from .sweeper import LONGEST_CHAIN, Share, States, Sweeper

TAIL_TILES = 4  # not measured
MOST_SAVED = 2  # values that a scan keeps for the rest of its sweep, each in a chunk of registers; not measured


class Collector(Protocol):
    """Makes a row's summary."""

    def take(self, geometry: Geometry, chunk: Chunk, kept: Kept, element: Sequence[Value]) -> None:
        """Add the points of one chunk."""


@dataclass(eq=False)
class CollectingSweep(Sweep):
    collector: Collector | None = None
    element: tuple[Value, ...] = ()

    @property
    def roots(self) -> list[Value]:
        return [*super().roots, *self.element]


def collecting(sweep: Sweep, stage: RowWiseStage, collector: Collector) -> Sweep:
    """The sweep, with the collector in place of the stage's summary if that is among its folds."""
    others = [fold for fold in sweep.folds if stage.summary is None or fold.reducer is not stage.summary.reducer]
    if stage.summary is None or len(others) == len(sweep.folds):
        return sweep
    return CollectingSweep(others, sweep.writes, collector=collector, element=stage.summary.element)


class RowSweeper(Sweeper):
    """A streamed scan is redone, with the same bits, in each sweep that needs it. A held one is kept."""

    def __init__(self, geometry: Geometry, kept: Kept) -> None:
        super().__init__(geometry, kept)
        self._scanners: dict[Value, Scanner] = {}

    def _start_scans(self, roots: Sequence[Value], long: bool) -> None:
        self._scanners = {scan: Scanner(self.geometry, scan, self.kept, long) for scan in _scans(roots, self.kept)}

    def held(self, sweeps: Sequence[Sweep], chunk: Chunk) -> None:
        self._start_scans([root for sweep in sweeps for root in sweep.roots], long=False)
        super().held(sweeps, chunk)

    def stream(self, sweep: Sweep, share: Share) -> States:
        self._start_scans(sweep.roots, long=share.count.hi > LONGEST_CHAIN)
        return super().stream(sweep, share)

    def _reads(self, roots: Sequence[Value], kept: Kept) -> list[Read]:
        """A gather whose index comes from a scan cannot be loaded ahead of it."""
        return [read for read in super()._reads(roots, kept) if not _scans(read.args, kept)]

    def _visit(self, sweep: Sweep, states: States, chunk: Chunk, kept: Kept, *more: Any, **named: Any) -> None:
        for scan in _scans(sweep.roots, kept):
            self._scanners[scan].run(chunk, kept, _also_needed(scan, sweep.roots, kept))
        if isinstance(sweep, CollectingSweep) and sweep.collector:
            sweep.collector.take(self.geometry, chunk, kept, sweep.element)
        super()._visit(sweep, states, chunk, kept, *more, **named)

    def whole_rows(self, sweeps: Sequence[Sweep], everyone: bool) -> None:
        """Every sweep, from start to end. With `everyone`, all of a team gets the last totals too."""
        if self.geometry.tiling.hold != "none":
            self.held([*sweeps, Sweep()] if everyone else sweeps, Chunk(ZERO))
            return
        for sweep in sweeps:
            states = self.stream(sweep, every_chunk(self.geometry))
            self.conclude(sweep.folds, states, everyone=everyone or sweep is not sweeps[-1])


def _scans(roots: Sequence[Value], kept: Kept) -> list[RowValue]:
    """Those that the roots need and that are not yet computed, each after any that it needs."""
    values = ordered(roots, kept.__contains__)
    return [value for value in values if isinstance(value, RowValue) and value.args and value not in kept]


def _also_needed(scan: RowValue, roots: Sequence[Value], kept: Kept) -> list[Value]:
    """Values on the way to the scan's term that the roots use too, and that would otherwise be computed twice."""
    on_the_way = {value for value in ordered(scan.args[:1], kept.__contains__) if value not in kept}
    reached = ordered(roots, lambda value: value is scan or value in on_the_way or value in kept)
    costly = [v for v in reached if v in on_the_way and isinstance(v, Compute) and not _widens_a_read(v)]
    return list(costly[:MOST_SAVED])


def _widens_a_read(value: Compute) -> bool:
    return value.op == "cast" and isinstance(value.args[0], Read)


def tail_tiling(tiling: Tiling, length: int) -> Tiling:
    return replace(tiling, vector=1, tiles=max(min(-(-length // tiling.lanes), TAIL_TILES), 1), hold="none")


@contextmanager
def on_stage(launch: LaunchBuilder, stage: Stage) -> Iterator[None]:
    """What is emitted inside is in terms of another stage's rows and columns."""
    before, launch.stage = launch.stage, stage
    yield
    launch.stage = before


def run_tail(geometry: Geometry, kept: Kept, stage: RowWiseStage) -> None:
    """The team that made the summary sweeps over it. `kept` has the summary, and the row's totals."""
    tail, kept = stage.tail, dict(kept)
    assert tail is not None
    totals = {reduction.node: reduction.total for reduction in stage.reductions}
    borrowed = [value for value in ordered(tail.roots) if isinstance(value, Total) and value.node in totals]
    kept.update((value, kept[totals[value.node]]) for value in borrowed)
    tiling = tail_tiling(geometry.tiling, tail.col.extent.constant)
    with on_stage(geometry.launch, tail):
        sweeper = RowSweeper(geometry.retiled(tiling, tail.col.extent), kept)
        sweeper.whole_rows(arrange(tail, False), everyone=False)
        sweeper.write_rows(tail.row_writes)


@contextmanager
def each_item(launch: LaunchBuilder, count: int) -> Iterator[Index]:
    """A loop over a thread's own elements, for the CUDA compiler to unroll."""
    item = Var(launch.name("item"), count)
    with launch.loops([ir.For(item, item.extent, (), "lanes")]):
        yield item.index
