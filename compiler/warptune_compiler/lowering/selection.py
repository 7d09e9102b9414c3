"""Top-k: each warp keeps a sorted list of the best so far, spread over its lanes' registers.

A candidate is a key and a tie. NaN becomes an infinite key with a negative tie, and otherwise the tie is the position.
So no two candidates of a row are equal, and the result is the same in whatever order they are met.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..core.dtypes import BOOL, I32, I64, DType
from ..core.index import ZERO, Index, Var, const
from ..loops import ir
from ..loops.builder import read
from ..planning.values import Value
from .geometry import Chunk, Geometry
from .launch import Kept, PointEmitter
from .row_sweeper import each_item
from .scan import team_shape, tile_of

Pair = Sequence[ir.Expr]


def position_type(length: Index) -> DType:
    return I32 if length.hi < I32.limits[1] else I64


class Selector:
    """Place `j` of a list is in register `j // width` of lane `j % width`. With `once`, it gets a single chunk."""

    def __init__(self, geometry: Geometry, dtypes: tuple[DType, DType], k: int, once: bool) -> None:
        self.geometry, self.launch, self.dtypes, self.k, self.once = geometry, geometry.launch, dtypes, k, once
        self.width, self.warps = team_shape(geometry.tiling)
        self.member, self.registers = geometry.tx % self.width, -(-k // self.width)
        key, tie = dtypes
        lowest = -math.inf if key.is_float else key.limits[0]
        self.nothing = [self.launch.literal(lowest, key), self.launch.literal(tie.limits[1], tie)]  # loses to all
        self.best = self._candidates("top", self.registers)

    def _candidates(self, stem: str, count: int) -> list[ir.Buffer]:
        launch, names = self.launch, (f"{stem}_key", f"{stem}_tie")
        buffers = [
            launch.temporary(name, dtype, (const(count),)) for name, dtype in zip(names, self.dtypes, strict=True)
        ]
        with each_item(launch, count) as item:
            launch.assign(buffers, (item,), self.nothing)
        return buffers

    def _beats(self, a: Pair, b: Pair) -> ir.Expr:
        def test(op: str, *args: ir.Expr) -> ir.Expr:
            return ir.Operation(op, BOOL, args)

        tied = test("and", test("eq", a[0], b[0]), test("lt", a[1], b[1]))
        return self.launch.let(test("or", test("gt", a[0], b[0]), tied))

    def _where(self, condition: ir.Expr, a: Pair, b: Pair) -> Pair:
        return [self.launch.call("where", x.dtype, condition, x, y) for x, y in zip(a, b, strict=True)]

    def _better(self, a: Pair, b: Pair) -> Pair:
        return self._where(self._beats(a, b), a, b)

    def _shuffled(self, values: Pair, mask: ir.Expr) -> Pair:
        return [self.launch.call("shuffle_xor", value.dtype, value, mask) for value in values]

    def _from_member(self, pair: Pair, member: Index) -> Pair:
        if self.width == 1:
            return pair
        return self._shuffled(
            pair, self.launch.call("xor", I32, *(ir.IndexValue(m, I32) for m in (self.member, member)))
        )

    def _encoded(self, value: ir.Expr, position: ir.Expr) -> Pair:
        launch, (key, tie) = self.launch, self.dtypes
        if not key.is_float:
            return value, position
        value = launch.let(value)
        as_nan = [launch.literal(math.inf, key), launch.call("or", tie, position, launch.literal(tie.limits[0], tie))]
        return self._where(launch.call("isnan", BOOL, value), as_nan, [value, position])

    def _decoded(self, pair: Pair) -> Pair:
        launch, (key, tie) = self.launch, self.dtypes
        if not key.is_float:
            return pair
        is_nan = launch.call("lt", BOOL, pair[1], launch.literal(0, tie))
        value = launch.call("where", key, is_nan, launch.literal(math.nan, key), pair[0])
        return value, launch.call("and", tie, pair[1], self.nothing[1])

    def take(self, geometry: Geometry, chunk: Chunk, kept: Kept, element: Sequence[Value]) -> None:
        """`element` is the value, and its position if that is not the column."""
        t = geometry.tiling
        candidates = self._candidates("chunk", t.tiles * t.vector)
        with geometry.each_point(chunk) as point:
            value, position, *_ = *PointEmitter(self.launch, point, kept).values(element), self._position(point.col)
            item = tile_of(geometry, chunk, point) * t.vector + point.lane
            self.launch.assign(candidates, (item,), self._encoded(value, position))
        self._select(candidates, t.tiles * t.vector, self.once)

    def _position(self, col: Index) -> ir.Expr:
        return ir.IndexValue(col, self.dtypes[1])

    def _select(self, candidates: list[ir.Buffer], count: int, afresh: bool) -> None:
        """Each round moves the warp's best candidate to the list. `afresh` drops what the list held."""
        launch = self.launch
        with launch.loop("round", self.k if afresh else self._rounds_needed(candidates, count)) as turn:
            own = self._candidates("own", 1)
            with each_item(launch, count) as item:
                launch.assign(own, (ZERO,), self._better(read(candidates, (item,)), read(own, (ZERO,))))
            winner: Pair = read(own, (ZERO,))
            for bit in range(self.width.bit_length() - 1):
                winner = self._better(self._shuffled(winner, ir.Literal(1 << bit, I32)), winner)
            with each_item(launch, count) as item:
                pair = read(candidates, (item,))
                taken = launch.call("eq", BOOL, pair[1], winner[1])
                launch.assign(candidates, (item,), self._where(taken, self.nothing, pair))
            if afresh:
                with each_item(launch, self.registers) as register:
                    here = launch.call("eq", BOOL, *(ir.IndexValue(i, I32) for i in (turn, self._place(register))))
                    launch.assign(self.best, (register,), self._where(here, winner, read(self.best, (register,))))
            else:
                self._insert(winner)

    def _place(self, register: Index) -> Index:
        return register * self.width + self.member

    def _rounds_needed(self, candidates: list[ir.Buffer], count: int) -> Index:
        """How many candidates beat the list's last, up to k. Teams that share a warp all take the most of any."""
        launch, (register, member) = self.launch, divmod(self.k - 1, self.width)
        last = self._from_member(read(self.best, (const(register),)), const(member))
        tally = launch.temporary("contenders", I32, (const(1),))
        with each_item(launch, count) as item:
            beats = launch.call("cast", I32, self._beats(read(candidates, (item,)), last))
            launch.add(ir.Store(tally, (ZERO,), launch.call("add", I32, ir.Load(tally, (ZERO,)), beats)))
        total: ir.Expr = ir.Load(tally, (ZERO,))
        for distance in (1 << bit for bit in range(ir.WARP.bit_length() - 1 if self.width > 1 else 0)):
            (other,) = self._shuffled([total], ir.Literal(distance, I32))
            total = launch.call("add" if distance < self.width else "maximum", I32, total, other)
        rounds = Var(launch.name("rounds"), self.k + 1)
        launch.add(ir.Let(rounds, launch.call("minimum", I32, total, launch.literal(self.k, I32))))
        return rounds.index

    def _insert(self, winner: Pair) -> None:
        """Each place that the winner beats takes the winner, or the entry before it if the winner beats that too."""
        launch = self.launch
        is_first, is_last = (
            launch.call("eq", BOOL, ir.IndexValue(self.member, I32), launch.literal(n, I32))
            for n in (0, self.width - 1)
        )
        for register in reversed(range(self.registers)):
            own = read(self.best, (const(register),))
            sent = self._where(is_last, read(self.best, (const(register - 1),)), own) if register else own
            previous = self._from_member(sent, (self.member - 1) % self.width)
            moves = self._beats(winner, previous)
            if register == 0:
                moves = launch.call("and", BOOL, moves, launch.call("not", BOOL, is_first))
            entry = self._where(self._beats(winner, own), self._where(moves, previous, winner), own)
            launch.assign(self.best, (const(register),), entry)

    def finish(self, store: Callable[[Index, Pair], None]) -> None:
        """Merge the team's lists in its first warp, which calls `store` with each place, and its value and position."""
        launch, geometry, entries = self.launch, self.geometry, self.warps * self.k
        if self.warps == 1:
            self._publish(store)
            return
        lists = self.shared("lists", entries)
        warp = geometry.tx // self.width
        self._publish(lambda place, pair: launch.assign(lists, (geometry.ty, warp * self.k + place), pair))
        with launch.when(self.width - 1 - geometry.tx):
            count = -(-entries // self.width)
            candidates = self._candidates("merged", count)
            with each_item(launch, count) as item, launch.when(entries - 1 - self._place(item)):
                pair = [launch.let(load) for load in read(lists, (geometry.ty, self._place(item)))]
                launch.assign(candidates, (item,), self._encoded(*pair))
            self._select(candidates, count, afresh=True)
            self._publish(store)

    def shared(self, stem: str, length: int) -> list[ir.Buffer]:
        """Room for that many values and positions, for each team of the block."""
        launch, names = self.launch, (f"{stem}_value", f"{stem}_position")
        buffers = [
            ir.Buffer(launch.name(n), dtype, ir.Scope.BLOCK) for n, dtype in zip(names, self.dtypes, strict=True)
        ]
        for buffer in buffers:
            launch.add(ir.Alloc(buffer, (const(self.geometry.tiling.down), const(length))))
        return buffers

    def _publish(self, store: Callable[[Index, Pair], None]) -> None:
        with each_item(self.launch, self.registers) as register, self.launch.when(self.k - 1 - self._place(register)):
            store(self._place(register), self._decoded(read(self.best, (register,))))
