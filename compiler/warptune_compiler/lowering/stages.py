"""The launches of one stage under a tiling."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .. import ir
from ..index import ONE, ZERO, Index, Var, ceil_div, const, maximum, minimum
from ..planning.stage import Stage, Write
from ..planning.sweeps import Fold, Sweep, arrange
from ..planning.values import Read, Value
from ..tiling import Tiling
from .geometry import Chunk, Geometry
from .launch import Launch, Scope, buffer_fetch
from .memory import Memory, Partials, choose_anchor
from .sweeper import LONGEST_CHAIN, Share, States, Sweeper
from .transpose import lower_transpose


def lower_stage(memory: Memory, stage: Stage, tiling: Tiling) -> list[Launch]:
    if tiling.strategy == "transpose":
        return [lower_transpose(memory, stage, tiling)]
    if not stage.reductions:
        return [_pointwise(memory, (tiling.layout == "rows" and stage.by_rows) or stage, tiling)]
    if stage.finish:
        return _rows_and_columns(memory, stage, stage.finish, tiling)
    return _split(memory, stage, tiling) if tiling.splits > 1 else [_whole_rows(memory, stage, tiling)]


def finishing(tiling: Tiling, parts: int, across: bool) -> Tiling:
    """The tiling of a launch that only combines `parts` partials for each row."""
    team = 1 << (max(parts, 1) - 1).bit_length()
    if across:
        down = min(max(team // 4, 4), 64)
        tiles = min(-(-parts // down), 8) or 1
        return Tiling(tiling.strategy, across=True, lanes=max(32 // down, 4), vector=4, down=down, tiles=tiles)
    lanes = min(team, 512)
    return Tiling(tiling.strategy, lanes=lanes, down=max(1, 64 // lanes), tiles=min(-(-parts // lanes), 8))


def _start(memory: Memory, stage: Stage, tiling: Tiling, bands: Index, shares: Index = ONE) -> Geometry:
    """Open a launch of `bands` x `shares` blocks or clusters. Neighbouring blocks take neighbouring memory."""
    frame = memory.frame
    limits = [
        frame.limit and -(-frame.limit // size) for size in (tiling.band if tiling.bind == "all" else 1, tiling.chunk)
    ]
    grid = [("band", bands, limits[0]), ("share", shares, None if shares.is_constant else limits[1])]
    launch = Launch(
        memory, stage, tiling, [*(grid[::-1] if tiling.across else grid), ("rank", const(tiling.cluster), None)]
    )
    geometry = Geometry(launch, tiling, frame.sized(stage.row.extent), frame.sized(stage.col.extent))
    geometry.first = launch.place["band"] * tiling.band
    if tiling.peel and tiling.vector > 1 and not tiling.across and not stage.finish:
        geometry.anchor = choose_anchor(stage, memory.large_accesses(stage), tiling.vector)
    launch.keep_uniform(stage.roots)
    return geometry


def _bands(memory: Memory, stage: Stage, tiling: Tiling) -> Index:
    return ceil_div(memory.frame.sized(stage.row.extent), tiling.band)


@contextmanager
def _budgeted(geometry: Geometry) -> Iterator[Sweeper]:
    with geometry.launch.nest(lambda body: ir.Block(body, geometry.tiling.unroll)):
        yield Sweeper(geometry, geometry.launch.kept)


def _every_chunk(geometry: Geometry) -> Share:
    return Share(ZERO, 1, ceil_div(geometry.cols, geometry.tiling.chunk))


def _pointwise(memory: Memory, stage: Stage, tiling: Tiling) -> Launch:
    shares = ceil_div(memory.frame.sized(stage.col.extent), tiling.chunk * tiling.steps)
    geometry = _start(memory, stage, tiling, _bands(memory, stage, tiling), shares)
    with _budgeted(geometry) as sweeper:
        first = geometry.launch.place["share"] * tiling.steps
        sweeper.stream(Sweep(writes=stage.writes), Share(first, 1, const(tiling.steps)))
    return geometry.launch


def _whole_rows(memory: Memory, stage: Stage, tiling: Tiling) -> Launch:
    """One block or cluster takes each row from start to end.

    All kept axes are fused and spread over the grid, however many there are (after AKG). Binding fewer leaves a loop.
    """
    frame, sweeps = memory.frame, arrange(stage, tiling.online)
    rows = frame.sized(stage.row.extent)
    span = {"all": const(tiling.band), "outer": frame.sized(stage.inner_rows), "none": rows}[tiling.bind]
    blocks = {"all": _bands(memory, stage, tiling), "outer": rows // span, "none": minimum(rows, 1)}[tiling.bind]
    geometry = _start(memory, stage, tiling, blocks)
    launch = geometry.launch
    with _budgeted(geometry) as sweeper, launch.loop("turn", ceil_div(span, tiling.band)) as turn:
        geometry.first = launch.place["band"] * span + turn * tiling.band
        geometry.end = None if tiling.bind == "all" else (launch.place["band"] + 1) * span
        if tiling.hold != "none":
            sweeper.held(sweeps, Chunk(ZERO))
        else:
            for sweep in sweeps:
                states = sweeper.stream(sweep, _every_chunk(geometry))
                sweeper.conclude(sweep.folds, states, everyone=sweep is not sweeps[-1])
        sweeper.write_rows(stage.row_writes)
    return launch


class _PartialStates:
    """Workspaces for the states of some folds: `parts` for each row, laid out along the threads that combine them."""

    def __init__(self, folds: Sequence[Fold], rows: Index, parts: Index, across: bool) -> None:
        self.folds, self.across, self.parts = folds, across, parts
        shape = (parts, rows) if across else (rows, parts)
        self.nodes = [[Partials(dtype, shape) for dtype in fold.reducer.dtypes] for fold in folds]

    def _coords(self, row: Index, part: Index) -> ir.Indices:
        return (part, row) if self.across else (row, part)

    def writes(self, sweeper: Sweeper, states: States, row: Var, part: Index, by_column: bool = False) -> list[Write]:
        writes = []
        for nodes, state in zip(self.nodes, states, strict=True):
            for node, buffer in zip(nodes, state, strict=True):
                value = Value(node.dtype, ())
                sweeper.kept[value] = buffer_fetch(buffer, lambda at: (at.col_slot if by_column else at.row_slot,))
                writes.append(Write(node, None, self._coords(row.index, part), value))
        return writes

    def as_folds(self, stage: Stage) -> list[Fold]:
        """Folds that read the states back, with the stage's column standing for the part."""
        folds = []
        for fold, nodes in zip(self.folds, self.nodes, strict=True):
            reads = [Read(node.dtype, (), node, self._coords(stage.row.index, stage.col.index)) for node in nodes]
            for read in reads:
                read.axes = frozenset((stage.row, stage.col))
            folds.append(replace(fold, element=tuple(reads), of_states=True))
        return folds


