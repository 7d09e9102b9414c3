"""Constant expressions, as far as every host gives the same bits: their values enter the op's key."""

from __future__ import annotations

import math

from ..core.folding import Number, power
from ..core.scalar import SCALAR_FUNCTIONS
from .limits import MAX_INTEGER_BITS, check_limit

_EXACT_POWER_BITS = 4400  # covers every power of 2 and 10 in f64; longer fractions are slow to divide


def checked(value: Number) -> Number:
    if isinstance(value, int):
        check_limit(value.bit_length(), MAX_INTEGER_BITS, "an integer has {} bits")
    return value


def fold(op: str, args: list[Number]) -> Number | None:
    """The exact value of `op` on numbers of one kind, or None if it must wait."""
    if op == "pow":
        a, b = args
        if isinstance(a, int) and isinstance(b, int) and b >= 0:
            check_limit((abs(a).bit_length() - 1) * b, MAX_INTEGER_BITS, "this power has over {} bits")
            return checked(power(a, b))
        return _exact_power(float(a), float(b))
    if op == "shl":
        check_limit(int(args[1]), MAX_INTEGER_BITS, "this shift gives over {} bits")
    row = SCALAR_FUNCTIONS.get(op)
    return checked(row.fold(*args)) if row and row.fold and row.portable and not row.of_type else None


def _exact_power(a: float, b: float) -> float | None:
    if b == 0.5 and a > 0:
        return math.sqrt(a)
    if not (b.is_integer() and a and math.isfinite(a)):
        return None
    if max(part.bit_length() for part in a.as_integer_ratio()) * abs(b) > _EXACT_POWER_BITS:
        return None
    top, bottom = (part ** int(abs(b)) for part in a.as_integer_ratio())
    try:
        return top / bottom if b > 0 else bottom / top
    except OverflowError:
        return None
