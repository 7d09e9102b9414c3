"""The limits on a call's sizes that keep all index arithmetic within 64 bits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import assert_never

from ..core.index import Apply, Atom, Index, Var
from .nodes import Concat, Constant, Gather, Input, Iota, Map, Node, Put, Reduce, RowWise, Scalar, View

MOST_POINTS = 2**46  # in any tensor, even one that is never stored. `planning/overflow.py` relies on it
_MOST_SUM = 2**62


@dataclass(frozen=True)
class SizeLimit:
    """The product of the factors' magnitudes, with 0 counted as 1, is at most `most`.

    It is not multiplied out, so that C can test it in floating point without overflowing.
    """

    factors: tuple[Index, ...]
    most: int
    message: str

    def holds(self, symbols: Mapping[str, int]) -> bool:
        return math.prod(abs(factor.evaluate(symbols)) or 1 for factor in self.factors) <= self.most

    @property
    def always_holds(self) -> bool:
        return math.prod(max(-factor.lo, factor.hi, 1) for factor in self.factors) <= self.most


def size_limits(nodes: Sequence[Node], others: Iterable[Index]) -> tuple[SizeLimit, ...]:
    """For these nodes and other expressions of sizes. Each limit is safe to compute once those before it hold."""
    shapes = dict.fromkeys(node.shape for node in nodes)
    indices = [*others, *(extent for shape in shapes for extent in shape)]
    for node in nodes:
        match node:
            case View() | Put():
                indices += [Index(tuple((m, c) for m, c in coord.terms if _on_host(m))) for coord in node.coords]
            case Iota():
                indices.append(node.value)
            case Map() | Input() | Constant() | Scalar() | Concat() | Gather() | Reduce() | RowWise():
                pass
            case _:
                assert_never(node)
    seen: set[Index] = set()
    limits = [limit for index in indices for limit in _term_limits(index, seen)]
    message = "a tensor of the program, perhaps an intermediate one, would have more than 2^46 elements"
    limits += [SizeLimit(shape, MOST_POINTS, message) for shape in shapes]
    return tuple(limit for limit in dict.fromkeys(limits) if not limit.always_holds)


def _on_host(atoms: Iterable[Atom]) -> bool:
    return all(atom.on_host for atom in atoms)


def _term_limits(index: Index, seen: set[Index]) -> Iterator[SizeLimit]:
    if index in seen or all(isinstance(leaf, Var) and leaf.extent.is_constant for leaf in index.leaves):
        return
    seen.add(index)
    for atoms, coefficient in index.terms:
        calls = [atom for atom in atoms if isinstance(atom, Apply)]
        if atoms and _on_host(calls):
            for arg in (arg for call in calls for arg in call.args):
                yield from _term_limits(arg, seen)
            factors = tuple(atom.extent - 1 if isinstance(atom, Var) else atom.index for atom in atoms)
            most = _MOST_SUM // len(index.terms) // abs(coefficient)
            yield SizeLimit(factors, most, "an integer computed from the sizes would be too large for 64 bits")