def _combine(sweeper: Sweeper, partials: Sequence[_PartialStates], everyone: bool) -> None:
    """Reduce the stored states in a fixed order. Every block that does so gets the same bits."""
    launch, parts = sweeper.launch, partials[0].parts
    stage, tiling = launch.stage, sweeper.geometry.tiling
    team = tiling.down if tiling.across else tiling.lanes
    tiling = replace(tiling, vector=tiling.vector if tiling.across else 1, tiles=min(-(-parts.hi // team), 8) or 1)
    launch.stage = view = Stage(stage.row, Var("part", parts + 1))
    geometry = sweeper.geometry.retiled(tiling, parts)
    combiner, folds = Sweeper(geometry, sweeper.kept), [fold for states in partials for fold in states.as_folds(view)]
    states = combiner.stream(Sweep(folds), _every_chunk(geometry))
    launch.stage = stage
    sweeper.conclude(folds, states, everyone)


def _split(memory: Memory, stage: Stage, tiling: Tiling) -> list[Launch]:
    """A launch for each sweep. Blocks share a row and leave partials, which each block of the next launch combines."""
    sweeps, parts = list(arrange(stage, tiling.online)), const(tiling.splits)
    if sweeps[-1].folds:
        sweeps.append(Sweep())
    launches: list[Launch] = []
    partials: list[_PartialStates] = []
    for sweep in sweeps:
        # With more sweeps, another tiling would give an earlier total other bits than its users saw.
        own = finishing(tiling, tiling.splits, tiling.across) if len(sweeps) == 2 and not sweep.roots else tiling
        geometry = _start(memory, stage, own, _bands(memory, stage, own), parts if sweep.roots else ONE)
        share = geometry.launch.place["share"]
        with _budgeted(geometry) as sweeper:
            if partials:
                _combine(sweeper, partials, everyone=bool(sweep.roots))
            if sweep.roots:
                chunks = ceil_div(geometry.cols, own.chunk)
                states = sweeper.stream(sweep, Share(share, own.splits, ceil_div(chunks - share, own.splits)))
            if sweep.folds:
                sweeper.all_reduce(sweep.folds, states, everyone=False)
                partials.append(_PartialStates(sweep.folds, geometry.rows, parts, tiling.across))
                sweeper.write_rows(partials[-1].writes(sweeper, states, stage.row, share))
            else:
                sweeper.write_rows(stage.row_writes, share)
        launches.append(geometry.launch)
    return launches


def _rows_and_columns(memory: Memory, stage: Stage, finish: Stage, tiling: Tiling) -> list[Launch]:
    """Long-lived blocks hold row after row and keep a partial for each column; a small launch combines those."""
    sweeps, bands = arrange(stage, tiling.online), _bands(memory, stage, tiling)
    blocks = maximum(minimum(bands, tiling.blocks), ceil_div(bands, LONGEST_CHAIN // tiling.rows))
    geometry = _start(memory, stage, tiling, blocks)
    launch, folds, block = geometry.launch, sweeps[-1].columns, geometry.launch.place["band"]
    partials = _PartialStates(folds, geometry.cols, blocks * tiling.down, across=True)
    with _budgeted(geometry) as sweeper:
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
            writes = partials.writes(sweeper, states, stage.col, part, by_column=True)
            Scope(launch, point, sweeper.kept).store(writes)
    last = finishing(tiling, min(partials.parts.hi, tiling.blocks * tiling.down), across=True)
    closing = _start(memory, finish, last, _bands(memory, finish, last))
    with _budgeted(closing) as sweeper:
        _combine(sweeper, [partials], everyone=False)
        sweeper.write_rows(finish.row_writes)
    return [launch, closing.launch]
