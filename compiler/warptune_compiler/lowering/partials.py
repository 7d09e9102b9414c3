"""Lowers a reducing stage to launches that pass partial results through workspaces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..core.index import ONE, ZERO, Index, Var, ceil_div, const, maximum, minimum
from ..loops import ir
from ..planning.stages import ReduceStage, Write
from ..planning.sweeps import Fold, Sweep, arrange
from ..planning.values import PartialState, Read
from ..tiling import Tiling
from .geometry import Chunk, Geometry
from .launch import LaunchBuilder, PointEmitter, buffer_fetch
from .memory import Memory, Partials
from .opening import count_bands, every_chunk, open_launch, sweeping
from .sweeper import LONGEST_CHAIN, Share, States, Sweeper


def finishing(tiling: Tiling, parts: int, across: bool) -> Tiling:
    """The tiling of a launch that only combines `parts` partials for each row."""
    team = 1 << (max(parts, 1) - 1).bit_length()
    if across:
        down = min(max(team // 4, 4), 64)
        tiles = min(-(-parts // down), 8) or 1
        return Tiling(tiling.strategy, across=True, lanes=max(32 // down, 4), vector=4, down=down, tiles=tiles)
    lanes = min(team, 512)
    return Tiling(tiling.strategy, lanes=lanes, down=max(1, 64 // lanes), tiles=min(-(-parts // lanes), 8))


class PartialStates:
    """Workspaces for the states of some folds: `parts` for each row, laid out along the threads that combine them."""

    def __init__(self, folds: Sequence[Fold], rows: Index, parts: Index, across: bool) -> None:
        self.folds, self.across, self.parts = folds, across, parts
        shape = (parts, rows) if across else (rows, parts)
        self.nodes = [[Partials(dtype, shape) for dtype in fold.reducer.dtypes] for fold in folds]

    def _coords(self, row: Index, part: Index) -> ir.Indices:
        return (part, row) if self.across else (row, part)

    def writes(
        self, sweeper: Sweeper, states: States, row: Var, part: Index, by_column: bool = False, first: Index = ZERO
    ) -> list[Write]:
        writes = []
        for nodes, state in zip(self.nodes, states, strict=True):
            for node, buffer in zip(nodes, state, strict=True):
                value = PartialState(node.dtype, ())
                sweeper.kept[value] = buffer_fetch(buffer, lambda at: (at.col_slot if by_column else at.row_slot,))
                writes.append(Write(node, None, self._coords(first + row.index, part), value))
        return writes

    def as_folds(self, stage: ReduceStage) -> list[Fold]:
        """Folds that read the states back, with the stage's column standing for the part."""
        folds = []
        for fold, nodes in zip(self.folds, self.nodes, strict=True):
            reads = [Read(node.dtype, (), node, self._coords(stage.row.index, stage.col.index)) for node in nodes]
            for read in reads:
                read.axes = frozenset((stage.row, stage.col))
            folds.append(replace(fold, element=tuple(reads), of_states=True))
        return folds


