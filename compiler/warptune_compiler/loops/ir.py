"""The loop IR. Statements are immutable; a name is in scope from its binder to the end of the enclosing body.

Conditions are tuples of indices, and hold when every one is at least 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal as Words
from typing import assert_never

from ..core.dtypes import DType
from ..core.folding import Number
from ..core.index import ZERO, Index, Var
from ..graph.reducers import Reducer

Indices = tuple[Index, ...]
WARP = 32
WIDEST_ACCESS = 16  # bytes


class Scope(IntEnum):
    THREAD = 0
    WARP = 1
    BLOCK = 2
    CLUSTER = 3
    GRID = 4


@dataclass(frozen=True)
class Buffer:
    """Registers (thread), shared memory (block, cluster), or a tensor or workspace (grid) indexed by one offset."""

    name: str
    dtype: DType
    scope: Scope
    packed: bool = False  # in registers as it lies in memory, not one element a register
    private: bool = False  # in shared memory, but each cell is used by one thread alone
    phase: Index = ZERO  # elements from a 16-byte boundary to offset 0
    laid_out: bool = False  # it already has one axis and its final size, which the passes keep
    whole_vectors: int = 1  # an aligned vector of up to this many elements may be read if any one of them may

    @property
    def shared(self) -> bool:
        return self.scope in (Scope.BLOCK, Scope.CLUSTER)


# fmt: off
@dataclass(frozen=True, slots=True)
class Literal:
    number: Number
    dtype: DType

@dataclass(frozen=True, slots=True)
class Ref:
    name: str
    dtype: DType

@dataclass(frozen=True, slots=True)
class IndexValue:
    index: Index
    dtype: DType

@dataclass(frozen=True, slots=True)
class Operation:
    """A scalar op, or "shuffle_xor" of a value and a mask, which may differ from lane to lane."""
    op: str
    dtype: DType
    args: tuple[Expr, ...]

@dataclass(frozen=True, slots=True)
class Load:
    """0 unless `guard` holds. A load from memory is always the whole right side of its statement."""
    buffer: Buffer
    index: Indices
    guard: Indices = ()

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

Expr = Literal | Ref | IndexValue | Operation | Load

@dataclass(frozen=True, slots=True)
class Let:
    """Binds a value, or with a `Var` an integer that indices can use."""
    target: Ref | Var
    value: Expr

@dataclass(frozen=True, slots=True)
class Store:
    """With a `rank`, into that block of the cluster. One that `adds` is an integer atomic, and is never in `Lanes`."""
    buffer: Buffer
    index: Indices
    value: Expr
    rank: Index | None = None
    adds: bool = False
    guard: Indices = ()  # of a store to a tensor or workspace: it happens only if this holds

@dataclass(frozen=True, slots=True)
class Copy:
    """One wide access, which moves `width` consecutive elements."""
    buffer: Buffer
    index: Indices
    value: Load
    width: int

@dataclass(frozen=True, slots=True)
class Prefetch:
    """Changes no value. It starts `count` consecutive elements of a tensor on their way to L2."""
    buffer: Buffer
    offset: Index
    count: Index

@dataclass(frozen=True, slots=True)
class Alloc:
    """Thread buffers start as zeros. `pad` elements follow each slice of the first axis."""
    buffer: Buffer
    shape: Indices
    pad: int = 0

@dataclass(frozen=True, slots=True)
class For:
    """From `var.lo` to `stop`. The unroller always copies a "tagged" loop, and leaves "lanes" to the CUDA compiler."""
    var: Var
    stop: Index
    body: Body
    kind: Words["serial", "tagged", "lanes"] = "serial"

@dataclass(frozen=True, slots=True)
class Lanes:
    """`for lane: column = start + lane; if column < length: body`, for the vectorizer to widen.

    `inside` promises that the test passes. With an `anchor`, the element address of some tensor's column 0, the loops
    over one row may rotate their columns, all alike, until that tensor's vectors are aligned.
    """
    lane: Var
    column: Var
    start: Index
    length: Index
    body: Body
    inside: bool = False
    anchor: Index | None = None

@dataclass(frozen=True, slots=True)
class If:
    conditions: Indices
    body: Body
    otherwise: Body = ()

@dataclass(frozen=True, slots=True)
class Block:
    """A scope for names. It may set the unroller's budget for its subtree."""
    body: Body
    budget: int | None = None

