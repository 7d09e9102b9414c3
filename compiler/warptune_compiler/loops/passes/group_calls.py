from __future__ import annotations

from dataclasses import replace

from ...core.dtypes import DType
from ...core.index import const
from ...core.scalar import FAST_F64
from .. import ir

MOST_LANES = 4  # that are computed side by side, each with registers of its own; not measured
MOST_STATEMENTS = 200  # in a loop that is worth copying out


def group_calls(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Put a vector's calls of one f64 polynomial side by side, so that each coefficient is loaded once for them all.

        for lane in range(2):              a0 = x[0] / d; a1 = x[1] / d
            a = x[lane] / d         ->     e0 = erf(a0); e1 = erf(a1)
            y[lane] = erf(a)               y[0] = e0; y[1] = e1

    The CUDA compiler cannot, because a division ends its basic block. Legal because only pure values move: stores,
    and all that reads a buffer which the loop stores to, keep their order.
    """
    return replace(kernel, body=ir.expand(kernel.body, _grouped))


def _is_call(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Operation) and expr.op in FAST_F64 and expr.dtype is DType.F64


def _grouped(loop: ir.Stmt) -> ir.Body:
    if not isinstance(loop, ir.For) or loop.kind != "lanes" or len(loop.body) > MOST_STATEMENTS:
        return (loop,)
    plain = [
        s for s in loop.body if isinstance(s, ir.Store) or (isinstance(s, ir.Let) and isinstance(s.target, ir.Ref))
    ]
    if len(plain) < len(loop.body) or not any(_is_call(part) for s in plain for part in ir.subexpressions(s.value)):
        return (loop,)
    lanes = range(loop.var.lo, loop.stop.constant)
    groups = [lanes[first : first + MOST_LANES] for first in range(0, len(lanes), MOST_LANES)]
    return tuple(ir.Block(_Sorter(loop).side_by_side(group)) for group in groups)


class _Sorter:
    """A value's round is even between calls, and odd for a call. Within a round, calls of one function are adjacent."""

    def __init__(self, loop: ir.For) -> None:
        self.loop = loop
        self.stored = {stmt.buffer for stmt in loop.body if isinstance(stmt, ir.Store)}
        self.last = 2 * MOST_STATEMENTS**2  # the round of what must keep its order
        self.rounds: dict[ir.Expr, int] = {}
        self.names: dict[ir.Ref, ir.Ref] = {}
        self.placed: list[tuple[int, str, ir.Stmt]] = []

    def side_by_side(self, lanes: range) -> ir.Body:
        for lane in lanes:
            for stmt in ir.substitute(self.loop.body, self.loop.var, const(lane)):
                if isinstance(stmt, ir.Store):
                    value = self._renamed(stmt.value)
                    self.placed.append((self.last, "", replace(stmt, value=value)))
                elif isinstance(stmt, ir.Let) and isinstance(stmt.target, ir.Ref):
                    self.names[stmt.target] = self._let(self._renamed(stmt.value), stmt.target.name)
        return tuple(stmt for _, _, stmt in sorted(self.placed, key=lambda item: item[:2]))

    def _renamed(self, expr: ir.Expr) -> ir.Expr:
        """With each call, and its argument, in a statement of its own."""
        if isinstance(expr, ir.Ref):
            return self.names.get(expr, expr)
        if not isinstance(expr, ir.Operation):
            return expr
        args = tuple(map(self._renamed, expr.args))
        if not _is_call(expr):
            return replace(expr, args=args)
        return self._let(replace(expr, args=tuple(self._let(arg, "argument") for arg in args)), expr.op)

    def _let(self, value: ir.Expr, stem: str) -> ir.Ref:
        if isinstance(value, ir.Ref):
            return value
        parts = list(ir.subexpressions(value))
        after = max(self.rounds.get(part, 0) if isinstance(part, ir.Ref) else 0 for part in parts)
        number, function = after + after % 2, ""
        if after == self.last or any(isinstance(part, ir.Load) and part.buffer in self.stored for part in parts):
            number = self.last
        elif isinstance(value, ir.Operation) and _is_call(value):
            number, function = number + 1, value.op
        ref = ir.Ref(f"{stem}_at{len(self.placed)}", value.dtype)
        self.rounds[ref] = number
        self.placed.append((number, function, ir.Let(ref, value)))
        return ref
