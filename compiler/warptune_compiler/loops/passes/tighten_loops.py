from __future__ import annotations

from dataclasses import replace

from ...core.index import ZERO, minimum
from .. import ir


def tighten_loops(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Turn a guard around a rolled loop's whole body into the loop's bound, which saves a branch in every trip.

        for i in range(8):                 for i in range(min(8, (99 - tx) // 32 + 1)):
            if 32*i + tx < 100:     ->         ...
                ...

    Legal because a guard that falls as `i` rises never holds again once it has failed.
    """
    return replace(kernel, body=ir.expand(kernel.body, lambda stmt: (_tightened(stmt),)))


def _tightened(stmt: ir.Stmt) -> ir.Stmt:
    match stmt:
        case ir.For(var, stop, (ir.If((guard,), body, ()),), "serial") if stop.is_constant and var.lo == 0:
            step = (guard.stride(var) or ZERO).value
            if step and step < 0:
                return ir.For(var, minimum(stop, (guard - var.index * step) // -step + 1), body, "serial")
    return stmt
