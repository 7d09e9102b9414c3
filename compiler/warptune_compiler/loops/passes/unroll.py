from __future__ import annotations

from dataclasses import replace

from ...core.index import const
from .. import ir
from .simplify import scoped, simplify_body

MOST_TRIPS = 50  # not measured


def unroll(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Copy out constant loops of at most 50 trips, innermost first (after CINN's unroller).

        for i in range(2, 5):
            y[i] = x[i]           ->     y[2] = x[2]; y[3] = x[3]; y[4] = x[4]

    A tagged loop always goes. A serial one goes if it holds no rolled loop and its trips times its stores fit the
    budget of the nearest block that sets one. Each copy binds its names in a scope of its own.
    """
    return replace(kernel, body=_unroll(kernel.body, budget=0)[0])


def _unroll(body: ir.Body, budget: int) -> tuple[ir.Body, int, bool]:
    """The new body, its stores, and whether a rolled loop remains in it."""
    result: list[ir.Stmt] = []
    stores, rolled = 0, False
    for stmt in body:
        if not isinstance(stmt, ir.For | ir.If | ir.Block):
            result.append(stmt)
            stores += len(ir.stores(stmt))
            continue
        inner_budget = stmt.budget if isinstance(stmt, ir.Block) and stmt.budget is not None else budget
        inner, cost, stays = _unroll(stmt.body, inner_budget)
        new: ir.Body = (replace(stmt, body=inner),)
        if isinstance(stmt, ir.If):
            otherwise, other_cost, other_stays = _unroll(stmt.otherwise, budget)
            new, cost, stays = (ir.If(stmt.conditions, inner, otherwise),), max(cost, other_cost), stays or other_stays
        elif isinstance(stmt, ir.For) and stmt.kind != "lanes":
            values = range(stmt.var.lo, stmt.stop.constant)
            short = stmt.stop.is_constant and len(values) <= MOST_TRIPS
            if short and (stmt.kind == "tagged" or (not stays and len(values) * cost <= budget)):
                copies = [simplify_body(ir.substitute(inner, stmt.var, const(value))) for value in values]
                new, cost = tuple(copied for copy in copies for copied in scoped(copy)), cost * len(values)
            else:
                stays = True
        result += new
        stores, rolled = stores + cost, rolled or stays
    return tuple(result), stores, rolled
