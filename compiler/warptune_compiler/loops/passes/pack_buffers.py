from __future__ import annotations

from dataclasses import dataclass, replace

from ...core.index import ZERO, Index, const, term_bounds
from .. import ir
from .buffers import accesses, relocated


@dataclass(frozen=True)
class _Axis:
    size: int
    coefficients: dict[int, int] | None = None  # old to new
    least: int = 0

    def place(self, index: Index) -> Index:
        if self.coefficients is None:
            return index - self.least
        return Index(tuple([(m, self.coefficients[c]) for m, c in index.terms]))


def pack_buffers(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Close the holes that the dropped terms left, and give each buffer one axis of its final size.

        alloc t[512, 1024]                     alloc t[32]
        t[0, 128*j + k]  (j < 8, k < 4)   ->   t[4*j + k]

    A coefficient is renumbered only if it exceeds the largest sum of the terms below it, in every access.
    """
    found = accesses(kernel.body)
    layouts: dict[str, list[tuple[_Axis, int]]] = {}

    def resize(stmt: ir.Stmt) -> ir.Body:
        if not isinstance(stmt, ir.Alloc) or stmt.buffer.laid_out:
            return (stmt,)
        if stmt.buffer.name not in found:
            return ()
        axes = [_pack_axis(indices) for indices in zip(*found[stmt.buffer.name], strict=True)]
        size, layouts[stmt.buffer.name] = 1, []
        for number, axis in reversed(list(enumerate(axes))):
            size += stmt.pad if number == 0 else 0
            layouts[stmt.buffer.name].insert(0, (axis, size))
            size *= axis.size
        return (ir.Alloc(stmt.buffer, (const(size),)),)

    def move(name: str, index: ir.Indices) -> ir.Indices:
        return (sum((axis.place(i) * stride for i, (axis, stride) in zip(index, layouts[name], strict=True)), ZERO),)

    body = ir.expand(kernel.body, resize)
    return replace(kernel, body=relocated(body, {name: found[name] for name in layouts}, move))


def _pack_axis(indices: tuple[Index, ...]) -> _Axis:
    least, most = min(index.lo for index in indices), max(index.hi for index in indices)
    plain = _Axis(most - least + 1, least=least)
    terms = [term for index in indices for term in index.terms]
    if any(not m or c < 0 or min(atom.lo for atom in m) < 0 for m, c in terms):
        return plain
    coefficients: dict[int, int] = {}

    def largest_sum(new: bool) -> int:
        below = [[(m, coefficients[c] if new else c) for m, c in i.terms if c in coefficients] for i in indices]
        return max(term_bounds(terms)[1] for terms in below)

    old_base = new_base = 1
    for coefficient in sorted({c for _, c in terms}):
        if coefficient > largest_sum(new=False):
            old_base, new_base = coefficient, largest_sum(new=True) + 1
        if coefficient % old_base:
            return plain
        coefficients[coefficient] = coefficient // old_base * new_base
    return _Axis(largest_sum(new=True) + 1, coefficients)
