"""Lowers a stage with scans or a top-k: in one launch, or in several if blocks share a row.

Blocks that share a row take consecutive parts of it, and meet only between launches. So nothing depends on the order in
which blocks run.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

from ..core.dtypes import DType
from ..core.index import ONE, Index, Var, ceil_div, const
from ..loops import ir
from ..planning.stages import ReduceStage
from ..planning.stages.row_wise import RowWiseStage
from ..planning.sweeps import Sweep, arrange
from ..planning.values import Read, RowValue
from ..tiling import Tiling
from .geometry import Geometry
from .launch import LaunchBuilder, Point
from .memory import Memory, Partials
from .opening import count_bands, every_chunk, open_launch
from .partials import PartialStates, combine_partials
from .row_sweeper import CollectingSweep, RowSweeper, collecting, on_stage, run_tail
from .selection import Pair, Selector, position_type
from .sweeper import Share

MERGING_TILES = 8  # candidates that a thread loads at once, when it merges the blocks' lists; not measured


def _open(memory: Memory, stage: RowWiseStage, tiling: Tiling, shares: Index = ONE) -> RowSweeper:
    geometry = open_launch(memory, stage, tiling, count_bands(memory, stage, tiling), shares)
    geometry.in_runs = True
    return RowSweeper(geometry, geometry.launch.kept)


def _selector(geometry: Geometry, stage: RowWiseStage, chunks: Index) -> Selector:
    assert stage.summary is not None and stage.tail is not None
    dtypes = stage.summary.source.dtype, position_type(geometry.launch.frame.sized(stage.col.extent))
    return Selector(geometry, dtypes, stage.tail.col.extent.constant, once=chunks == ONE)


def _finish_selection(sweeper: RowSweeper, selector: Selector, stage: RowWiseStage) -> None:
    launch, team = sweeper.launch, sweeper.geometry.ty
    buffers = selector.shared("top", selector.k)
    selector.finish(lambda place, pair: launch.assign(buffers, (team, place), pair))

    def fetch(buffer: ir.Buffer, dtype: DType, point: Point) -> ir.Expr:
        load = ir.Load(buffer, (team, point.col))
        return load if load.dtype is dtype else ir.Operation("cast", dtype, (load,))

    assert stage.tail is not None
    for write in stage.tail.offered:
        if isinstance(value := write.value, RowValue) and not value.node.is_scan:
            sweeper.kept[value] = partial(fetch, buffers[value.node.kind == "top_indices"], value.dtype)
    run_tail(sweeper.geometry, sweeper.kept, stage)


def lower_ordered_rows(memory: Memory, stage: RowWiseStage, tiling: Tiling) -> LaunchBuilder:
    """One team takes each row from start to end."""
    sweeper, sweeps = _open(memory, stage, tiling), arrange(stage, tiling.online)
    if stage.summary is None:
        sweeper.whole_rows(sweeps, everyone=False)
    else:
        geometry = sweeper.geometry
        selector = _selector(geometry, stage, ONE if tiling.hold != "none" else every_chunk(geometry).count)
        sweeper.whole_rows([collecting(sweep, stage, selector) for sweep in sweeps], everyone=True)
        _finish_selection(sweeper, selector, stage)
    sweeper.write_rows(stage.row_writes)
    return sweeper.launch


def shared_row_sweeps(stage: RowWiseStage, online: bool) -> list[Sweep]:
    """One for each launch."""
    sweeps = list(arrange(stage.with_carries, online))
    return [*sweeps, Sweep()] if sweeps[-1].folds else sweeps


def lower_shared_rows(memory: Memory, stage: RowWiseStage, tiling: Tiling) -> list[LaunchBuilder]:
    """A launch for each sweep. A block's carry is made of the partials of the blocks before it in its row."""
    sweeps, parts = shared_row_sweeps(stage, tiling.online), const(tiling.splits)
    carries = {scan.args[1] for scan, _ in stage.scans}
    launches: list[LaunchBuilder] = []
    totals: list[PartialStates] = []
    prefixes: list[PartialStates] = []
    lists: list[Partials] = []
    for sweep in sweeps:
        sweeper = _open(memory, stage, tiling, parts if sweep.roots else ONE)
        geometry, launch, share = sweeper.geometry, sweeper.launch, sweeper.launch.place["share"]
        each = ceil_div(ceil_div(geometry.cols, tiling.chunk), tiling.splits)
        if totals:
            combine_partials(sweeper, totals, everyone=True)
        if prefixes and sweep.roots:
            combine_partials(sweeper, [_first_of(partials, share) for partials in prefixes], everyone=True)
        selector = None
        if stage.summary and any(fold.reducer is stage.summary.reducer for fold in sweep.folds):
            selector = _selector(geometry, stage, each)
        own = collecting(sweep, stage, selector) if selector else sweep
        states = sweeper.stream(own, Share(share * each, 1, each)) if own.roots else []
        sweeper.all_reduce(own.folds, states, everyone=False)
        for fold, state in zip(own.folds, states, strict=True):
            partials = PartialStates([fold], geometry.rows, parts, tiling.across)
            (prefixes if fold.totals[0] in carries else totals).append(partials)
            sweeper.write_rows(partials.writes(sweeper, [state], stage.row, share))
        if selector:
            lists = [Partials(dtype, (geometry.rows, parts * selector.k)) for dtype in selector.dtypes]
            selector.finish(partial(_store_list, geometry, lists, share * selector.k))
        if sweep is sweeps[-1]:
            if lists:
                with launch.when(-share):
                    _merge_lists(sweeper, stage, lists)
            sweeper.write_rows(stage.row_writes, share)
        launches.append(launch)
    return launches


def _first_of(partials: PartialStates, count: Index) -> PartialStates:
    first = copy(partials)
    first.parts = count
    return first


def _store_list(geometry: Geometry, lists: Sequence[Partials], start: Index, place: Index, pair: Pair) -> None:
    with geometry.each_row() as point:
        for node, value in zip(lists, pair, strict=True):
            offset = point.row * node.shape[1] + start + place
            geometry.launch.add(ir.Store(geometry.launch.memory.workspace(node), (offset,), value))


def _merge_lists(sweeper: RowSweeper, stage: RowWiseStage, lists: Sequence[Partials]) -> None:
    """The blocks' lists, end to end, are a short row from which to select once more."""
    t, length = sweeper.geometry.tiling, lists[0].shape[1]
    view = ReduceStage(stage.row, Var("entry", length))
    reads = tuple(Read(node.dtype, (), node, (view.row.index, view.col.index)) for node in lists)
    for read in reads:
        read.axes = frozenset((view.row, view.col))
    tiling = replace(t, vector=1, tiles=min(-(-length.constant // t.lanes), MERGING_TILES))
    geometry = sweeper.geometry.retiled(tiling, length)
    selector = _selector(geometry, stage, every_chunk(geometry).count)
    with on_stage(sweeper.launch, view):
        RowSweeper(geometry, sweeper.kept).stream(
            CollectingSweep(collector=selector, element=reads), every_chunk(geometry)
        )
    _finish_selection(sweeper, selector, stage)
