"""Scans one chunk: along each thread's runs, then across the team, then on from the chunks before it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..core.dtypes import BOOL, I32
from ..core.index import ZERO, Index, const, step
from ..loops import ir
from ..planning.stages.row_wise import scan_reducer
from ..planning.values import RowValue, Value
from ..tiling import Tiling
from .geometry import Chunk, Geometry
from .launch import Kept, Point, PointEmitter, buffer_fetch, constant_fetch
from .sweeper import LONGEST_CHAIN


def runs_of(t: Tiling) -> int:
    """How many runs of consecutive columns a thread has in a row of a chunk."""
    return 1 if t.across else t.tiles


def team_shape(t: Tiling) -> tuple[int, int]:
    """A team's threads in one warp, and its warps."""
    size, stride = (t.down, t.lanes) if t.across else (t.lanes, 1)
    in_warp = max(1, min(size, ir.WARP // stride))
    return in_warp, size // in_warp


def tile_of(geometry: Geometry, chunk: Chunk, point: Point) -> Index:
    """For lanes that run along the columns."""
    t = geometry.tiling
    return (point.col_slot - chunk.start - geometry.tx * t.vector - point.lane) // (t.lanes * t.vector)


def _by_point(point: Point) -> ir.Indices:
    return point.row_slot, point.col_slot


class Scanner:
    """One scan, through the chunks that a team takes in order. The order of its additions depends on the tiling alone.

    The carry has two parts, so that no term passes through more than about `LONGEST_CHAIN` roundings in either:
    chunks add to `recent`, and if the share is `long`, that is moved to `settled` once a lap.
    """

    def __init__(self, geometry: Geometry, scan: RowValue, kept: Kept, long: bool) -> None:
        self.geometry, self.launch, self.scan, self.dtype = geometry, geometry.launch, scan, scan.dtype
        reducer = scan_reducer(scan)
        self.op = "add" if reducer.kind == "sum" else "mul"
        rounding_sum = self.op == "add" and self.dtype.is_float
        self.laps = long and rounding_sum
        self.identity = self.launch.literal(-0.0 if rounding_sum else reducer.identity[0], self.dtype)
        carry = kept.setdefault(scan.args[1], constant_fetch(self.identity))
        self.settled, self.recent = (self._temporary(stem, geometry.rows) for stem in ("settled", "recent"))
        slot = geometry.row_slot
        with self.launch.loops(geometry.row_loops):
            self.launch.add(ir.Store(self.settled, (slot,), carry(Point(ZERO, ZERO, slot, ZERO))))
            self.launch.add(ir.Store(self.recent, (slot,), self.identity))

    def _temporary(self, stem: str, *shape: Index) -> ir.Buffer:
        return self.launch.temporary(f"scan_{stem}", self.dtype, shape)

    def _combine(self, earlier: ir.Expr, later: ir.Expr) -> ir.Expr:
        return later if earlier is self.identity else self.launch.call(self.op, self.dtype, earlier, later)

    def _where(self, condition: Index, a: ir.Expr, b: ir.Expr) -> ir.Expr:
        return self.launch.call("where", self.dtype, ir.IndexValue(condition, BOOL), a, b)

    @contextmanager
    def _each_run(self) -> Iterator[ir.Indices]:
        geometry = self.geometry
        with self.launch.loops(geometry.row_loops), self.launch.loop("run", runs_of(geometry.tiling), True) as run:
            yield geometry.row_slot, run

    def run(self, chunk: Chunk, kept: Kept, save: Sequence[Value]) -> None:
        """Make the scan's value at each point of the chunk available in `kept`, and those in `save` too."""
        launch, geometry = self.launch, self.geometry
        runs = const(runs_of(geometry.tiling))
        totals, before = (self._temporary(stem, geometry.rows, runs) for stem in ("total", "before"))
        within = self._temporary("within", geometry.rows, geometry.cols)
        saved = [launch.temporary("held", value.dtype, (geometry.rows, geometry.cols)) for value in save]

        def run_of(point: Point) -> ir.Indices:
            return point.row_slot, ZERO if geometry.tiling.across else tile_of(geometry, chunk, point)

        with self._each_run() as at:
            launch.add(ir.Store(totals, at, self.identity))
        with geometry.each_point(chunk) as point:
            term, *others = PointEmitter(launch, point, kept).values([self.scan.args[0], *save])
            launch.assign(saved, _by_point(point), others)
            so_far = self._combine(ir.Load(totals, run_of(point)), term)
            launch.add(ir.Store(totals, run_of(point), so_far))
            launch.add(ir.Store(within, _by_point(point), so_far))
        kept.update((value, buffer_fetch(buffer, _by_point)) for value, buffer in zip(save, saved, strict=True))
        self._within_warps(totals, before)
        self._along_the_chunk(chunk, totals, before)
        kept[self.scan] = lambda point: ir.Operation(
            self.op, self.dtype, (ir.Load(before, run_of(point)), ir.Load(within, _by_point(point)))
        )

    def _within_warps(self, totals: ir.Buffer, before: ir.Buffer) -> None:
        """A butterfly. It leaves the total of the lanes before each one, and in every lane that of the warp."""
        launch, team = self.launch, self.geometry.team
        with self._each_run() as at:
            prefix: ir.Expr = self.identity
            total: ir.Expr = ir.Load(totals, at)
            for distance in (1 << bit for bit in range(team_shape(self.geometry.tiling)[0].bit_length() - 1)):
                other = launch.call("shuffle_xor", self.dtype, total, ir.Literal(distance * team.stride, I32))
                prefix = self._where(team.member // distance % 2, self._combine(prefix, other), prefix)
                total = self._combine(total, other)
            launch.assign([before, totals], at, [prefix, total])

    def _along_the_chunk(self, chunk: Chunk, totals: ir.Buffer, before: ir.Buffer) -> None:
        """Add to `before` the earlier warps, the earlier runs and the carry, and move the carry on."""
        launch, geometry, team, t = self.launch, self.geometry, self.geometry.team, self.geometry.tiling
        in_warp, warps = team_shape(t)
        own_row, own_warp = geometry.row_slot - geometry.first, team.member // in_warp
        shared = ir.Buffer(launch.name("scan_partial"), self.dtype, ir.Scope.BLOCK)
        if warps > 1:
            launch.add(ir.Alloc(shared, (const(runs_of(t)), const(warps), const(t.band))))
            with launch.when(-(team.member % in_warp)), self._each_run() as at:
                launch.add(ir.Store(shared, (at[1], own_warp, own_row), ir.Load(totals, at)))
        passed, slot = self._temporary("passed", geometry.rows), (geometry.row_slot,)
        with launch.loops(geometry.row_loops):
            launch.add(ir.Store(passed, slot, self.identity))
        with self._each_run() as at:
            prefix, total = self.identity, ir.Load(totals, at) if warps == 1 else self.identity
            for warp in range(warps if warps > 1 else 0):
                prefix = self._where(step(own_warp - warp), total, prefix) if warp else prefix
                total = self._combine(total, launch.let(ir.Load(shared, (at[1], const(warp), own_row))))
            in_chunk = self._combine(ir.Load(passed, slot), self._combine(prefix, ir.Load(before, at)))
            in_lap = self._combine(ir.Load(self.recent, slot), in_chunk)
            launch.add(ir.Store(before, at, self._combine(ir.Load(self.settled, slot), in_lap)))
            launch.add(ir.Store(passed, slot, self._combine(ir.Load(passed, slot), total)))
        with launch.loops(geometry.row_loops):
            recent = self._combine(ir.Load(self.recent, slot), ir.Load(passed, slot))
            launch.add(ir.Store(self.recent, slot, recent))
            if self.laps:
                with launch.when(chunk.start // t.chunk % LONGEST_CHAIN - (LONGEST_CHAIN - 1)):
                    settled = self._combine(ir.Load(self.settled, slot), recent)
                    launch.assign([self.settled, self.recent], slot, [settled, self.identity])
