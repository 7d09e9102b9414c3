"""One kernel under construction: its grid, and the scalar code for a stage's values at a point."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import assert_never

from ..core.coordinates import unflatten
from ..core.dtypes import DType
from ..core.errors import CompilerBug
from ..core.index import ZERO, Index, Symbol, Var, const, product
from ..executable import MAX_GRID
from ..loops import ir
from ..loops.builder import LoopBuilder
from ..planning.stages import Stage, Write
from ..planning.values import (
    Addressed,
    Binding,
    Compute,
    HostValue,
    Immediate,
    PartialState,
    Position,
    Read,
    RowValue,
    SegmentTotal,
    Total,
    Value,
    frontier,
    ordered,
)
from ..tiling import Tiling
from .memory import Memory

_DEEPEST_EXPRESSION = 3  # deeper ones get a name, for readers of the source


@dataclass(frozen=True)
class Point:
    """`row` and `col` address memory. The slots address temporaries, and stay put if the vectorizer rotates a row."""

    row: Index
    col: Index
    row_slot: Index
    col_slot: Index
    lane: Index = ZERO


Kept = dict[Value, Callable[[Point], ir.Expr]]
"""Values that an earlier statement computed, and how to fetch each at a point."""


class LaunchBuilder(LoopBuilder):
    def __init__(self, memory: Memory, stage: Stage, tiling: Tiling, grid: Sequence[tuple[str, Index, int | None]]):
        """`grid` names the axes that blockIdx.x is split into, outermost first, with their extents and limits."""
        super().__init__()
        self.memory, self.frame, self.stage, self.tiling = memory, memory.frame, stage, tiling
        extents = [extent for _, extent, _ in grid]
        self.block = Var("block", product(extents), limit=MAX_GRID)
        self.thread = Var("thread", tiling.threads)
        coords = unflatten(self.block.index, extents)
        self.place = {
            name: self.define(name, coord, extent, limit)
            for (name, extent, limit), coord in zip(grid, coords, strict=True)
        }
        self.kept: Kept = {}
        self.reads: set[Read] = set()
        self.staged: set[Read] = set()  # read before the thread stores anything of the same chunk
        self.writes: set[Write] = set()
        self.writes_where_it_reads = True  # false if one thread reads a point and another writes it

    def keep_uniform(self, roots: Iterable[Value]) -> None:
        """Compute, once and for all, the values that are the same at every point."""
        values = frontier(roots, lambda value: not value.axes and not value.uses_total)
        scope = PointEmitter(self, Point(ZERO, ZERO, ZERO, ZERO), self.kept)
        for value, expr in zip(values, scope.values(values), strict=True):
            self.kept[value] = constant_fetch(expr if isinstance(expr, ir.Ref | ir.Literal) else self.let(expr))

    def temporary(self, stem: str, dtype: DType, shape: ir.Indices, packed: bool = False) -> ir.Buffer:
        buffer = ir.Buffer(self.name(stem), dtype, ir.Scope.THREAD, packed)
        self.add(ir.Alloc(buffer, shape))
        return buffer

    def finish(self) -> ir.LoopKernel:
        tiling = self.tiling
        large = [self.memory.access(read) for read in self.staged if self.stage.is_large(read)]
        large += [self.memory.access(write) for write in self.writes if write in self.stage.writes]
        evicted = [a for a in large if tiling.evict in ("both", "stores" if a.is_store else "loads")]
        streamed = frozenset(access.buffer.name for access in evicted)
        return ir.LoopKernel(
            tiling.strategy, self.block, self.thread, self.body, tiling.cluster, tiling.min_blocks, streamed=streamed
        )


def constant_fetch(expr: ir.Expr) -> Callable[[Point], ir.Expr]:
    return lambda point: expr


def buffer_fetch(buffer: ir.Buffer, place: Callable[[Point], ir.Indices]) -> Callable[[Point], ir.Expr]:
    return lambda point: ir.Load(buffer, place(point))


class PointEmitter:
    """Emits values at one point, each at most once."""

    def __init__(self, launch: LaunchBuilder, point: Point, kept: Kept) -> None:
        self.launch, self.point, self.kept = launch, point, kept
        self._exprs: dict[Value, ir.Expr] = {}
        self._at: dict[Symbol, Index] = {launch.stage.row: point.row, launch.stage.col: point.col}

    def index(self, index: Index) -> Index:
        return self.launch.frame.sized(index).substitute(self._at)

    def values(self, roots: Sequence[Value]) -> list[ir.Expr]:
        def known(value: Value) -> bool:
            return value in self._exprs or value in self.kept

        order = ordered(roots, known)
        uses = Counter([*roots, *(arg for value in order if not known(value) for arg in value.args)])
        depth: dict[Value, int] = {}
        for value in order:
            if value in self._exprs:
                continue
            expr = self.kept[value](self.point) if value in self.kept else self._emit(value)
            depth[value] = (
                1 + max((depth.get(arg, 0) for arg in value.args), default=0) if isinstance(expr, ir.Operation) else 0
            )
            from_memory = isinstance(expr, ir.Load) and expr.buffer.scope is not ir.Scope.THREAD
            if isinstance(value, Addressed):
                depth[value] = 0  # no new name: it is its argument, which may be wider than its own type
            elif from_memory or (depth[value] and (uses[value] > 1 or depth[value] >= _DEEPEST_EXPRESSION)):
                expr, depth[value] = self.launch.let(expr), 0
            self._exprs[value] = expr
        return [self._exprs[root] for root in roots]

    def load(self, read: Read) -> ir.Load:
        """The load itself, once the gathered indices that it needs are bound."""
        self.values(read.args)
        self.launch.reads.add(read)
        access = self.launch.memory.access(read)
        return ir.Load(access.buffer, (access.offset.substitute(self._at),), tuple(map(self.index, read.guards)))

    def unrounded(self, value: Value) -> Value:
        """What to store for `value`: a store to a narrow float rounds by itself, two elements at a time."""
        narrows = isinstance(value, Compute) and value.op == "cast" and value.dtype is not value.dtype.compute
        narrows = narrows and value.dtype.row.store_casts
        return value.args[0] if narrows and value not in self.kept and value.args[0].dtype is DType.F32 else value

    def store(self, writes: Sequence[Write]) -> None:
        for write, expr in zip(writes, self.values([self.unrounded(write.value) for write in writes]), strict=True):
            access = self.launch.memory.access(write)
            guard = tuple(map(self.index, write.value.guards)) if isinstance(write.value, Addressed) else ()
            self.launch.add(ir.Store(access.buffer, (access.offset.substitute(self._at),), expr, guard=guard))
            self.launch.writes.add(write)

    def _emit(self, value: Value) -> ir.Expr:
        match value:
            case Immediate():
                return ir.Literal(value.number, value.dtype)
            case HostValue():
                return ir.Ref(f"scalar{value.position}", value.dtype)
            case Position():
                return ir.IndexValue(self.index(value.index), value.dtype)
            case Read():
                return self.load(value)
            case Binding():
                var = Var(self.launch.name("at"), self.launch.frame.sized(value.var.extent), value.var.lo)
                self.launch.add(ir.Let(var, self._exprs[value.args[0]]))
                self._at[value.var] = var.index if var.hi >= 0 else const(-1)
                return ir.IndexValue(var.index, DType.I64)
            case Compute(op="cast", args=(source,)) if source.dtype.compute is value.dtype:
                return self._exprs[source]
            case Addressed():
                return self._exprs[value.args[0]]
            case Compute():
                return ir.Operation(value.op, value.dtype, tuple(self._exprs[arg] for arg in value.args))
            case Total() | SegmentTotal() | PartialState() | RowValue():
                raise CompilerBug("a reduction's result is used before its sweep")
        assert_never(value)
