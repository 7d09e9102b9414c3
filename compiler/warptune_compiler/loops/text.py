"""Prints loop IR like Python."""

from __future__ import annotations

from collections.abc import Iterator
from typing import assert_never

from ..core.index import Index
from . import ir


def format_kernel(kernel: ir.LoopKernel) -> str:
    cluster = f", cluster={kernel.cluster}" if kernel.cluster > 1 else ""
    head = f"kernel {kernel.name}(blocks={kernel.block.extent}, threads={kernel.threads}{cluster}):"
    return "\n".join([head, *_indented(kernel.body)]) + "\n"


def _indented(body: ir.Body) -> list[str]:
    return [f"    {line}" for stmt in body for line in _lines(stmt)] or ["    pass"]


def _condition(conditions: ir.Indices) -> str:
    def one(index: Index) -> str:
        smaller = Index(tuple((m, -c) for m, c in index.folded.terms if c < 0 and m))
        return f"{smaller} < {index.folded + smaller + 1}" if smaller.terms else f"{index} >= 0"

    return " and ".join(map(one, conditions))


def _access(buffer: ir.Buffer, index: ir.Indices, width: int = 1) -> str:
    return f"{buffer.name}[{', '.join(map(str, index))}{f' :+ {width}' if width > 1 else ''}]"


def _expr(expr: ir.Expr, width: int = 1) -> str:
    match expr:
        case ir.Literal():
            return repr(expr.number)
        case ir.Ref():
            return expr.name
        case ir.IndexValue():
            return str(expr.index)
        case ir.Operation():
            return f"{expr.dtype if expr.op == 'cast' else expr.op}({', '.join(map(_expr, expr.args))})"
        case ir.Load():
            guard = f" if {_condition(expr.guard)} else 0" if expr.guard else ""
            return _access(expr.buffer, expr.index, width) + guard
    assert_never(expr)


def _lines(stmt: ir.Stmt) -> Iterator[str]:
    match stmt:
        case ir.Let():
            yield f"{stmt.target.name} = {_expr(stmt.value)}"
        case ir.Store():
            guard = "".join(f" if {condition} >= 0" for condition in stmt.guard)
            block = "" if stmt.rank is None else f"block({stmt.rank})."
            yield f"{block}{_access(stmt.buffer, stmt.index)} {'+=' if stmt.adds else '='} {_expr(stmt.value)}{guard}"
        case ir.Copy():
            yield f"{_access(stmt.buffer, stmt.index, stmt.width)} = {_expr(stmt.value, stmt.width)}"
        case ir.Prefetch():
            yield f"prefetch {stmt.buffer.name}[{stmt.offset} :+ {stmt.count}]"
        case ir.Alloc():
            yield f"alloc {_access(stmt.buffer, stmt.shape)}: {stmt.buffer.dtype} @ {stmt.buffer.scope.name.lower()}"
        case ir.For():
            start = f"{stmt.var.lo}, " if stmt.var.lo else ""
            yield f"for {stmt.var} in {'range' if stmt.kind == 'serial' else stmt.kind}({start}{stmt.stop}):"
            yield from _indented(stmt.body)
        case ir.Lanes():
            bound = "" if stmt.inside else f" if {stmt.column} < {stmt.length}"
            column = f"{stmt.column} = {stmt.start + stmt.lane.index}"
            yield f"for {stmt.lane} in vector({stmt.lane.extent}) with {column}{bound}:"
            yield from _indented(stmt.body)
        case ir.If():
            yield f"if {_condition(stmt.conditions)}:"
            yield from _indented(stmt.body)
            if stmt.otherwise:
                yield "else:"
                yield from _indented(stmt.otherwise)
        case ir.Block():
            yield "block:" if stmt.budget is None else f"block(unroll={stmt.budget}):"
            yield from _indented(stmt.body)
        case ir.AllReduce():
            states = [f"{r.kind}({', '.join(_access(b, (stmt.slot,)) for b in buffers)})" for r, buffers in stmt.states]
            yield f"all_reduce {', '.join(states)} across {stmt.team.size} threads @ {stmt.scope.name.lower()}"
        case ir.Barrier():
            yield f"barrier @ {stmt.scope.name.lower()}"
        case ir.KeepPacked():
            yield f"keep_packed({stmt.buffer.name})"
        case ir.Signal():
            yield f"{stmt.name}()"
        case _:
            assert_never(stmt)
