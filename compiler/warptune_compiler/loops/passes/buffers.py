"""What the buffer passes share: finding a buffer's accesses, and removing the terms common to them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from ...core.index import Index, Symbol, Term, Var
from .. import ir

Accesses = dict[str, list[ir.Indices]]


def accesses(body: ir.Body) -> Accesses:
    """The distinct indices of each buffer that the kernel allocates and leaves the passes to lay out."""
    found: dict[str, dict[ir.Indices, None]] = {}
    for stmt in ir.walk(body):
        touched: list[ir.Load | ir.Store | ir.Copy] = [*ir.loads(stmt), *ir.stores(stmt)]
        for access in touched:
            if access.buffer.scope is not ir.Scope.GRID and not access.buffer.laid_out:
                found.setdefault(access.buffer.name, {})[access.index] = None
    return {name: list(indices) for name, indices in found.items()}


def fixed_variables(kernel: ir.LoopKernel, *sources: Var) -> set[Symbol]:
    """`sources`, and the variables that the kernel's outermost statements derive from them alone."""
    fixed: set[Symbol] = set(sources)
    for stmt in kernel.body:
        match stmt:
            case ir.Let(Var() as var, ir.IndexValue(index)) if variables([index]) <= fixed:
                fixed.add(var)
    return fixed


def variables(indices: Iterable[Index]) -> set[Symbol]:
    return {leaf for index in indices for leaf in index.leaves if isinstance(leaf, Var)}


def drop_common_terms(kernel: ir.LoopKernel, may_drop: Callable[[ir.Buffer, set[Symbol]], bool]) -> ir.LoopKernel:
    """Subtract, axis by axis, each term that all accesses have and whose variables `may_drop` accepts."""
    found = accesses(kernel.body)
    offsets: dict[str, list[Index]] = {}
    for stmt in ir.walk(kernel.body):
        if isinstance(stmt, ir.Alloc) and stmt.buffer.name in found:
            common = [_common_terms(axis) for axis in zip(*found[stmt.buffer.name], strict=True)]
            dropped = [[t for t in terms if may_drop(stmt.buffer, variables([Index((t,))]))] for terms in common]
            if any(dropped):
                offsets[stmt.buffer.name] = [Index(tuple(terms)) for terms in dropped]

    def move(name: str, index: ir.Indices) -> ir.Indices:
        return tuple([coord - offset for coord, offset in zip(index, offsets[name], strict=True)])

    return replace(kernel, body=relocated(kernel.body, {name: found[name] for name in offsets}, move))


def relocated(body: ir.Body, found: Accesses, move: Callable[[str, ir.Indices], ir.Indices]) -> ir.Body:
    """With each access in `found` at its new place, which is worked out once."""
    places = {(name, index): move(name, index) for name, indices in found.items() for index in indices}

    def place(buffer: ir.Buffer, index: ir.Indices) -> ir.Indices:
        return places[buffer.name, index] if buffer.name in found else index

    return ir.map_indices(body, lambda index: index, place) if places else body


def _common_terms(indices: tuple[Index, ...]) -> list[Term]:
    return [term for term in indices[0].terms if all(term in index.terms for index in indices[1:])]
