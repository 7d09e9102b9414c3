"""Scalar functions on Python's numbers, for constants: exact integers, and floats that behave as f64 does on a GPU."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Mapping
from typing import Any

Number = bool | int | float
FoldRule = Callable[..., Any]


def without_errors(function: FoldRule, poles: Mapping[float, float] | None = None) -> FoldRule:
    """A `math` function that gives infinity or NaN where it would raise. `poles` has the value at each pole."""

    def apply(x: float, *more: float) -> Any:
        try:
            return function(x, *more)
        except OverflowError:
            return math.copysign(math.inf, function(math.copysign(1, x), *more))
        except ValueError:
            return (poles or {}).get(x, math.nan)

    return apply


def to_whole(function: Callable[[float], int]) -> FoldRule:
    """A rounding that gives a float for a float, with the sign of its zero."""
    return lambda x: math.copysign(function(x), x) if isinstance(x, float) and math.isfinite(x) else x


def extreme(function: Callable[..., Number]) -> FoldRule:
    """NaN wins, and +0 is greater than -0."""
    return lambda a, b: math.nan if a != a or b != b else function(a, b, key=lambda x: (x, math.copysign(1, x)))


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def floor_divide(a: Any, b: Any) -> Any:
    if b:
        return a // b
    return 0 if isinstance(b, int) else divide(a, b)


def remainder(a: Any, b: Any) -> Any:
    if b:
        return a % b
    return 0 if isinstance(b, int) else math.nan


def power(a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int) and b >= 0:
        return a ** (b if abs(a) > 1 else min(b, 2 + b % 2))
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):
        return math.nan if a < 0 and b % 1 else math.copysign(math.inf, a if b % 2 == 1 else 1)


def sign(x: Number) -> Number:
    return x if x != x else type(x)((x > 0) - (x < 0))


def rsqrt(x: float) -> float:
    return divide(1.0, without_errors(math.sqrt)(x))


def sigmoid(x: float) -> Any:
    return 1 / (1 + without_errors(math.exp)(-x))


def lgamma(x: float) -> Any:
    """C's, since Python's own is several ulps of 1 off near its zeros."""
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("lgamma", ctypes.pythonapi))(x)


def erfinv(y: float) -> float:
    from statistics import NormalDist  # slow to import

    size = abs(y)
    if not 0 < size < 1:
        return y * math.inf if size == 1 else y if size == 0 else math.nan
    x = -NormalDist().inv_cdf((1 - size) / 2) / math.sqrt(2)
    excess = math.erf(x) - size if size < 0.5 else 1 - size - math.erfc(x)
    # A step of Newton's method restores the digits of a small `y` that the subtraction lost.
    return math.copysign(x - excess * math.exp(x * x) * math.sqrt(math.pi) / 2, y)


def invert(x: int) -> int:
    return not x if isinstance(x, bool) else ~x


def shift_left(a: int, count: int) -> int:
    return a << count if count >= 0 else 0


def shift_right(a: int, count: int) -> int:
    return a >> count if count >= 0 else -(a < 0)


def truncated_remainder(a: Any, b: Any) -> Any:
    if isinstance(b, float):
        return without_errors(math.fmod)(a, b)
    return remainder(abs(a), abs(b)) * (-1 if a < 0 else 1)


def skipping_nan(function: Callable[..., Number]) -> FoldRule:
    return lambda a, b: b if a != a else a if b != b else extreme(function)(a, b)


def ldexp(x: float, exponent: float) -> float:
    try:
        return math.ldexp(x, int(max(min(exponent, 2**31), -(2**31))) if exponent == exponent else 0)
    except OverflowError:
        return math.copysign(math.inf, x)
