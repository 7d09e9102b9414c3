"""Which points of a stage each thread visits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass

from ..core.index import ONE, ZERO, Index, Var, const, minimum
from ..core.targets import MIB
from ..loops import ir
from ..planning.values import Read, Value, ordered
from ..tiling import Tiling
from .launch import Kept, LaunchBuilder, Point, PointEmitter, buffer_fetch
from .relay import Relay

Placer = Callable[[Point], ir.Indices]


@dataclass(frozen=True)
class Chunk:
    start: Index  # its first column
    inside: bool = False  # all its columns exist, even after a shift


class Geometry:
    """A tiling at work on `rows` x `cols` points, from row `first`. Row numbers in memory start at `origin`."""

    def __init__(self, launch: LaunchBuilder, tiling: Tiling, rows: Index, cols: Index) -> None:
        self.launch, self.tiling, self.rows, self.cols = launch, tiling, rows, cols
        self.tx = launch.define("tx", launch.thread.index % tiling.lanes, tiling.lanes)
        self.ty = launch.define("ty", launch.thread.index // tiling.lanes, tiling.down)
        self.rank = launch.place.get("rank", ZERO)
        self.first = self.origin = ZERO
        self.end: Index | None = None  # of this block's rows, if that may come before `rows`
        self.anchor: Index | None = None  # in terms of the stage's row
        self.in_runs = False  # across, a thread's tiles are consecutive columns, as a scan needs
        self.around_tile: Callable[[Index], AbstractContextManager[None]] | None = None  # tile loops then unroll
        self.relay = Relay(launch) if tiling.relayed else None
        self._i, self._lane = Var("i", tiling.rows), Var("lane", tiling.vector)

    def retiled(self, tiling: Tiling, cols: Index) -> Geometry:
        """The same threads on the same rows, over other columns."""
        other = copy(self)
        other.tiling, other.cols, other.anchor, other._lane = tiling, cols, None, Var("lane", tiling.vector)
        other.relay = None
        return other

    @property
    def lane(self) -> Index:
        """The place in a thread's vector."""
        return self._lane.index

    @property
    def team(self) -> ir.Team:
        t = self.tiling
        if t.across:
            return ir.Team(t.down, t.lanes, self.ty, self.tx, t.lanes, t.cluster, self.rank)
        return ir.Team(t.lanes, 1, self.tx, self.ty, t.down, t.cluster, self.rank)

    @property
    def row_loops(self) -> tuple[ir.For, ...]:
        """Empty loops over a thread's rows."""
        lanes = (ir.For(self._lane, self._lane.extent, (), "lanes"),) if self.tiling.across else ()
        return (ir.For(self._i, self._i.extent, (), "tagged"), *lanes)

    @property
    def row_slot(self) -> Index:
        t = self.tiling
        if t.across:
            return self.first + (self._i.index * t.lanes + self.tx) * t.vector + self._lane.index
        return self.first + self._i.index * t.down + self.ty

    def _col_slot(self, chunk: Chunk, tile: Index) -> Index:
        t, step = self.tiling, tile * self.tiling.cluster + self.rank
        if t.across:
            return chunk.start + (self.ty * t.tiles + tile if self.in_runs else step * t.down + self.ty)
        return chunk.start + (step * t.lanes + self.tx) * t.vector + self._lane.index

    @contextmanager
    def _vector(self, stem: str, slot: Index, length: Index, inside: bool, anchor: Index | None) -> Iterator[Index]:
        column, start = Var(stem, length, limit=self.launch.frame.limit), slot - self._lane.index
        with self.launch.nest(lambda body: ir.Lanes(self._lane, column, start, length, body, inside, anchor)):
            yield column.index

    @contextmanager
    def _existing_row(self) -> Iterator[Index]:
        slot = self.row_slot
        if self.tiling.across:
            with self._vector("row", slot, self.rows, False, None) as row:
                yield self.origin + row
        else:
            with self.launch.when(self.rows - 1 - slot, *([self.end - 1 - slot] if self.end else [])):
                yield self.origin + slot

    @contextmanager
    def each_row(self) -> Iterator[Point]:
        with self.launch.loops(self.row_loops[:1]), self._existing_row() as row:
            yield Point(row, ZERO, self.row_slot, ZERO, self._lane.index)

    @contextmanager
    def each_point(self, chunk: Chunk, by_row: bool = True) -> Iterator[Point]:
        """The points of a chunk that exist. Without `by_row`, its columns alone."""
        launch, t, lane = self.launch, self.tiling, self._lane.index
        with launch.loops(self.row_loops[:1] if by_row else ()):
            if t.across:
                with self._each_tile(unrolled=True) as tile:
                    col = self._col_slot(chunk, tile)
                    with launch.when(ZERO if chunk.inside else self.cols - 1 - col), self._row_if(by_row) as row:
                        yield Point(row, col, self.row_slot, col, lane)
                return
            with self._row_if(by_row) as row, self._each_tile(unrolled=t.hold != "shared") as tile:
                slot = self._col_slot(chunk, tile)
                anchor = self.anchor and self.anchor.substitute({launch.stage.row: row})
                with self._vector("col", slot, self.cols, chunk.inside, anchor) as col:
                    yield Point(row, col, self.row_slot, slot, lane)

    @contextmanager
    def _each_tile(self, unrolled: bool) -> Iterator[Index]:
        around = self.around_tile
        loop = self.launch.loop("tile", self.tiling.tiles, tagged=unrolled or bool(around))
        with loop as tile, around(tile) if around else nullcontext():
            yield tile

    @contextmanager
    def _row_if(self, wanted: bool) -> Iterator[Index]:
        if wanted:
            with self._existing_row() as row:
                yield row
        else:
            yield ZERO

    def stage_reads(self, reads: Sequence[Read], chunk: Chunk, kept: Kept, scope: ir.Scope = ir.Scope.THREAD) -> None:
        """Load a chunk's operands into temporaries, all before any is used, so that the loads overlap.

        Gathers follow the loads of their indices, and an operand that all rows share is loaded once.
        """
        if self.relay:
            reads = self.relay.load(reads, (self.first, chunk.start), kept)
        waves: dict[Value, int] = {}
        for value in ordered(reads, kept.__contains__):
            below = 0 if value in kept else max((waves[arg] for arg in value.args), default=0)
            waves[value] = below + (isinstance(value, Read) and value not in kept)
        groups: dict[tuple[int, bool], list[Read]] = {}
        for read in reads:
            by_row = self.launch.stage.row in read.axes or self.launch.stage.is_large(read) or read.uses_total
            groups.setdefault((waves[read], not (by_row or self.anchor)), []).append(read)
        for (_, broadcast), group in sorted(groups.items()):
            caches = [self._cache(read, not broadcast, scope) for read in group]
            with self.each_point(chunk, by_row=not broadcast) as point:
                at = PointEmitter(self.launch, point, kept)
                for read, (buffer, place) in zip(group, caches, strict=True):
                    self.launch.add(ir.Store(buffer, place(point), at.load(read)))
            kept.update((read, buffer_fetch(*cache)) for read, cache in zip(group, caches, strict=True))
            self.launch.staged.update(group)

    def fetch_ahead(self, reads: Sequence[Read]) -> None:
        """Start later rows towards L2, so that DRAM stays busy while the blocks of an SM reduce and store."""
        launch, t, stage = self.launch, self.tiling, self.launch.stage
        accesses = [launch.memory.access(read) for read in reads if not read.guards]
        accesses = [a for a in accesses if a.offset.stride(stage.col) == ONE and stage.row in a.offset.leaves]
        if not t.ahead or not accesses:
            return
        turn = t.band * max(t.blocks, 1)  # long-lived blocks move in step, so less than a turn would come too late
        turn_bytes = turn * t.chunk * sum(access.buffer.dtype.itemsize for access in accesses)
        row, part = self.row_slot + turn * -(-t.ahead * MIB // turn_bytes), t.chunk // t.cluster
        start = self.rank * part
        with launch.loops(self.row_loops), launch.when(-self.tx, self.rows - 1 - row, self.cols - 1 - start):
            for access in accesses:
                offset = access.offset.substitute({stage.row: self.origin + row, stage.col: start})
                launch.add(ir.Prefetch(access.buffer, offset, minimum(self.cols - start, part)))

    def _cache(self, read: Read, by_row: bool, scope: ir.Scope) -> tuple[ir.Buffer, Placer]:
        launch, t = self.launch, self.tiling
        access = launch.memory.access(read)
        along = launch.stage.row if t.across else launch.stage.col
        stride, width = access.pattern(along, t.vector, self.anchor)
        same_in_all_lanes = stride == 0 and not read.args and not read.guards and self.anchor is None
        stem = f"{access.buffer.name}_held"
        # Registers are packed where a wide load fills them, or where they must last through a reduction.
        packed = (stride == 1 and width > 1) or (t.hold != "none" and t.vector > 1 and not same_in_all_lanes)
        buffer = ir.Buffer(launch.name(stem), read.dtype, scope, packed and scope is ir.Scope.THREAD, private=True)
        shape = (self.rows if by_row else const(1), self.cols)
        launch.add(ir.Alloc(buffer, shape[::-1] if t.across else shape))

        def place(point: Point) -> ir.Indices:
            row, col, lane = point.row_slot if by_row else ZERO, point.col_slot, point.lane * same_in_all_lanes
            # The vector's axis goes last, so that its lanes are neighbours.
            return (col, row - lane * by_row) if t.across else (row, col - lane)

        return buffer, place