@dataclass(frozen=True, slots=True)
class Team:
    """The `size` threads of a block, `stride` apart, that share rows, and as many in each block of the cluster."""
    size: int
    stride: int
    member: Index
    number: Index  # of this team, among the block's `count`
    count: int
    cluster: int = 1
    rank: Index = ZERO

@dataclass(frozen=True, slots=True)
class AllReduce:
    """For each turn of `loops`, combines every reducer's state at `slot` across the team.

    Unless `everyone`, only member 0 needs the result. With `pieces`, members meet in the order of the column tree,
    and beyond a warp so do each `pieces` consecutive states, whose result replaces the first of them.
    """
    states: tuple[tuple[Reducer, tuple[Buffer, ...]], ...]
    slot: Index
    loops: tuple[For, ...]
    team: Team
    scope: Scope
    everyone: bool = True
    pieces: int = 0

@dataclass(frozen=True, slots=True)
class Barrier:
    scope: Scope

@dataclass(frozen=True, slots=True)
class KeepPacked:
    """Changes no value. It stops the CUDA compiler from holding the buffer's elements unpacked."""
    buffer: Buffer

@dataclass(frozen=True, slots=True)
class Signal:
    """A call of the primitive of that name."""
    name: Words["copy_wait", "cluster_arrive", "cluster_wait", "await_previous_launch", "admit_next_launch"]
# fmt: on


Stmt = Let | Store | Copy | Prefetch | Alloc | For | Lanes | If | Block | AllReduce | Barrier | KeepPacked | Signal
"""To add a kind, put it here: mypy then lists every `match` that must handle it."""
Body = tuple[Stmt, ...]


@dataclass(frozen=True)
class LoopKernel:
    name: str
    block: Var  # blockIdx.x; its extent is the grid
    thread: Var  # threadIdx.x
    body: Body
    cluster: int = 1
    min_blocks: int = 0  # on an SM, which caps the registers
    backwards: bool = False  # blocks count down, to meet first what the launch before left in L2
    read_only: frozenset[str] = frozenset()  # buffers that nothing writes while any of its blocks is alive
    streamed: frozenset[str] = frozenset()  # buffers whose lines the caches should evict first
    guests: tuple[LoopKernel, ...] = ()  # independent kernels with as many threads, whose blocks come first in the grid

    @property
    def threads(self) -> int:
        return self.thread.extent.constant


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    match stmt:
        case Let() | Store() | Alloc() | Copy():
            return ()
        case For() | Lanes() | Block():
            return (stmt.body,)
        case If():
            return stmt.body, stmt.otherwise
        case Prefetch() | AllReduce() | Barrier() | KeepPacked() | Signal():
            return ()
    assert_never(stmt)


def walk(body: Body) -> Iterator[Stmt]:
    stack = list(reversed(body))
    while stack:
        stmt = stack.pop()
        yield stmt
        for inner in reversed(bodies(stmt)):
            stack += reversed(inner)


def subexpressions(expr: Expr) -> Iterator[Expr]:
    yield expr
    match expr:
        case Operation():
            for arg in expr.args:
                yield from subexpressions(arg)
        case Load() | Ref() | Literal() | IndexValue():
            pass
        case _:
            assert_never(expr)


def loads(stmt: Stmt) -> list[Load]:
    """The loads of this statement itself, not of its body."""
    match stmt:
        case Let() | Store() | Copy():
            return [expr for expr in subexpressions(stmt.value) if isinstance(expr, Load)]
        case (
            Alloc() | For() | If() | Lanes() | Block() | Prefetch() | AllReduce() | Barrier() | KeepPacked() | Signal()
        ):
            return []
    assert_never(stmt)


