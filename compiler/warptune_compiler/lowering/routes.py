"""Which accesses of a chunk should pass through shared memory, and in what order a block then moves them.

A thread's own points may lie badly in memory: three floats to a row, or one element of each of many rows. The block
can still move its whole chunk in memory's own order, with wide accesses, if its threads meet in shared memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ..core.index import ONE, ZERO, Index, Symbol, Var, const
from ..core.targets import KIB
from ..knobs import powers_of_two
from ..loops import ir
from ..planning.stages import Stage, Write
from ..planning.values import Read, ordered
from ..tiling import Tiling
from .memory import Access, Memory

MOST_SHARED = 96 * KIB  # for all routes of a block, which every target has; accesses beyond it go straight to memory
SHORTEST_REQUEST = 64  # bytes in a row, below which a warp's own accesses are not good enough; not measured
BANK = 4  # bytes

Item = Read | Write


@dataclass(frozen=True, eq=False)
class TileRoute:
    """A tile of `lines` lines. Each is `count` records along one axis, and a record is `record` adjacent elements.

    Either a record is one element and the lines are the steps along the other axis, or the tile is one line, whose
    records hold all those steps.
    """

    access: Access  # of a record's first element
    members: Mapping[Item, Index | None]  # each one's place in the record; None in a tile of lines
    along_rows: bool
    count: int
    record: Index = ONE
    longest: int = 1  # record
    lines: int = 1
    width: int = 1  # of the block's accesses to the tensor
    group: int = 1  # lines between paddings

    @property
    def length(self) -> int:
        return self.count * self.longest

    @property
    def _pad(self) -> int:
        """Threads that read neighbouring groups of lines then meet different banks."""
        return max(self.width, BANK // self.access.buffer.dtype.itemsize)

    def cell(self, line: Index, position: Index) -> Index:
        return line * self.length + line // self.group * self._pad + position

    @property
    def cells(self) -> int:
        return self.cell(const(self.lines - 1), const(self.length)).constant

    @property
    def shared_bytes(self) -> int:
        return -(-self.cells * self.access.buffer.dtype.itemsize // ir.WIDEST_ACCESS) * ir.WIDEST_ACCESS


def large_items(stage: Stage) -> list[Item]:
    """The reads and writes at every point that a route can take. A gather goes where its index says."""
    reads = [v for v in ordered(stage.point_roots) if isinstance(v, Read) and stage.is_large(v) and not v.args]
    return [*reads, *stage.writes]


def most_shared(stage: Stage, t: Tiling) -> int:
    """A bound on the routes' bytes, whatever the layouts of the call."""
    sizes = [(item if isinstance(item, Read) else item.node).dtype.itemsize for item in large_items(stage)]
    padded = sum(size * t.band * t.chunk + ir.WIDEST_ACCESS * (max(t.band, t.chunk) + 1) for size in sizes)
    return min(padded, MOST_SHARED)


def find_routes(memory: Memory, stage: Stage, t: Tiling) -> list[TileRoute]:
    """The routes that beat the threads' own accesses, as far as they fit. Those that gain most come first."""
    items = large_items(stage) if stage.col.hi else []
    found: list[TileRoute] = []
    for along_rows in (True, False):
        records = list(_records(memory, stage, t, items, along_rows))
        items = [item for item in items if not any(item in route.members for route in records)]
        found += [_with_row_reads(memory, stage, r) if along_rows and t.hold != "none" else r for r in records]
    found += filter(None, (_lines(memory, stage, t, item) for item in items))
    gains = {
        route: route.width / (min(_own_width(memory.access(item), stage, t) for item in route.members) or 0.01)
        for route in (_widened(route, stage, t) for route in found)
    }
    routes, room = [], MOST_SHARED
    for route in sorted(gains, key=lambda route: -gains[route]):
        if gains[route] > 1 and route.shared_bytes <= room:
            routes.append(route)
            room -= route.shared_bytes
    return routes


def local_stride(offset: Index, var: Var) -> int | None:
    """From one point to the next, where no quotient of `var` changes. None if it is only known at launch."""
    return Index.of((tuple(a for a in m if a != var), c) for m, c in offset.terms if var in m).value


