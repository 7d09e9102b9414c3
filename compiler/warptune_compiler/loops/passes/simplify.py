from __future__ import annotations

from dataclasses import replace
from typing import assert_never

from ...core.index import never_negative
from .. import ir


def simplify(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Drop guards that the ranges of their variables decide, and the code that they rule out.

        if 128*i + tx < 1024:
            y[...] = ...           ->    y[...] = ...        (i < 8, tx < 128)

    Indices need no work: they are canonical from birth.
    """
    return replace(kernel, body=simplify_body(kernel.body))


def simplify_body(body: ir.Body) -> ir.Body:
    return tuple(new for stmt in body for new in _simplified(stmt))


def scoped(body: ir.Body) -> ir.Body:
    """`body`, made safe to splice among other statements."""
    return (ir.Block(body),) if any(isinstance(stmt, ir.Let | ir.Alloc) for stmt in body) else body


def _open(conditions: ir.Indices) -> ir.Indices:
    return tuple(dict.fromkeys(condition for condition in conditions if not never_negative(condition)))


def _simplified(stmt: ir.Stmt) -> ir.Body:
    match stmt:
        case ir.If():
            conditions = _open(stmt.conditions)
            if any(condition.hi < 0 for condition in conditions):
                return scoped(simplify_body(stmt.otherwise))
            if not conditions:
                return scoped(simplify_body(stmt.body))
            body, otherwise = simplify_body(stmt.body), simplify_body(stmt.otherwise)
            return (ir.If(conditions, body, otherwise),) if body or otherwise else ()
        case ir.For() if stmt.stop.hi <= stmt.var.lo:
            return ()
        case ir.For() | ir.Lanes() | ir.Block():
            simpler = ir.map_bodies(stmt, simplify_body)
            return (simpler,) if any(ir.bodies(simpler)) else ()
        case ir.Let(value=ir.Load(guard=guard) as load) | ir.Store(value=ir.Load(guard=guard) as load) if guard:
            return (replace(stmt, value=replace(load, guard=_open(guard))),)
        case ir.Let() | ir.Store() | ir.Alloc() | ir.Copy() | ir.Prefetch():
            return (stmt,)
        case ir.AllReduce() | ir.Barrier() | ir.KeepPacked() | ir.Signal():
            return (stmt,)
    assert_never(stmt)
