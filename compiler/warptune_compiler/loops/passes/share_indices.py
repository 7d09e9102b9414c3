from __future__ import annotations

import itertools
from dataclasses import replace

from ...core.dtypes import DType
from ...core.index import Apply, Atom, Index, Var
from .. import ir

_STEMS = {"div": "quot", "mod": "rem"}


def share_indices(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Name each quotient, remainder and clamp once in a scope.

        a[(c // 7)*9 + c % 7] = b[c // 7]    ->    quot1 = c // 7; rem2 = c % 7; a[quot1*9 + rem2] = b[quot1]

    Printed as trees, nested reshapes would grow exponentially.
    """
    counter = itertools.count(1)

    def visit(body: ir.Body, outer: dict[Atom, Var]) -> ir.Body:
        named = dict(outer)
        result: list[ir.Stmt] = []

        def name(atom: Atom) -> Atom:
            if not isinstance(atom, Apply) or atom.on_host:
                return atom
            if atom not in named:
                value = Apply(atom.function, tuple(map(change, atom.args)), atom.lo, atom.hi)
                named[atom] = Var(f"{_STEMS.get(atom.function, 'edge')}{next(counter)}", atom.hi + 1, atom.lo)
                result.append(ir.Let(named[atom], ir.IndexValue(Index((((value,), 1),)), DType.I64)))
            return named[atom]

        def change(index: Index) -> Index:
            if not any(isinstance(atom, Apply) and not atom.on_host for m, _ in index.terms for atom in m):
                return index
            return Index.of([(tuple(sorted(map(name, m))), c) for m, c in index.folded.terms])

        for stmt in body:
            stmt = ir.map_own_indices(stmt, change)
            result.append(ir.map_bodies(stmt, lambda inner: visit(inner, named)))
        return tuple(result)

    return replace(kernel, body=visit(kernel.body, {}))