def combine_partials(sweeper: Sweeper, partials: Sequence[PartialStates], everyone: bool) -> None:
    """Reduce the stored states in a fixed order. Every block that does so gets the same bits."""
    launch, parts = sweeper.launch, partials[0].parts
    stage, tiling = launch.stage, sweeper.geometry.tiling
    team = tiling.down if tiling.across else tiling.lanes
    tiling = replace(tiling, vector=tiling.vector if tiling.across else 1, tiles=min(-(-parts.hi // team), 8) or 1)
    launch.stage = view = ReduceStage(stage.row, Var("part", parts + 1))
    geometry = sweeper.geometry.retiled(tiling, parts)
    combiner, folds = (
        type(sweeper)(geometry, sweeper.kept),
        [fold for states in partials for fold in states.as_folds(view)],
    )
    states = combiner.stream(Sweep(folds), every_chunk(geometry))
    launch.stage = stage
    sweeper.conclude(folds, states, everyone)


def lower_split(memory: Memory, stage: ReduceStage, tiling: Tiling) -> list[LaunchBuilder]:
    """A launch for each sweep. Blocks share a row and leave partials, which each block of the next launch combines."""
    sweeps, parts = list(arrange(stage, tiling.online)), const(tiling.splits)
    if sweeps[-1].folds:
        sweeps.append(Sweep())
    launches: list[LaunchBuilder] = []
    partials: list[PartialStates] = []
    for sweep in sweeps:
        # With more sweeps, another tiling would give an earlier total other bits than its users saw.
        own = finishing(tiling, tiling.splits, tiling.across) if len(sweeps) == 2 and not sweep.roots else tiling
        geometry = open_launch(memory, stage, own, count_bands(memory, stage, own), parts if sweep.roots else ONE)
        share = geometry.launch.place["share"]
        with sweeping(geometry) as sweeper:
            if partials:
                combine_partials(sweeper, partials, everyone=bool(sweep.roots))
            if sweep.roots:
                chunks = ceil_div(geometry.cols, own.chunk)
                states = sweeper.stream(sweep, Share(share, own.splits, ceil_div(chunks - share, own.splits)))
            if sweep.folds:
                sweeper.all_reduce(sweep.folds, states, everyone=False)
                partials.append(PartialStates(sweep.folds, geometry.rows, parts, tiling.across))
                sweeper.write_rows(partials[-1].writes(sweeper, states, stage.row, share))
            else:
                sweeper.write_rows(stage.row_writes, share)
        launches.append(geometry.launch)
    return launches


def lower_rows_and_columns(
    memory: Memory, stage: ReduceStage, finish: ReduceStage, tiling: Tiling
) -> list[LaunchBuilder]:
    """Long-lived blocks hold row after row and keep a partial for each column; a small launch combines those."""
    frame, sweeps = memory.frame, arrange(stage, tiling.online)
    groups, members = frame.sized(stage.groups), frame.sized(finish.col.extent)
    bands, wanted = ceil_div(members, tiling.band), maximum(const(tiling.blocks) // groups, 1)
    blocks = maximum(minimum(bands, wanted), ceil_div(bands, LONGEST_CHAIN // tiling.rows))  # for each group
    if groups == ONE:
        geometry, group = open_launch(memory, stage, tiling, blocks), ZERO
    else:
        geometry, group = _open_groups(memory, stage, tiling, members, blocks)
    launch, folds, block = geometry.launch, sweeps[-1].columns, geometry.launch.place["band"]
    partials = PartialStates(folds, groups * geometry.cols, blocks * tiling.down, across=True)
    with sweeping(geometry) as sweeper:
        states: States = [(launch.temporary("column_acc", fold.reducer.dtype, (geometry.cols,)),) for fold in folds]
        with geometry.each_point(Chunk(ZERO, inside=True), by_row=False) as point:
            for fold, state in zip(folds, states, strict=True):
                launch.assign(state, (point.col_slot,), [launch.literal(fold.reducer.identity[0], fold.reducer.dtype)])
        with launch.loop("turn", ceil_div(bands - block, blocks), limit=LONGEST_CHAIN) as turn:
            geometry.first = (turn * blocks + block) * tiling.band
            rows = Sweeper(geometry, dict(launch.kept))
            rows.column_states = states
            rows.held(sweeps, Chunk(ZERO))
            rows.write_rows(stage.row_writes)
        part = block * tiling.down + geometry.ty
        with geometry.each_point(Chunk(ZERO), by_row=False) as point:
            writes = partials.writes(sweeper, states, stage.col, part, by_column=True, first=group * geometry.cols)
            PointEmitter(launch, point, sweeper.kept).store(writes)
    last = finishing(tiling, min(partials.parts.hi, tiling.blocks * tiling.down), across=True)
    closing = open_launch(memory, finish, last, count_bands(memory, finish, last))
    with sweeping(closing) as sweeper:
        combine_partials(sweeper, [partials], everyone=False)
        sweeper.write_rows(finish.row_writes)
    return [launch, closing.launch]


def _open_groups(
    memory: Memory, stage: ReduceStage, tiling: Tiling, members: Index, blocks: Index
) -> tuple[Geometry, Index]:
    """A launch with that many blocks for each group of rows, and the block's group."""
    frame = memory.frame
    grid = [("group", frame.sized(stage.groups), frame.limit), ("band", blocks, frame.limit)]
    grid.append(("rank", const(tiling.cluster), None))
    launch = LaunchBuilder(memory, stage, tiling, grid)
    geometry = Geometry(launch, tiling, members, frame.sized(stage.col.extent))
    geometry.origin = launch.place["group"] * members
    launch.keep_uniform(stage.roots)
    return geometry, launch.place["group"]
