"""Integer equations that hold, and a search for smaller values at which they still hold."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache

Values = Sequence[int]
"""A value for each unknown. An unknown is its position here."""

# These are chosen, not measured. A step costs as much work as its equation has unknowns.
_WORK = 1_000  # of one search, beside four visits to each equation
_MOST_CHOICES = 4  # of the unknown that repairs an equation
_LARGEST_FACTOR = 2**16


@dataclass(frozen=True, eq=False)
class Equation:
    """`residual(values) == 0`. The search finds a root only where the residual is monotonic in the unknown."""

    unknowns: frozenset[int]
    residual: Callable[[Values], int]

    def root(self, values: Values, unknown: int, least: int) -> int | None:
        """A smaller value of one unknown that satisfies the equation."""
        trial = list(values)
        sign = 1 if self.residual(values) > 0 else -1

        def signed(value: int) -> int:
            trial[unknown] = value
            return sign * self.residual(trial)

        found = least + bisect_left(range(least, values[unknown]), 0, key=signed)
        return found if signed(found) == 0 else None


class Equations:
    def __init__(self, equations: Iterable[Equation]) -> None:
        self._using: dict[int, list[Equation]] = {}
        self._work = _WORK
        for equation in equations:
            self._work += 4 * len(equation.unknowns)
            for unknown in equation.unknowns:
                self._using.setdefault(unknown, []).append(equation)

    def tied_to(self, unknowns: Iterable[int]) -> set[int]:
        """These unknowns, and all that a chain of equations connects them to."""
        found, seen, stack = set(), set(), list(unknowns)
        while stack:
            found.add(unknown := stack.pop())
            for equation in self._using.get(unknown, ()):
                if equation not in seen:
                    seen.add(equation)
                    stack += equation.unknowns
        return found

    def lower(self, values: Values, unknown: int, value: int, least: Mapping[int, int]) -> Values | None:
        """Set one unknown, and lower others until every equation holds again. None if the search finds no way.

        `least` lists the unknowns that may change, with their lower bounds. The search is depth first. It changes each
        unknown once at most, and repairs the equation with the fewest free unknowns first.
        """
        stack = [iter([self._assign(values, frozenset(least), [], unknown, value)])]
        work = self._work
        while work > 0:
            while stack and (state := next(stack[-1], None)) is None:
                stack.pop()
            if not stack or state is None:
                break
            if not state.broken:
                return state.values
            equation = state.most_constrained()
            work -= 1 + len(equation.unknowns)
            stack.append(self._repairs(state, equation, least))
        return None

    def _assign(self, values: Values, free: Set[int], broken: list[Equation], unknown: int, value: int) -> _Attempt:
        values = [*values[:unknown], value, *values[unknown + 1 :]]
        broken = [equation for equation in broken if unknown not in equation.unknowns]
        broken += [equation for equation in self._using.get(unknown, ()) if equation.residual(values)]
        return _Attempt(values, free - {unknown}, broken)

    def _repairs(self, state: _Attempt, equation: Equation, least: Mapping[int, int]) -> Iterator[_Attempt]:
        values, free = state.values, state.free
        choices = sorted(equation.unknowns & free, key=lambda unknown: (-values[unknown], unknown))[:_MOST_CHOICES]
        for unknown in choices:
            if (root := equation.root(values, unknown, least[unknown])) is not None:
                yield self._assign(values, free, state.broken, unknown, root)
        if len(choices) > 1:  # no one unknown can take the whole change, so let one take a part
            for unknown in choices:
                for value in smaller_values(values[unknown], least[unknown]):
                    yield self._assign(values, free, state.broken, unknown, value)


@dataclass(frozen=True)
class _Attempt:
    values: Values
    free: Set[int]
    broken: list[Equation]

    def most_constrained(self) -> Equation:
        return min(self.broken, key=lambda equation: len(equation.unknowns & self.free))


def smaller_values(value: int, least: int) -> list[int]:
    """Values to try in place of this one, the most alike first: its halves, then its quotients by each prime factor."""
    options = [halved(value), halved(halved(value)), *(value // factor for factor in _prime_factors(value))]
    return [option for option in dict.fromkeys(options) if least <= option < value]


def halved(value: int) -> int:
    """Drop the top bit and set the next. The low bits stay, and with them the alignment and the remainder of a tile."""
    half = 1 << max(value.bit_length() - 2, 0)
    return half + value % half


@lru_cache(maxsize=1024)
def _prime_factors(value: int) -> tuple[int, ...]:
    factors, factor = [], 2
    while factor * factor <= value and factor < _LARGEST_FACTOR:
        if value % factor == 0:
            factors.append(factor)
            value //= factor
        else:
            factor += 1
    return (*factors, value) if value > 1 else tuple(factors)
