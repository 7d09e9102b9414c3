"""A pointwise stage whose operands disagree on the fast axis: tiles turn in shared memory."""

from __future__ import annotations

from dataclasses import replace

from ..core.index import Index, ceil_div, const
from ..loops import ir
from ..planning.stages import ReduceStage, Stage, Transposition
from ..planning.values import Read, Value, frontier, ordered
from ..tiling import Tiling
from .block_totals import BlockTotals
from .geometry import Chunk, Geometry
from .launch import Kept, LaunchBuilder, Point, PointEmitter, buffer_fetch
from .memory import Memory


def turned_values(view: Transposition) -> list[Value]:
    """What crosses shared memory: as much of the computation as needs no operand that runs the other way."""
    turned: set[Value] = set()
    straight: set[Value] = set()
    for value in ordered(view.stage.roots):
        if value in view.turned or not turned.isdisjoint(value.args):
            turned.add(value)
        large = isinstance(value, Read) and view.stage.is_large(value) and value not in view.turned
        if large or not straight.isdisjoint(value.args):
            straight.add(value)
    values = frontier(_straight_roots(view), lambda value: value in turned and value not in straight)
    # A widening cast is cheaper after the turn than before it.
    return list(dict.fromkeys(_narrowest(value) for value in values))


def _straight_roots(view: Transposition) -> list[Value]:
    return [write.value for write in view.stage.writes if write not in view.turned_writes]


def _narrowest(value: Value) -> Value:
    source = value.args[0] if len(value.args) == 1 and not isinstance(value, Read) else value
    return source if isinstance(source, Read) and source.dtype.itemsize < value.dtype.itemsize else value


def lower_transpose(memory: Memory, flat: Stage, tiling: Tiling) -> list[LaunchBuilder]:
    """`tiling` is that of the writing half. The reading half covers the same tile with its lanes the other way.

    That half also stores the results that run its way, and folds the elements of reductions over everything.
    """
    view, frame = flat.transposition, memory.frame
    assert view is not None
    stage, run = view.stage, frame.sized(view.run)
    cols, height, width, vector = frame.sized(stage.col.extent), tiling.band, tiling.chunk, tiling.vector
    grid = [
        ("outer", frame.sized(stage.row.extent // view.run), frame.limit),
        ("band", ceil_div(run, height), frame.limit and frame.limit // height),
        ("share", ceil_div(cols, width), frame.limit and frame.limit // width),
    ]
    launch = LaunchBuilder(memory, stage, tiling, grid)
    launch.writes_where_it_reads = False
    launch.keep_uniform(view.roots)
    lanes = height // vector
    down = tiling.threads // lanes
    reading = Geometry(
        launch, replace(tiling, across=True, lanes=lanes, down=down, rows=1, tiles=width // down), run, cols
    )
    writing = Geometry(launch, tiling, run, cols)
    for geometry in (reading, writing):
        geometry.first, geometry.origin = launch.place["band"] * height, launch.place["outer"] * run
    chunk = Chunk(launch.place["share"] * width)

    def cell(point: Point) -> tuple[Index, ...]:
        # The lanes of a warp read a vector's height apart; the padding puts them in different banks.
        return (point.col_slot // vector, point.col_slot % vector, point.row_slot)

    def reads(roots: list[Value], kept: Kept) -> list[Read]:
        return [
            v for v in ordered(roots, kept.__contains__) if isinstance(v, Read) and v not in kept and stage.is_large(v)
        ]

    values, before, after = turned_values(view), dict(launch.kept), dict(launch.kept)
    tiles = [ir.Buffer(launch.name("tile_buffer"), value.dtype, ir.Scope.BLOCK) for value in values]
    for value, tile in zip(values, tiles, strict=True):
        launch.add(ir.Alloc(tile, (ceil_div(cols, vector), const(vector), run), pad=padding(value, vector)))
        after[value] = buffer_fetch(tile, cell)
    early = [write for write in stage.writes if write in view.turned_writes]
    reading.stage_reads(reads([*values, *(write.value for write in early), *view.reduced], before), chunk, before)
    straight = reads(_straight_roots(view), after)
    writing.stage_reads([read for read in straight if not read.args], chunk, after)
    totals = BlockTotals(launch, flat, view.reduced) if isinstance(flat, ReduceStage) else None
    with reading.each_point(chunk) as point:
        scope = PointEmitter(launch, point, before)
        for tile, expr in zip(tiles, scope.values([scope.unrounded(value) for value in values]), strict=True):
            launch.add(ir.Store(tile, cell(point), expr))
        scope.store(early)
        if totals:
            totals.absorb(scope)
    with writing.each_point(chunk) as point:
        PointEmitter(launch, point, after).store([write for write in stage.writes if write not in early])
    return [launch, totals.finish(writing)] if totals else [launch]


def padding(value: Value, vector: int) -> int:
    return min(vector, ir.WIDEST_ACCESS // value.dtype.itemsize)
