"""Which of a program's tensors would share memory in NumPy or PyTorch.

Terms are values, so a write gives a tensor's storage a new one. A name that is sure to be a view of that storage is
then made again from the new value. One that is a view or a copy, as the layout or the library decides, becomes stale,
and a program that reads it is refused. So do the aliases and views of `a` after an `a += 1` that only rebinds `a`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from ..core.index import ONE, ZERO, Index, never_negative
from ..language.build import TermBuilder
from ..language.extents import resolve
from ..language.faults import Fault, quote
from ..language.key import operation
from ..language.limits import MAX_OVERLAP_CHECKS, check_limit
from ..language.puts import replayed
from ..language.terms import ReshapeTerm, TakeTerm, Term, ViewTerm

Path = tuple[Term, ...]
"""The views and reshapes that lead from a whole storage to a part of it."""

_LONGEST_PATH = 8  # later steps are not compared, which can only make two parts seem to overlap


@dataclass(frozen=True, eq=False)
class Update:
    path: Path
    name: str
    line: int


@dataclass(eq=False)
class Storage:
    """The memory that a tensor shares with its aliases and views."""

    input: str = ""  # the input that it is, or that it stands for after a `+=`
    position: int | None = None  # of that input, if it is listed under `updates`
    contiguous: bool = False  # known to be, so that a reshape of it is a view
    content: Term | None = None  # since the latest write
    writes: list[Update] = field(default_factory=list)
    departures: list[Update] = field(default_factory=list)  # parts that changed for one name alone


@dataclass(frozen=True, eq=False)
class Array:
    """A tensor as the program holds it."""

    term: Term
    storage: Storage = field(default_factory=Storage)
    seen: int = 0  # how many of the storage's writes `term` accounts for
    path: Path = ()
    surely_shared: bool = True  # it is a view in both libraries, whatever the layout
    immutable: bool = False  # a NumPy scalar
    pair: bool = False  # PyTorch would give (values, indices)

    @property
    def whole(self) -> Term:
        """What the storage holds now."""
        return self.storage.content or (self.path[0].args[0] if self.path else self.term)

    def view(self, term: Term, sure: bool = True) -> Array:
        """The array of `term`, which is this one's term or a view of it. If not `sure`, it may be a copy."""
        if self.immutable:
            return Array(term)
        steps = steps_between(self.term, term)
        sure = sure and self.surely_shared and all(map(can_write_through, steps))
        return replace(self, term=term, path=self.path + steps, surely_shared=sure, pair=False)

    def current(self, build: TermBuilder) -> Array:
        """With the writes that it is sure to see."""
        if self.seen == len(self.storage.writes) or not self.surely_shared:
            return self
        term = replayed(build, self.path, self.whole)
        return replace(self, term=term, path=steps_between(self.whole, term), seen=len(self.storage.writes))

    def departed(self, term: Term, name: str, line: int) -> Array:
        """The array of a name that alone takes a new value, as after `name += ...`."""
        if self.immutable:
            return Array(term, immutable=True)
        self.storage.departures.append(Update(self.path, name, line))
        return Array(term, Storage(self.storage.input))


def steps_between(source: Term, view: Term) -> Path:
    steps = []
    while view is not source:
        steps.append(view)
        view = view.args[0]
    return tuple(reversed(steps))


def can_write_through(step: Term) -> bool:
    """Whether it keeps elements apart, and in their own type."""
    picks_one = isinstance(step, TakeTerm) and not any(index.shape for index in step.args[1:])
    return picks_one or isinstance(step, ViewTerm | ReshapeTerm)


class StaleReads:
    """Refuses them, within a limit on the work for one program."""

    def __init__(self) -> None:
        self._apart: set[tuple[Path, Path]] = set()

    def check(self, array: Array) -> None:
        storage = array.storage
        for update in (*storage.departures, *storage.writes[array.seen :]):
            pair = array.path[:_LONGEST_PATH], update.path[:_LONGEST_PATH]
            if pair in self._apart:
                continue
            if not _disjoint(*pair):
                name = update.name[:60]
                message = f"this value may share memory with {quote(name)}, which line {update.line} updates in place"
                hint = f"to change {name} alone, assign it with a plain =; to change both, use where or concatenate"
                if update not in storage.departures:
                    hint = "make it after that line to see the write, or make it a copy() to keep the old values"
                raise Fault(message, hint)
            self._apart.add(pair)
            check_limit(len(self._apart), MAX_OVERLAP_CHECKS, "there are at least {} pairs of a view and an update")


@dataclass(frozen=True)
class _AxisSlice:
    """The positions `start + step * k` along one axis, for `k` below `length`."""

    start: Index
    step: int
    length: Index

    def ends(self) -> tuple[Index, Index]:
        last = self.start + (self.length - 1) * self.step
        return (self.start, last) if self.step >= 0 else (last, self.start)

    def misses(self, other: _AxisSlice) -> bool:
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


def _covered(path: Path) -> list[_AxisSlice]:
    """What the views at the start of the path cover, for each axis of their source."""
    if not path or not isinstance(view := path[0], ViewTerm):
        return []
    inner = _covered(path[1:]) or [_AxisSlice(ZERO, 1, extent) for extent in view.shape]
    covered = []
    for start, step, axis in view.walks:
        part = _AxisSlice(ZERO, 0, ONE) if axis is None else inner[axis]
        covered.append(_AxisSlice(start + part.start * step, part.step * step, part.length))
    return covered
