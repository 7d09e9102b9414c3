from __future__ import annotations

from typing import assert_never

from ...core.errors import CompilerBug
from ...core.index import Index, Symbol, Var
from .. import ir
from .buffers import variables

MOST_THREAD_ELEMENTS = 4096  # far above any legal schedule, so more means that a pass failed to shrink a buffer


def verify(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Check that variables are bound, that a thread's buffers are small, and that all threads reach each barrier."""

    def visit(body: ir.Body, bound: set[Symbol], uniform: set[Symbol], diverged: bool) -> None:
        def check(index: Index) -> Index:
            if unbound := [leaf for leaf in index.leaves if isinstance(leaf, Var) and leaf not in bound]:
                raise CompilerBug(f"{kernel.name}: {unbound[0]} is not bound in {index}")
            return index

        for stmt in body:
            ir.map_own_indices(stmt, check)
            match stmt:
                case ir.Let(Var() as var, value):
                    bound = bound | {var}
                    if isinstance(value, ir.IndexValue) and variables([value.index]) <= uniform:
                        uniform = uniform | {var}
                case ir.Alloc(buffer, shape) if not buffer.shared and shape[0].hi > MOST_THREAD_ELEMENTS:
                    raise CompilerBug(f"{kernel.name}: each thread would hold {shape[0]} elements of {buffer.name}")
                case ir.Barrier() if diverged:
                    raise CompilerBug(f"{kernel.name}: only some threads reach a barrier")
                case ir.For(var):
                    visit(stmt.body, bound | {var}, uniform | {var}, diverged or not variables([stmt.stop]) <= uniform)
                case ir.If():
                    for branch in (stmt.body, stmt.otherwise):
                        visit(branch, bound, uniform, diverged or not variables(stmt.conditions) <= uniform)
                case ir.Block():
                    visit(stmt.body, bound, uniform, diverged)
                case ir.Lanes() | ir.AllReduce():
                    raise CompilerBug(f"{kernel.name}: {type(stmt).__name__} was not lowered")
                case ir.Let() | ir.Store() | ir.Alloc() | ir.Copy() | ir.Prefetch():
                    pass
                case ir.Barrier() | ir.KeepPacked() | ir.Signal():
                    pass
                case _:
                    assert_never(stmt)

    visit(kernel.body, {kernel.block, kernel.thread}, {kernel.block}, False)
    return kernel