def _own_width(access: Access, stage: Stage, t: Tiling) -> int:
    """Of a thread's own accesses, or 0 if its warp would waste sectors with them."""
    var, threads = (stage.row, t.down) if t.lanes * t.vector == 1 else (stage.col, t.lanes)
    size = access.buffer.dtype.itemsize
    width = access.pattern(var, t.vector)[1]
    adjacent = local_stride(access.offset, var) in (1, -1) and width == min(t.vector, ir.WIDEST_ACCESS // size)
    return width if adjacent and min(threads, ir.WARP) * t.vector * size >= min(SHORTEST_REQUEST, ir.WARP * size) else 0


def _steps(var: Var, tile: int) -> int:
    """Along that axis of a chunk, that can exist."""
    return min(tile, var.extent.value or tile)


def _lines(memory: Memory, stage: Stage, t: Tiling, item: Item) -> TileRoute | None:
    access, rows, cols = memory.access(item), _steps(stage.row, t.band), _steps(stage.col, t.chunk)
    if local_stride(access.offset, stage.col) == 1:
        return TileRoute(access, {item: None}, False, cols, lines=rows)
    if local_stride(access.offset, stage.row) == 1:
        return TileRoute(access, {item: None}, True, rows, lines=cols, group=t.vector)
    return None


def _records(memory: Memory, stage: Stage, t: Tiling, items: Sequence[Item], along_rows: bool) -> Iterator[TileRoute]:
    """Accesses that, over the whole of the chunk's other axis, cover adjacent elements for each step along this one."""
    outer, inner = (stage.row, stage.col) if along_rows else (stage.col, stage.row)
    outer_tile, inner_tile = (t.band, t.chunk) if along_rows else (t.chunk, t.band)
    extent, count = memory.frame.sized(inner.extent), _steps(outer, outer_tile)
    accesses = {item: memory.access(item) for item in items if not (isinstance(item, Read) and item.guards)}
    if not outer.hi:
        return
    if along_rows and t.hold != "none" and not extent.is_constant:
        for item, access in accesses.items():
            if access.offset.stride(inner) == ONE and access.offset.stride(outer) == extent:
                start = replace(access, offset=access.offset - inner.index)
                yield TileRoute(start, {item: inner.index}, True, count, extent, inner_tile)
        return
    if extent.is_constant and 0 < extent.constant <= inner_tile:
        steps, first = extent.constant, ZERO
    elif not along_rows and extent.divisor % inner_tile == 0:  # every band is whole
        steps, first = inner_tile, inner.index // inner_tile * inner_tile
    else:
        return
    step = Var("step", steps)
    families: dict[Access, dict[Item, Index]] = {}
    for item, access in accesses.items():
        offset = access.offset.substitute({inner: first + step.index})
        place = Index(tuple(term for term in offset.terms if not term[0] or step in Index((term,)).leaves))
        if place.leaves <= {step}:
            families.setdefault(replace(access, offset=offset - place), {})[item] = place
    for start, places in families.items():
        stride = local_stride(start.offset, outer)
        for least, size, members in _adjacent(places, step):
            if size > 1 and stride is not None and stride >= size:  # or else records overlap
                own = {item: (places[item] - least).substitute({step: inner.index - first}) for item in members}
                yield TileRoute(replace(start, offset=start.offset + least), own, along_rows, count, const(size), size)


def _with_row_reads(memory: Memory, stage: Stage, route: TileRoute) -> TileRoute:
    """A held record also serves the reads of its single elements, which an inlined reduction makes once a row."""
    members = dict(route.members)
    for read in ordered(stage.roots) if not route.access.is_store else ():
        if isinstance(read, Read) and read.axes == {stage.row} and not read.args and not read.guards:
            access = memory.access(read)
            place = (access.offset - route.access.offset).value
            if access.buffer == route.access.buffer and place is not None and 0 <= place < route.record.constant:
                members[read] = const(place)
    return replace(route, members=members)


def _adjacent(places: Mapping[Item, Index], step: Var) -> Iterator[tuple[int, int, list[Item]]]:
    """Groups whose places leave no gap, each with its first place and its size."""
    reached = {item: _values(place, step) for item, place in places.items()}
    groups: list[tuple[set[int], list[Item]]] = []
    for item in sorted(reached, key=lambda item: min(reached[item])):
        if not groups or min(reached[item]) > max(groups[-1][0]) + 1:
            groups.append((set(), []))
        groups[-1][0].update(reached[item])
        groups[-1][1].append(item)
    for values, members in groups:
        if max(values) - min(values) < len(values):
            yield min(values), len(values), members


@lru_cache(maxsize=256)
def _values(place: Index, step: Var) -> frozenset[int]:
    return frozenset(place.evaluate({step.name: number}) for number in range(step.hi + 1))


def point_of(
    route: TileRoute, stage: Stage, first: tuple[Index, Index], line: Index, position: Index
) -> dict[Symbol, Index]:
    """The row and column of a place in the tile of the chunk that starts at `first`."""
    along = position // route.record
    row, col = (along, line) if route.along_rows else (line, along)
    return {stage.row: first[0] + row, stage.col: first[1] + col}


def _widened(route: TileRoute, stage: Stage, t: Tiling) -> TileRoute:
    """With the widest access that is proved to be aligned, and whose elements one guard covers."""
    buffer, many = route.access.buffer, 2**30
    first = [
        Var(f"{var.name}_tile", many).index * tile if var.hi >= tile else ZERO
        for var, tile in ((stage.row, t.band), (stage.col, t.chunk))
    ]
    guards = [guard for item in route.members if isinstance(item, Read) for guard in item.guards]
    for width in reversed(powers_of_two(ir.WIDEST_ACCESS // buffer.dtype.itemsize)[1:]):
        if (route.record * route.count).divisor % width:
            continue
        lane = Var("lane", width)
        position = Var("vector", route.length // width).index * width + lane.index
        at = point_of(route, stage, (first[0], first[1]), Var("line", route.lines).index, position)
        address = buffer.phase + route.access.offset.substitute(at) + position % route.record
        aligned = address.stride(lane) == ONE and (address - lane.index).divisor % width == 0
        if aligned and not any(lane in (guard.substitute(at) // width).leaves for guard in guards):
            return replace(route, width=width)
    return route
