"""Lowers a bincount to integer atomics, whose result does not depend on their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ..core.coordinates import unflatten
from ..core.dtypes import BOOL, I64
from ..core.index import ONE, Index, Var, ceil_div, const
from ..loops import ir
from ..planning.stages import PointwiseStage, Write
from ..planning.stages.row_wise import RowWiseStage
from ..planning.sweeps import arrange
from ..planning.values import Immediate, Value
from ..tiling import Tiling
from .geometry import Chunk, Geometry
from .launch import Kept, LaunchBuilder, PointEmitter
from .memory import Memory
from .opening import count_bands, open_launch
from .pointwise import lower_pointwise
from .row_sweeper import CollectingSweep, RowSweeper, each_item, run_tail, tail_tiling
from .scan import tile_of
from .selection import position_type
from .sweeper import Share

CLEARING_THREADS = 256  # not measured


class _Tally:
    """Calls `add` for each id that is in range."""

    def __init__(self, bins: Index, add: Callable[[Index], ir.Stmt]) -> None:
        self.bins, self.add = bins, add

    def take(self, geometry: Geometry, chunk: Chunk, kept: Kept, element: Sequence[Value]) -> None:
        launch, t = geometry.launch, geometry.tiling
        dtype = I64 if element[0].dtype is I64 else position_type(self.bins)
        ids, nowhere = launch.temporary("ids", dtype, (const(t.tiles * t.vector),)), ir.IndexValue(self.bins, dtype)
        with each_item(launch, t.tiles * t.vector) as item:
            launch.add(ir.Store(ids, (item,), nowhere))
        with geometry.each_point(chunk) as point:
            (given,) = PointEmitter(launch, point, kept).values(element)
            value = launch.let(given) if given.dtype is dtype else launch.call("cast", dtype, given)
            tests = launch.call("ge", BOOL, value, launch.literal(0, dtype)), launch.call("lt", BOOL, value, nowhere)
            counted = launch.call("where", dtype, launch.call("and", BOOL, *tests), value, nowhere)
            launch.add(ir.Store(ids, (tile_of(geometry, chunk, point) * t.vector + point.lane,), counted))
        with each_item(launch, t.tiles * t.vector) as item:
            bin_ = Var(launch.name("bin"), self.bins + 1)
            launch.add(ir.Let(bin_, ir.Load(ids, (item,))))
            with launch.when(self.bins - 1 - bin_.index):
                launch.add(self.add(bin_.index))


def lower_histogram(memory: Memory, stage: RowWiseStage, tiling: Tiling) -> list[LaunchBuilder]:
    """A team that has a whole row counts it in shared memory, and goes on to the tail.

    Otherwise a launch clears the workspace, the next adds to it, and a third runs the tail, if there is one.
    """
    tail = stage.tail
    assert tail is not None and stage.summary is not None
    counts, bins = tail.offered[0], memory.frame.sized(tail.col.extent)
    geometry = open_launch(memory, stage, tiling, count_bands(memory, stage, tiling), const(tiling.splits))
    launch, share, row = geometry.launch, geometry.launch.place["share"], geometry.row_slot

    def add_to_workspace(bin_: Index, amount: ir.Expr) -> ir.Stmt:
        access = memory.access(counts)
        return ir.Store(access.buffer, (access.offset.substitute({tail.row: row, tail.col: bin_}),), amount, adds=True)

    def count(add: Callable[[Index], ir.Stmt]) -> None:
        assert stage.summary is not None
        sweep = CollectingSweep(collector=_Tally(bins, add), element=stage.summary.element)
        trips = ceil_div(ceil_div(geometry.cols, tiling.chunk), tiling.splits)
        RowSweeper(geometry, launch.kept).stream(sweep, Share(share, tiling.splits, trips))

    if not stage.runs_tail:
        count(lambda bin_: add_to_workspace(bin_, launch.literal(1, I64)))
        return [_clear(memory, counts, tiling), launch]
    shared = ir.Buffer(launch.name("histogram"), position_type(geometry.cols), ir.Scope.BLOCK)
    launch.add(ir.Alloc(shared, (const(tiling.down), bins)))
    with _each_bin(geometry, bins) as bin_:
        launch.add(ir.Store(shared, (geometry.ty, bin_), launch.literal(0, shared.dtype)))
    count(lambda bin_: ir.Store(shared, (geometry.ty, bin_), launch.literal(1, shared.dtype), adds=True))

    def counted(bin_: Index) -> ir.Expr:
        load = ir.Load(shared, (geometry.ty, bin_))
        return load if load.dtype is I64 else ir.Operation("cast", I64, (load,))

    if tiling.splits == 1:
        run_tail(geometry, launch.kept | {counts.value: lambda point: counted(point.col)}, stage)
        return [launch]
    with _each_bin(geometry, bins) as bin_:
        amount, used = launch.let(counted(bin_)), Var(launch.name("used"), 2)
        launch.add(ir.Let(used, launch.call("gt", BOOL, amount, launch.literal(0, I64))))
        with launch.when(used.index - 1):  # never in a row that does not exist
            launch.add(add_to_workspace(bin_, amount))
    launches = [_clear(memory, counts, tiling), launch]
    return [*launches, _tail_alone(memory, tail, tiling)] if has_more_than_counts(tail) else launches


def has_more_than_counts(tail: RowWiseStage) -> bool:
    return any(write is not tail.offered[0] for write in tail.all_writes)


@contextmanager
def _each_bin(geometry: Geometry, bins: Index) -> Iterator[Index]:
    launch, lanes = geometry.launch, geometry.tiling.lanes
    with launch.loop("part", ceil_div(bins, lanes)) as part, launch.when(bins - 1 - part * lanes - geometry.tx):
        yield part * lanes + geometry.tx


def _clear(memory: Memory, counts: Write, tiling: Tiling) -> LaunchBuilder:
    stage = PointwiseStage(Var("row", ONE), Var("col", counts.node.numel))
    stage.writes.append(Write(counts.node, None, unflatten(stage.col.index, counts.node.shape), Immediate(I64, (), 0)))
    return lower_pointwise(memory, stage, Tiling(tiling.strategy, lanes=CLEARING_THREADS, vector=2))


def _tail_alone(memory: Memory, tail: RowWiseStage, tiling: Tiling) -> LaunchBuilder:
    """The counts are already in their workspace, so it reads them there and does not store them again."""
    counts, access = tail.offered[0], memory.access(tail.offered[0])
    rest = replace(tail, writes=[write for write in tail.writes if write is not counts])
    tiling = tail_tiling(tiling, tail.col.extent.constant)
    geometry = open_launch(memory, rest, tiling, count_bands(memory, rest, tiling))
    kept = geometry.launch.kept
    kept[counts.value] = lambda at: ir.Load(
        access.buffer, (access.offset.substitute({tail.row: at.row, tail.col: at.col}),)
    )
    sweeper = RowSweeper(geometry, kept)
    sweeper.whole_rows(arrange(rest, False), everyone=False)
    sweeper.write_rows(rest.row_writes)
    return geometry.launch
