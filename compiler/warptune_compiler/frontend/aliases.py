"""Which of a program's tensors would share memory in NumPy or PyTorch.

Terms are values, so `a += 1` gives only `a` a new one. In the libraries it also changes every alias and view of `a`.
Those become stale here, and a program that reads one is refused.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from ..core.index import ONE, ZERO, Index, never_negative
from ..language.extents import resolve
from ..language.faults import Fault, quote
from ..language.key import operation
from ..language.limits import MAX_OVERLAP_CHECKS, check_limit
from ..language.terms import TakeTerm, Term, ViewTerm

Path = tuple[Term, ...]
"""The views and reshapes that lead from a whole buffer to a part of it."""

_LONGEST_PATH = 8  # later steps are left out, which can only make two parts seem to overlap


@dataclass(frozen=True)
class Update:
    path: Path
    name: str
    line: int


@dataclass(frozen=True, eq=False)
class Array:
    """A tensor as the program holds it."""

    term: Term
    updates: list[Update] = field(default_factory=list)  # of its buffer, so shared with each alias and view
    seen: int = 0  # how many of them `term` accounts for
    path: Path = ()
    immutable: bool = False  # a NumPy scalar
    pair: bool = False  # PyTorch would give (values, indices)

    def view(self, term: Term) -> Array:
        """The array of `term`, which is this one's term or a view of it."""
        if self.immutable:
            return Array(term)
        steps, step = list[Term](), term
        while step is not self.term:
            steps.insert(0, step)
            step = step.args[0]
        return replace(self, term=term, path=(*self.path, *steps)[:_LONGEST_PATH], pair=False)

    def somewhere(self, term: Term) -> Array:
        """A view of a part that is known only at run time."""
        return replace(self, term=term, path=(*self.path, term)[:_LONGEST_PATH], pair=False)

    def updated(self, term: Term, name: str, line: int) -> Array:
        """The array that `name` holds after `name += ...`."""
        if self.immutable:
            return Array(term, immutable=True)
        self.updates.append(Update(self.path, name, line))
        return replace(self, term=term, seen=len(self.updates))


class StaleReads:
    """Refuses them, within a limit on the work for one program."""

    def __init__(self) -> None:
        self._apart: set[tuple[Path, Path]] = set()

    def check(self, array: Array) -> None:
        for update in array.updates[array.seen :]:
            if (array.path, update.path) in self._apart:
                continue
            if not _disjoint(array.path, update.path):
                name = update.name[:60]
                message = f"this value may share memory with {quote(name)}, which line {update.line} updates in place"
                hint = f"to change {name} alone, assign it with a plain =; to change both, use where or concatenate"
                raise Fault(message, hint)
            self._apart.add((array.path, update.path))
            check_limit(len(self._apart), MAX_OVERLAP_CHECKS, "there are at least {} pairs of a view and an update")


@dataclass(frozen=True)
class _Positions:
    """The positions `start + step * k` along one axis, for `k` below `length`."""

    start: Index
    step: int
    length: Index

    def ends(self) -> tuple[Index, Index]:
        last = self.start + (self.length - 1) * self.step
        return (self.start, last) if self.step >= 0 else (last, self.start)

    def misses(self, other: _Positions) -> bool:
        offset, period = resolve(self.start - other.start).value, math.gcd(self.step, other.step)
        if offset is not None and period and offset % period:
            return True
        (low, high), (other_low, other_high) = self.ends(), other.ends()
        return never_negative(resolve(other_low - high - 1)) or never_negative(resolve(low - other_high - 1))


def _disjoint(a: Path, b: Path) -> bool:
    """True only if the two parts are proved to have no element in common."""
    while a and b and not isinstance(a[0], TakeTerm) and operation(a[0]) == operation(b[0]):
        a, b = a[1:], b[1:]
    return any(one.misses(other) for one, other in zip(_covered(a), _covered(b), strict=False))


def _covered(path: Path) -> list[_Positions]:
    """What the views at the start of the path cover, for each axis of their source."""
    if not path or not isinstance(view := path[0], ViewTerm):
        return []
    inner = _covered(path[1:]) or [_Positions(ZERO, 1, extent) for extent in view.shape]
    covered = []
    for start, step, axis in view.walks:
        part = _Positions(ZERO, 0, ONE) if axis is None else inner[axis]
        covered.append(_Positions(start + part.start * step, part.step * step, part.length))
    return covered