def stores(stmt: Stmt) -> list[Store | Copy]:
    """The statement itself, if it writes a buffer. An all-reduce does so only once it is lowered."""
    match stmt:
        case Store() | Copy():
            return [stmt]
        case Let() | Alloc() | For() | If() | Lanes() | Block():
            return []
        case Prefetch() | AllReduce() | Barrier() | KeepPacked() | Signal():
            return []
    assert_never(stmt)


def map_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    match stmt:
        case Let() | Store() | Alloc() | Copy():
            return stmt
        case If():
            return If(stmt.conditions, change(stmt.body), change(stmt.otherwise))
        case For():
            return For(stmt.var, stmt.stop, change(stmt.body), stmt.kind)
        case Block():
            return Block(change(stmt.body), stmt.budget)
        case Lanes():
            return replace(stmt, body=change(stmt.body))
        case Prefetch() | AllReduce() | Barrier() | KeepPacked() | Signal():
            return stmt
    assert_never(stmt)


def expand(body: Body, change: Callable[[Stmt], Body]) -> Body:
    """Replace each statement, innermost first."""
    return tuple(new for stmt in body for new in change(map_bodies(stmt, lambda inner: expand(inner, change))))


Relocate = Callable[[Buffer, Indices], Indices]


def _in_place(buffer: Buffer, index: Indices) -> Indices:
    return index


def map_expr(expr: Expr, change: Callable[[Index], Index], move: Relocate = _in_place) -> Expr:
    match expr:
        case Operation():
            return Operation(expr.op, expr.dtype, tuple([map_expr(arg, change, move) for arg in expr.args]))
        case Load():
            return Load(expr.buffer, move(expr.buffer, tuple(map(change, expr.index))), tuple(map(change, expr.guard)))
        case Ref() | Literal():
            return expr
        case IndexValue():
            return IndexValue(change(expr.index), expr.dtype)
    assert_never(expr)


def map_own_indices(stmt: Stmt, change: Callable[[Index], Index], move: Relocate = _in_place) -> Stmt:
    """Apply `change` to each index of the statement itself, then `move` to the index of each access."""
    match stmt:
        case Let():
            return Let(stmt.target, map_expr(stmt.value, change, move))
        case Store():
            index, rank = move(stmt.buffer, tuple(map(change, stmt.index))), stmt.rank and change(stmt.rank)
            return Store(
                stmt.buffer, index, map_expr(stmt.value, change, move), rank, stmt.adds, tuple(map(change, stmt.guard))
            )
        case Copy():
            source = map_expr(stmt.value, change, move)
            assert isinstance(source, Load)
            return Copy(stmt.buffer, move(stmt.buffer, tuple(map(change, stmt.index))), source, stmt.width)
        case Prefetch():
            return Prefetch(stmt.buffer, change(stmt.offset), change(stmt.count))
        case For():
            return For(stmt.var, change(stmt.stop), stmt.body, stmt.kind)
        case If():
            return If(tuple(map(change, stmt.conditions)), stmt.body, stmt.otherwise)
        case Lanes():
            anchor = stmt.anchor and change(stmt.anchor)
            return replace(stmt, start=change(stmt.start), length=change(stmt.length), anchor=anchor)
        case AllReduce():
            return replace(stmt, slot=change(stmt.slot))
        case Alloc() | Block() | Barrier() | KeepPacked() | Signal():
            return stmt
    assert_never(stmt)


def map_indices(body: Body, change: Callable[[Index], Index], move: Relocate = _in_place) -> Body:
    def inner(body: Body) -> Body:
        return tuple([map_own_indices(map_bodies(stmt, inner), change, move) for stmt in body])

    return inner(body)


def substitute(body: Body, var: Var, value: Index) -> Body:
    done: dict[Index, Index] = {}

    def change(index: Index) -> Index:
        if var not in index.leaves:
            return index
        if index not in done:
            done[index] = index.substitute({var: value})
        return done[index]

    return map_indices(body, change)
