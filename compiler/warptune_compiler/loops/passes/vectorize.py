from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...core.dtypes import DType
from ...core.index import ZERO, Index, Symbol, Var, const, minimum, step
from .. import ir
from .simplify import scoped, simplify_body

LONGEST_STRIDE = 16  # between lanes, up to which interleaved accesses are joined into wide ones; not measured


def vectorize(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Widen the accesses of each vector loop, as far as their alignment is proved.

        for lane in vector(4) with c = s + lane if c < N:        shift = -address(x[0]) % 4
            y[c] = f(x[c])                                       if s + shift + 4 <= N:
                                                          ->         t[0 :+ 4] = x[s + shift :+ 4]; ...
                                                                 else:
                                                                     for lane: if s + lane < N:
                                                                         c = (s + lane + min(shift, N)) % N; ...

    With an anchor, a shift found at run time aligns the body; the last slots wrap around to take the scalar remainder
    and the scalar head (after nvFuser). A tensor at another phase gets narrower accesses. Legal because lanes are
    independent but for a thread's own buffers, whose accesses keep their order.
    """
    body = ir.expand(kernel.body, lambda stmt: _split_edges(stmt) if isinstance(stmt, ir.Lanes) else (stmt,))
    return replace(kernel, body=simplify_body(body))


def widest(address: Index, count: int, dtype: DType) -> int:
    """The most elements that one access can move, in a run of `count` from element `address`."""
    return math.gcd(address.divisor, count, ir.WIDEST_ACCESS // dtype.itemsize)


def _for_all_lanes(condition: Index, lane: Var) -> Index | None:
    """The condition without the lane, if it is the same for all of them."""
    if lane not in condition.leaves:
        return condition
    coarse = condition // lane.extent
    return None if lane in coarse.leaves else coarse * lane.extent


def _lane_loop(lane: Var, body: ir.Body) -> ir.Body:
    return (ir.For(lane, lane.extent, body, "lanes"),) if body and lane.hi else scoped(body)


def _split_edges(loop: ir.Lanes) -> ir.Body:
    lane, slot = loop.lane, loop.start + loop.lane.index
    shift, head = Var("shift", 1 if loop.anchor is None else lane.extent), list[ir.Stmt]()
    if loop.anchor is not None and shift.hi:
        head.append(ir.Let(shift, ir.IndexValue(-loop.anchor % lane.extent, DType.I32)))
    # The shift is minus the anchor plus whole vectors, which move no run off its alignment.
    known: dict[Symbol, Index] = {shift: -(loop.anchor or ZERO)}
    wide = _Widener(lane, known).widen(ir.substitute(loop.body, loop.column, slot + shift.index))
    uniform = None if shift.hi else _for_all_lanes(loop.length - 1 - slot, lane)
    if loop.inside or uniform is not None:
        return scoped((*head, ir.If((ZERO if loop.inside or uniform is None else uniform,), wide)))
    rotated = slot + minimum(shift.index, loop.length)
    column = rotated - loop.length * step(rotated - loop.length) if shift.hi else slot
    edge = (ir.Let(loop.column, ir.IndexValue(column, DType.I64)), *loop.body)
    scalar = _lane_loop(lane, (ir.If((loop.length - 1 - slot,), edge),))
    return scoped((*head, ir.If((loop.length - loop.start - shift.index - lane.extent,), wide, scalar)))


@dataclass(frozen=True)
class _AccessRun:
    """Accesses that, over all lanes, cover `count` consecutive elements from `first`."""

    members: tuple[int, ...]  # positions in the loop's body
    first: Index
    count: int
    width: int


class _Widener:
    def __init__(self, lane: Var, known: dict[Symbol, Index]) -> None:
        self.lane, self.known = lane, known
        self.before: list[ir.Stmt] = []
        self.after: list[ir.Stmt] = []
        self.temporaries = 0

    def widen(self, body: ir.Body) -> ir.Body:
        rest: list[ir.Stmt | None] = list(self._hoist_invariants(body) if self.lane.hi else body)
        inner = {stmt.target for stmt in rest if isinstance(stmt, ir.Let)}
        loads = {
            i: s.value for i, s in enumerate(rest) if isinstance(s, ir.Let | ir.Store) and isinstance(s.value, ir.Load)
        }
        for run in (*self._runs(loads, inner), *self._stretched_runs(loads, inner)):
            self._load(run, rest, loads)
        stores = {
            i: ir.Load(s.buffer, s.index, s.guard)
            for i, s in enumerate(rest)
            if isinstance(s, ir.Store) and s.rank is None
        }
        for run in self._runs(stores, inner):
            self._store(run, rest)
        return (*self.before, *_lane_loop(self.lane, tuple(stmt for stmt in rest if stmt)), *self.after)

    def _hoist_invariants(self, body: ir.Body) -> Iterator[ir.Stmt]:
        """Move what all lanes share before the loop, and yield the rest."""
        varying: set[object] = {self.lane, *(stmt.buffer for stmt in body if isinstance(stmt, ir.Store))}
        reread = {load.buffer for stmt in body for load in ir.loads(stmt)}
        for stmt in body:
            assert isinstance(stmt, ir.Let | ir.Store)
            if isinstance(stmt.value, ir.Load) and stmt.value.guard:
                guard = tuple(_for_all_lanes(condition, self.lane) or condition for condition in stmt.value.guard)
                stmt = replace(stmt, value=replace(stmt.value, guard=guard))
            own_place = isinstance(stmt, ir.Store) and (
                stmt.buffer in reread or any(index.leaves & varying for index in (stmt.index[0], *stmt.guard))
            )
            if own_place or not varying.isdisjoint(_mentions(stmt.value)):
                varying.add(stmt.target if isinstance(stmt, ir.Let) else stmt.buffer)
                yield stmt
            else:
                self.before.append(stmt)

    def _widenable(self, accesses: dict[int, ir.Load], inner: set[ir.Ref | Var]) -> Iterator[tuple[int, ir.Load]]:
        """Those of memory whose guard is the same in all lanes, and that need no value of the loop's own."""
        for position, access in accesses.items():
            if access.buffer.scope is not ir.Scope.THREAD:
                guarded_by = {leaf for condition in access.guard for leaf in condition.leaves}
                if self.lane not in guarded_by and inner.isdisjoint(access.index[0].leaves | guarded_by):
                    yield position, access

    def _runs(self, accesses: dict[int, ir.Load], inner: set[ir.Ref | Var]) -> Iterator[_AccessRun]:
        families: dict[tuple[ir.Buffer, ir.Indices, int, Index], dict[int, list[int]]] = {}
        for position, access in self._widenable(accesses, inner):
            (index,) = access.index
            stride = (index.stride(self.lane) or ZERO).value if self.lane.hi else 1
            if stride and abs(stride) <= LONGEST_STRIDE:
                base = index - self.lane.index * stride - index.constant
                family = families.setdefault((access.buffer, access.guard, stride, base), {})
                family.setdefault(index.constant, []).append(position)
        for (buffer, _, stride, base), members in families.items():
            while members:
                start = min(members)
                if not self.lane.hi:  # with one lane, any neighbours make a run
                    stride = next(n for n in range(1, len(members) + 1) if start + n not in members)
                has_gaps = any(start + offset not in members for offset in range(abs(stride)))
                start -= start % abs(stride) if has_gaps else 0
                taken = [members.pop(start + offset, []) for offset in range(abs(stride))]
                first, count = base + start + min(stride, 0) * self.lane.hi, abs(stride) * (self.lane.hi + 1)
                width = self._width(buffer, first, count)
                if has_gaps:  # as in three channels of four: each vector must hold an element that is needed
                    width = min(width, buffer.whole_vectors)
                    width = width if width >= abs(stride) and width * sum(map(bool, taken)) > abs(stride) else 1
                if width > 1:
                    yield _AccessRun(tuple(itertools.chain(*taken)), first, count, width)

    def _stretched_runs(self, loads: dict[int, ir.Load], inner: set[ir.Ref | Var]) -> Iterator[_AccessRun]:
        """Loads in which neighbouring lanes share each element, as when unpacking or upsampling."""
        lanes = self.lane.hi + 1
        for position, load in self._widenable(loads, inner):
            for repeats in (n for n in range(2, lanes) if lanes % n == 0) if load.index[0].arguments else ():
                first = load.index[0] - self.lane.index // repeats
                if self.lane not in first.leaves and (width := self._width(load.buffer, first, lanes // repeats)) > 1:
                    yield _AccessRun((position,), first, lanes // repeats, width)

    def _width(self, buffer: ir.Buffer, first: Index, count: int) -> int:
        return widest((buffer.phase + first).substitute(self.known), count, buffer.dtype)

    def _temporary(self, stem: str, dtype: DType, count: int, packed: bool) -> ir.Buffer:
        self.temporaries += 1
        buffer = ir.Buffer(f"{stem}_vec{self.temporaries}", dtype, ir.Scope.THREAD, packed)
        self.before.append(ir.Alloc(buffer, (const(count),)))
        return buffer

    def _load(self, run: _AccessRun, body: list[ir.Stmt | None], loads: dict[int, ir.Load]) -> None:
        source, stmt = loads[run.members[0]], body[run.members[0]]
        if len(run.members) == 1 and isinstance(stmt, ir.Store) and self._takes_copy(stmt, source, run):
            buffer, start = stmt.buffer, stmt.index[0] - (source.index[0] - run.first)
            body[run.members[0]] = None
        else:
            buffer, start = self._temporary(source.buffer.name, source.dtype, run.count, packed=True), ZERO
            for position in run.members:
                user = body[position]
                assert isinstance(user, ir.Let | ir.Store)
                body[position] = replace(user, value=ir.Load(buffer, (loads[position].index[0] - run.first,)))
        copies = [
            ir.Copy(buffer, (start + offset,), ir.Load(source.buffer, (run.first + offset,)), run.width)
            for offset in range(0, run.count, run.width)
        ]
        self.before.append(ir.If(source.guard, tuple(copies)))

    def _takes_copy(self, store: ir.Store, source: ir.Load, run: _AccessRun) -> bool:
        """Whether the run can go straight to where the loop would put it, lane by lane."""
        start = store.index[0] - (source.index[0] - run.first)
        if store.buffer.dtype is not source.dtype or self.lane in start.leaves or start.divisor % run.width:
            return False
        if store.buffer.shared:
            whole = run.width * source.dtype.itemsize == ir.WIDEST_ACCESS
            return whole and source.buffer.scope is ir.Scope.GRID and not source.guard
        return store.buffer.packed

    def _store(self, run: _AccessRun, body: list[ir.Stmt | None]) -> None:
        stores = [stmt for position in run.members if isinstance(stmt := body[position], ir.Store)]
        target = stores[0].buffer
        buffer = self._temporary(target.name, target.dtype.compute, run.count, packed=False)
        for position, store in zip(run.members, stores, strict=True):
            body[position] = ir.Store(buffer, (store.index[0] - run.first,), store.value)
        copies = tuple(
            ir.Copy(target, (run.first + offset,), ir.Load(buffer, (const(offset),)), run.width)
            for offset in range(0, run.count, run.width)
        )
        self.after += [ir.If(stores[0].guard, copies)] if stores[0].guard else copies


def _mentions(expr: ir.Expr) -> Iterator[object]:
    for part in ir.subexpressions(expr):
        if isinstance(part, ir.Ref):
            yield part
        elif isinstance(part, ir.IndexValue):
            yield from part.index.leaves
        elif isinstance(part, ir.Load):
            yield part.buffer
            for index in part.index + part.guard:
                yield from index.leaves
