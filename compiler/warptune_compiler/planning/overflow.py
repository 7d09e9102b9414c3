"""Decides whether an index is small enough to use as it is.

Canonical indices multiply sizes out, so each reshape of a transposed tensor can make the terms larger by a factor of
a size, though their sum stays small, and can double their number.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..core.index import Apply, Atom, Index, Symbol, Var
from ..graph.nodes import Node
from ..graph.size_limits import MOST_POINTS

MOST_ATOMS = 256  # of an index written out in full. Not measured; those of real ops have a few dozen
SAFE = 2**60  # leaves room in 64 bits for the threads that overhang a domain
_HUGE = 2**64


class OverflowCheck:
    """An index is safe if the magnitudes of its terms, and of those inside its quotients, add up to at most `SAFE`.

    Intervals settle that for fixed sizes. Dynamic sizes are limited only in their product, by `MOST_POINTS`, so the
    terms are compared with the largest tensor at the extremes: every size 1, each one huge, and all huge. A term
    of higher degree in some size shows there.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._shapes = {node.shape for node in nodes}
        self._probes: dict[frozenset[Symbol], _Probe] = {}

    def is_safe(self, index: Index) -> bool:
        if index.atom_count > MOST_ATOMS:
            return False
        return index.peak <= SAFE or all(probe.passes(index) for probe in self._probes_for(index))

    def _probes_for(self, index: Index) -> Iterator[_Probe]:
        sizes = frozenset(
            size for leaf in index.leaves for size in (leaf.extent.leaves if isinstance(leaf, Var) else (leaf,))
        )
        for huge in {frozenset(), sizes, *(frozenset([size]) for size in sizes)}:
            if huge not in self._probes:
                self._probes[huge] = _Probe(huge, self._shapes)
            yield self._probes[huge]


class _Probe:
    """Bounds on magnitudes at one choice of sizes."""

    def __init__(self, huge: Iterable[Symbol], shapes: Iterable[tuple[Index, ...]]) -> None:
        self._symbols = defaultdict(lambda: 1, {size.name: _HUGE for size in huge})
        self._most = max(math.prod(map(self._size, shape)) for shape in shapes) * SAFE // MOST_POINTS
        self._bounds: dict[Atom, int] = {}

    def passes(self, index: Index) -> bool:
        return self._sum(index) <= self._most and all(arg.peak <= SAFE or self.passes(arg) for arg in index.arguments)

    def _size(self, index: Index) -> int:
        return abs(index.evaluate(self._symbols)) or 1

    def _sum(self, index: Index) -> int:
        return sum(abs(coefficient) * math.prod(map(self._bound, atoms)) for atoms, coefficient in index.terms)

    def _bound(self, atom: Atom) -> int:
        if atom not in self._bounds:
            match atom:
                case Apply(function="div", args=(dividend, divisor)) if not atom.on_host:
                    bound = -(-self._sum(dividend) // self._size(divisor))
                case Apply() if not atom.on_host:
                    bound = 1 if atom.function == "step" else max(map(self._sum, atom.args))
                case _:
                    bound = self._size(atom.extent if isinstance(atom, Var) else atom.index)
            self._bounds[atom] = bound
        return self._bounds[atom]
