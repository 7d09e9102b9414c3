"""Sizes as the program writes them.

An extent is an `Index` that is a plain polynomial, in which each min, max, step or quotient is an `Opaque` symbol.
Only the rules in this file simplify it, so it can enter the op's key: changing a rule here changes keys.
`resolve` gives the graph's form, which `index.py` may simplify as far as it can.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from functools import lru_cache

from ..core import index
from ..core.index import ONE, ZERO, Index, Symbol, const
from .limits import MAX_INTEGER_BITS, MAX_SIZE_FACTORS, check_limit


class Opaque(Symbol):
    """A `min`, `max`, `step` or `div` of extents, which polynomials treat as a variable."""

    def __init__(self, function: str, meaning: Callable[..., Index], args: tuple[Index, ...], natural: bool) -> None:
        self.weight = 4 + sum(map(weight, args))
        check_limit(self.weight, MAX_SIZE_FACTORS, "a size expression has {} factors")
        text = f"{function}({','.join(map(canonical, args))})"
        super().__init__(function + hashlib.sha256(text.encode()).hexdigest()[:24], -(2**62), 2**62)
        self.meaning = meaning(*map(resolve, args))
        self.function, self.args, self.natural = function, args, natural


def canonical(extent: Index) -> str:
    terms = ("*".join([str(c), *sorted(map(repr, monomial))]) for monomial, c in extent.terms)
    return "+".join(sorted(terms)) or "0"


@lru_cache(maxsize=1024)
def weight(extent: Index) -> int:
    return sum(getattr(atom, "weight", 1) for monomial, _ in extent.terms for atom in monomial)


def checked(extent: Index) -> Index:
    check_limit(weight(extent), MAX_SIZE_FACTORS, "a size expression has {} factors")
    bits = max((c.bit_length() for _, c in extent.terms), default=0)
    check_limit(bits, MAX_INTEGER_BITS, "an integer has {} bits")
    return extent


def is_polynomial(extent: Index) -> bool:
    return not any(isinstance(leaf, Opaque) for leaf in extent.leaves)


@lru_cache(maxsize=1024)
def resolve(extent: Index) -> Index:
    return extent.substitute({leaf: leaf.meaning for leaf in extent.leaves if isinstance(leaf, Opaque)})


def natural(extent: Index) -> bool:
    """Whether every term is plainly at least 0."""
    return all(c > 0 and all(getattr(atom, "natural", True) for atom in m) for m, c in extent.terms)


def minimum(a: Index, b: Index) -> Index:
    if natural(b - a) or natural(a - b):
        return a if natural(b - a) else b
    return Opaque("min", index.minimum, tuple(sorted((a, b), key=canonical)), natural(a) and natural(b)).index


def maximum(a: Index, b: Index) -> Index:
    if natural(b - a) or natural(a - b):
        return b if natural(b - a) else a
    return Opaque("max", index.maximum, tuple(sorted((a, b), key=canonical)), natural(a) or natural(b)).index


def step(a: Index) -> Index:
    """1 where `a >= 0`, else 0."""
    if natural(a) or natural(-a - 1):
        return ONE if natural(a) else ZERO
    return Opaque("step", index.step, (a,), True).index


def quotient(a: Index, d: Index) -> Index:
    """`a // d`, for a `d` that is never negative."""
    if d == ZERO:
        return ZERO
    if d.value is not None and (a - a.constant).divisor % d.value == 0:
        return Index.of((m, c // d.value) for m, c in a.terms)
    exact = index.exact_quotient(a, d)
    return exact if exact is not None else Opaque("div", Index.__floordiv__, (a, d), natural(a)).index


def count(span: Index, stride: int) -> Index:
    """How many of 0, stride, 2*stride, ... lie below `span`."""
    return maximum(quotient(_unclamped(span) + (stride - 1), const(stride)), ZERO)


def _unclamped(span: Index) -> Index:
    """`max(a, 0) - k` as `a - k`, which is the same where positive. Else a slice of a slice would nest ever deeper."""
    for leaf in span.leaves:
        if isinstance(leaf, Opaque) and leaf.function == "max" and ZERO in leaf.args:
            rest = (span - leaf.index).value
            if rest is not None and rest <= 0:
                return leaf.args[0] + leaf.args[1] + rest
    return span


@lru_cache(maxsize=1024)
def wrap(position: Index, extent: Index) -> Index:
    """A negative position counts from the end."""
    return position + extent * (1 - step(position))


def sliced(extent: Index, part: slice) -> tuple[Index, int, Index]:
    """The first position, the step and the length. The bounds are extents or None, and the step is an integer."""
    first, length = _slice(extent, part.start, part.stop, part.step)
    return first, 1 if length in (ZERO, ONE) else part.step, length


@lru_cache(maxsize=1024)
def _slice(extent: Index, start: Index | None, stop: Index | None, stride: int) -> tuple[Index, Index]:
    """The first position and the length of `[start:stop:stride]`, clamped as Python does at every size."""
    first, last = (None if bound is None else bound.value for bound in (start, stop))
    static = (first is None) == (start is None) and (last is None) == (stop is None)
    if static and extent.value is not None:
        chosen = range(extent.value)[first:last:stride]
        return const(chosen.start if chosen else 0), const(len(chosen))
    if stride < 0:
        begin = extent - 1 if start is None else minimum(wrap(start, extent), extent - 1)
        end = const(-1) if stop is None else maximum(wrap(stop, extent), const(-1))
        return begin, count(begin - end, -stride)
    begin = ZERO if start is None else maximum(wrap(start, extent), ZERO)
    if static and first is not None and first < 0 and (last is None or last < 0):
        return begin, count(minimum(extent, const(-first)) + (last or 0), stride)
    end = extent if stop is None else minimum(wrap(stop, extent), extent)
    return begin, count(end - begin, stride)


def numel(shape: Iterable[Index]) -> Index:
    return _product(tuple(shape))


@lru_cache(maxsize=1024)
def _product(shape: tuple[Index, ...]) -> Index:
    total = ONE
    for extent in shape:
        total = checked(total * extent)
    return total
