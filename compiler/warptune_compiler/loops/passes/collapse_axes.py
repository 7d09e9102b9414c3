from __future__ import annotations

from ...core.index import Symbol, Var
from .. import ir
from .buffers import drop_common_terms, variables


def collapse_axes(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Drop index terms that cannot change while a buffer is alive (after CINN's buffer-axis update).

        for j:                            for j:
            alloc a[4, n], b[4*n]             alloc a[4, n], b[4*n]
            a[i, j] = b[i*n + j]     ->       a[i, 0] = b[i*n]
            a[k, j] = b[k*n + j]              a[k, 0] = b[k*n]

    Legal because the loop over `j` encloses the alloc. A term that differs between the threads who share a buffer
    stays, and so does one that only says who owns it: that is `strip_offsets`' work.
    """
    counters: dict[str, set[Symbol]] = {}
    steady: dict[str, set[Symbol]] = {}

    def visit(body: ir.Body, loops: set[Symbol], bound: set[Symbol], uniform: set[Symbol]) -> None:
        for stmt in body:
            match stmt:
                case ir.Alloc(buffer):
                    counters[buffer.name] = loops
                    steady[buffer.name] = {ir.Scope.THREAD: bound, ir.Scope.BLOCK: uniform}.get(buffer.scope, loops)
                case ir.Let(Var() as var, value):
                    bound = bound | {var}
                    if isinstance(value, ir.IndexValue) and variables([value.index]) <= uniform:
                        uniform = uniform | {var}
                case ir.For(var):
                    visit(stmt.body, loops | {var}, bound | {var}, uniform | {var})
                case _:
                    for inner in ir.bodies(stmt):
                        visit(inner, loops, bound, uniform)

    visit(kernel.body, set(), {kernel.block, kernel.thread}, {kernel.block})
    return drop_common_terms(
        kernel, lambda buffer, used: used <= steady[buffer.name] and bool(used & counters[buffer.name])
    )
