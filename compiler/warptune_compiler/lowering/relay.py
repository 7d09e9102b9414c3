"""Moves a chunk's operands and results between memory and shared tiles, along their routes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from ..core.index import ZERO, Index, Var, const
from ..loops import ir
from ..planning.stages import Write
from ..planning.values import Read
from .launch import Kept, LaunchBuilder, Point, PointEmitter, buffer_fetch
from .routes import Item, TileRoute, find_routes, point_of

MOST_STEPS = 16  # accesses of a thread that are in flight together; not measured
MOST_BYTES = 64  # likewise, of those that pass through its registers

Corner = tuple[Index, Index]  # a chunk's first row and column


@dataclass(frozen=True)
class _Move:
    """One element on its way between a tensor and a tile."""

    tensor: ir.Load
    cell: ir.Indices
    register: ir.Indices


class Relay:
    def __init__(self, launch: LaunchBuilder) -> None:
        self.launch, self.stage = launch, launch.stage
        routes = find_routes(launch.memory, launch.stage, launch.tiling)
        self._routes = {item: route for route in routes for item in route.members}
        self._tiles = {route: self._tile(route) for route in routes}

    def _tile(self, route: TileRoute) -> ir.Buffer:
        buffer = route.access.buffer
        return ir.Buffer(self.launch.name(f"{buffer.name}_tile"), buffer.dtype, ir.Scope.BLOCK, laid_out=True)

    def _routes_of(self, items: Sequence[Item]) -> list[TileRoute]:
        return list(dict.fromkeys(self._routes[item] for item in items if item in self._routes))

    def _cell(self, item: Item, corner: Corner, point: Point) -> ir.Indices:
        route, row, col = self._routes[item], point.row_slot - corner[0], point.col_slot - corner[1]
        along, line = (row, col) if route.along_rows else (col, row)
        if (place := route.members[item]) is None:
            return (route.cell(line, along),)
        return (along * route.record + place.substitute({self.stage.row: point.row, self.stage.col: point.col}),)

    def load(self, reads: Sequence[Read], corner: Corner, kept: Kept) -> list[Read]:
        """Fill the tiles of these reads, and return the reads that have none."""
        for route in self._routes_of(reads):
            self._fill(route, corner)
            for read in route.members:
                assert isinstance(read, Read)
                kept[read] = buffer_fetch(self._tiles[route], partial(self._cell, read, corner))
                self.launch.reads.add(read)
                self.launch.staged.add(read)
        return [read for read in reads if read not in self._routes]

    def _fill(self, route: TileRoute, corner: Corner) -> None:
        launch, tile = self.launch, self._tiles[route]
        launch.add(ir.Alloc(tile, (const(route.cells),)))
        guarded = any(isinstance(item, Read) and item.guards for item in route.members)
        with self._rounds(route) as (first, steps):
            if route.width * tile.dtype.itemsize == ir.WIDEST_ACCESS and not guarded:  # an asynchronous copy
                with self._moves(route, corner, first, steps) as move:
                    launch.add(ir.Store(tile, move.cell, move.tensor))
                return
            # All the loads come before the first store, so that they overlap.
            held = launch.temporary("passing", tile.dtype, (const(steps * route.width),), packed=route.width > 1)
            with self._moves(route, corner, first, steps) as move:
                launch.add(ir.Store(held, move.register, move.tensor))
            with self._moves(route, corner, first, steps) as move:
                launch.add(ir.Store(tile, move.cell, ir.Load(held, move.register)))

    def store(self, scope: PointEmitter, writes: Sequence[Write], corner: Corner) -> None:
        """At one point: to the tiles, for the writes that have one."""
        relayed = [write for write in writes if write in self._routes]
        for write, expr in zip(relayed, scope.values([scope.unrounded(w.value) for w in relayed]), strict=True):
            self.launch.add(ir.Store(self._tiles[self._routes[write]], self._cell(write, corner, scope.point), expr))
            self.launch.writes.add(write)
        scope.store([write for write in writes if write not in self._routes])

    @contextmanager
    def collecting(self, writes: Sequence[Write], corner: Corner) -> Iterator[None]:
        """What `store` puts in the tiles within this goes to memory after it."""
        launch, routes = self.launch, self._routes_of(writes)
        for route in routes:
            launch.add(ir.Alloc(self._tiles[route], (const(route.cells),)))
        yield
        for route in routes:
            with self._rounds(route) as (first, steps), self._moves(route, corner, first, steps) as move:
                value = launch.let(ir.Load(self._tiles[route], move.cell))
                launch.add(ir.Store(move.tensor.buffer, move.tensor.index, value))

    @contextmanager
    def _rounds(self, route: TileRoute) -> Iterator[tuple[Index, int]]:
        """A thread's accesses, a few at a time: the number of the first, and how many."""
        needed = -(-route.lines * route.length // (route.width * self.launch.tiling.threads))
        most = min(MOST_STEPS, MOST_BYTES // (route.width * route.access.buffer.dtype.itemsize))
        rounds = -(-needed // most)
        steps = -(-needed // rounds)
        with self.launch.loop("round", rounds) as number:
            yield number * steps, steps

    @contextmanager
    def _moves(self, route: TileRoute, corner: Corner, first: Index, steps: int) -> Iterator[_Move]:
        """The elements of those accesses that exist. Neighbouring threads take neighbouring vectors of a line."""
        launch, stage, vectors = self.launch, self.stage, route.length // route.width
        rows, cols = (
            launch.frame.sized(var.extent) - start for var, start in zip((stage.row, stage.col), corner, strict=True)
        )
        records, lines = (rows, cols) if route.along_rows else (cols, rows)
        lane, position = Var("lane", route.width), Var("place", route.length)
        with launch.loop("step", steps, tagged=True) as step:
            number = (first + step) * launch.tiling.threads + launch.thread.index
            line, vector = (number // vectors, number % vectors) if route.lines > 1 else (ZERO, number)
            start = vector * route.width
            at = point_of(route, stage, corner, line, position.index)
            offset = route.access.offset.substitute(at) + position.index % route.record
            guards = [guard for item in route.members if isinstance(item, Read) for guard in item.guards]
            tensor = ir.Load(
                route.access.buffer, (offset,), tuple(launch.frame.sized(g).substitute(at) for g in guards)
            )
            exists = route.lines - 1 - line, lines - 1 - line, route.record * route.count - 1 - start
            length = records * route.record
            with launch.when(*exists), launch.nest(lambda body: ir.Lanes(lane, position, start, length, body)):
                yield _Move(tensor, (route.cell(line, start + lane.index),), (step * route.width + lane.index,))
