"""Sweeps that also reduce each segment of a row, among the few neighbouring lanes that hold it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.index import ZERO, Index, Var
from ..graph.reducers import Reducer
from ..loops import ir
from ..loops.builder import read
from ..planning.stages import Write
from ..planning.sweeps import Sweep
from ..planning.values import Read, SegmentTotal, Value, ordered
from .geometry import Chunk
from .launch import Kept, Point, PointEmitter, buffer_fetch
from .sweeper import States, Sweeper


class SegmentSweeper(Sweeper):
    """A segment never spans vectors of different warps or tiles. If streamed, each sweep that needs it redoes it."""

    def _reads(self, roots: Sequence[Value], kept: Kept) -> list[Read]:
        """A gather whose index comes from a segment's total cannot be loaded ahead of it."""
        return [each for each in super()._reads(roots, kept) if not _totals(each.args, kept)]

    def _visit(self, sweep: Sweep, states: States, chunk: Chunk, kept: Kept, *more: Any, **named: Any) -> None:
        for total in _totals(sweep.roots, kept):
            self._reduce(total, chunk, kept)
        dense = replace(sweep, writes=[write for write in sweep.writes if write.every == 1])
        super()._visit(dense, states, chunk, kept, *more, **named)
        if sparse := [write for write in sweep.writes if write.every > 1]:
            self._write_segments(sparse, chunk, kept)

    def _reduce(self, total: SegmentTotal, chunk: Chunk, kept: Kept) -> None:
        launch, geometry, t = self.launch, self.geometry, self.geometry.tiling
        reducer, lanes = Reducer(total.node.kind, total.dtype), total.node.extent.constant // t.vector
        cell = Var(launch.name("cell"), t.rows * t.tiles)  # one for each of a thread's vectors
        state = (launch.temporary(f"segment_{reducer.kind}", total.dtype, (cell.extent,)),)
        cells = (ir.For(cell, cell.extent, (), "tagged"),)

        def place(point: Point) -> tuple[Index]:
            row = (point.row_slot - geometry.first - geometry.ty) // t.down
            tile = (point.col_slot - point.lane - chunk.start - geometry.tx * t.vector) // (t.lanes * t.vector)
            return (row * t.tiles + tile,)

        with launch.loops(cells):
            launch.assign(state, (cell.index,), [launch.literal(reducer.identity[0], total.dtype)])
        with geometry.each_point(chunk) as point:
            element = PointEmitter(launch, point, kept).values(total.args)
            launch.assign(state, place(point), reducer.combine(launch, read(state, place(point)), element))
        if lanes > 1:
            team = ir.Team(lanes, 1, geometry.tx % lanes, ZERO, 1)
            launch.add(ir.AllReduce(((reducer, state),), cell.index, cells, team, ir.Scope.WARP))
        kept[total] = buffer_fetch(state[0], place)

    def _write_segments(self, writes: Sequence[Write], chunk: Chunk, kept: Kept) -> None:
        """The first lane of each segment writes."""
        launch, geometry, t = self.launch, self.geometry, self.geometry.tiling
        with geometry.each_row() as row, launch.loop("tile", t.tiles, tagged=True) as tile:
            col = chunk.start + (tile * t.lanes + geometry.tx) * t.vector
            with launch.when(geometry.cols - 1 - col, -(geometry.tx % (writes[0].every // t.vector))):
                PointEmitter(launch, Point(row.row, col, row.row_slot, col), kept).store(writes)


def _totals(roots: Sequence[Value], kept: Kept) -> list[SegmentTotal]:
    """Those that the roots need and that are not yet computed, each after any that it needs."""
    return [v for v in ordered(roots, kept.__contains__) if isinstance(v, SegmentTotal) and v not in kept]
