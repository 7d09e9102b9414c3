from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from ...core.dtypes import BOOL, I64
from ...core.index import ONE, ZERO, Index, Var
from .. import ir

WORDS = 4  # that one Philox call gives
_DEEPEST_SUM = 8  # a counter under more additions is left alone, which keeps this pass linear


def share_random(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Spell the counters of a vector so that the CUDA compiler sees that four lanes make one Philox call.

        for lane in 8:                          for lane in 8:
            w = philox(seed, n + lane)    ->        w = philox(seed, ((n + lane // 4 * 4) & ~3) | lane % 4)

    That holds where 4 is known to divide `n`. Elsewhere a lane picks between that call and the next, so 8 lanes make 3.
    """
    if not any(_draws(stmt) for stmt in ir.walk(kernel.body)):
        return kernel
    multiples, names = _Multiples(kernel.body), (f"draw{number}" for number in itertools.count(1))

    def change(stmt: ir.Stmt) -> ir.Body:
        if isinstance(stmt, ir.For) and stmt.kind == "lanes" and stmt.var.hi + 1 >= WORDS:
            return (replace(stmt, body=_LaneSharer(stmt, multiples, names).body()),)
        return (stmt,)

    return replace(kernel, body=ir.expand(kernel.body, change))


def _draws(stmt: ir.Stmt) -> bool:
    parts = ir.subexpressions(stmt.value) if isinstance(stmt, ir.Let | ir.Store) else ()
    return any(isinstance(part, ir.Operation) and part.op == "philox" for part in parts)


class _Multiples:
    """Which of 1, 2 and 4 is known to divide each i64 of a kernel. Wrapping changes none of that."""

    def __init__(self, body: ir.Body) -> None:
        self._known: dict[ir.Ref | ir.Buffer, int] = {}
        self._settled = False
        for stmt in ir.walk(body):
            for store in ir.stores(stmt):
                self._note(store.buffer, store.value)
            if isinstance(stmt, ir.Let) and isinstance(stmt.target, ir.Ref):
                self._note(stmt.target, stmt.value)
        self._settled = True

    def _note(self, place: ir.Ref | ir.Buffer, value: ir.Expr) -> None:
        self._known[place] = math.gcd(self._known.get(place, WORDS), self.of(value))

    def of(self, expr: ir.Expr) -> int:
        if expr.dtype is not I64:
            return 1
        match expr:
            case ir.Literal(number):
                return math.gcd(int(number), WORDS)
            case ir.IndexValue(index):
                return math.gcd(index.divisor, WORDS)
            case ir.Ref():
                return self._known.get(expr, 1)
            case ir.Load(buffer) if buffer.scope is ir.Scope.THREAD and self._settled:  # every store has been seen
                return self._known.get(buffer, 1)
            case ir.Operation("add" | "sub", _, args):
                return math.gcd(*map(self.of, args))
            case ir.Operation("mul", _, args):
                return math.gcd(math.prod(map(self.of, args)), WORDS)
        return 1


class _LaneSharer:
    """Rewrites one loop over lanes."""

    def __init__(self, loop: ir.For, multiples: _Multiples, names: Iterator[str]) -> None:
        self._loop, self._lane, self._multiples, self._names = loop, loop.var, multiples, names
        self._lets = {stmt.target: stmt.value for stmt in ir.walk(loop.body) if isinstance(stmt, ir.Let)}
        self._written = {store.buffer for stmt in ir.walk(loop.body) for store in ir.stores(stmt)}
        self._new: list[ir.Stmt] = []

    def body(self) -> ir.Body:
        for stmt in self._loop.body:
            if isinstance(stmt, ir.Let | ir.Store):
                stmt = replace(stmt, value=self._shared(stmt.value))
            self._new.append(stmt)
        return tuple(self._new)

    def _shared(self, expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Operation):
            return expr
        expr = replace(expr, args=tuple(map(self._shared, expr.args)))
        if expr.op != "philox" or not self._is_steady(expr.args[0]) or not (first := self._first(expr.args[1])):
            return expr
        seed, lane = expr.args[0], self._lane.index

        def call(ahead: int, word: ir.Expr) -> ir.Expr:
            inside = _do("add", first, ir.IndexValue(lane // WORDS * WORDS + ahead, I64))
            return _do("philox", seed, _do("or", _do("and", inside, ir.Literal(-WORDS, I64)), word))

        own, last = ir.IndexValue(lane % WORDS, I64), ir.Literal(WORDS - 1, I64)
        if self._multiples.of(first) == WORDS:
            return call(0, own)
        place = self._named(_do("add", _do("and", first, last), own))
        # Both get names, since a call under a condition would not be shared.
        near, far = (self._named(call(ahead, _do("and", place, last))) for ahead in (0, WORDS))
        return _do("where", ir.Operation("le", BOOL, (place, last)), near, far)

    def _named(self, value: ir.Expr) -> ir.Ref:
        self._new.append(ir.Let(name := ir.Ref(next(self._names), I64), value))
        return name

    def _moves(self, index: Index) -> bool:
        return any(leaf == self._lane or (isinstance(leaf, Var) and leaf in self._lets) for leaf in index.leaves)

    def _is_steady(self, expr: ir.Expr) -> bool:
        """Whether all lanes have the same value. The vectorizer has moved every name for such a value out."""
        match expr:
            case ir.IndexValue(index):
                return not self._moves(index)
            case ir.Load(buffer, index, guard):
                return buffer not in self._written and not any(map(self._moves, index + guard))
            case ir.Operation():
                return all(map(self._is_steady, expr.args))
        return expr not in self._lets

    def _first(self, counter: ir.Expr, depth: int = 0) -> ir.Expr | None:
        """The counter of lane 0, if each later lane's is one more."""
        match counter:
            case _ if depth > _DEEPEST_SUM or counter.dtype is not I64:
                return None
            case ir.Ref() if counter in self._lets:
                return self._first(self._lets[counter], depth + 1)
            case ir.IndexValue(index) if index.stride(self._lane) == ONE:
                first = index.substitute({self._lane: ZERO})
                return None if self._moves(first) else ir.IndexValue(first, I64)
            case ir.Operation("add" | "sub" as op, _, (a, b)) if self._is_steady(b):
                return (start := self._first(a, depth + 1)) and _do(op, start, b)
            case ir.Operation("add", _, (a, b)) if self._is_steady(a):
                return (start := self._first(b, depth + 1)) and _do("add", a, start)
        return None


def _do(op: str, *args: ir.Expr) -> ir.Operation:
    return ir.Operation(op, I64, args)
