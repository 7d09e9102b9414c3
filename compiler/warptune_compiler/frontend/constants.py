"""Constant expressions: exact integers, and floats that behave as f64 does on the device."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from ..dtypes import DType
from ..ops import FLOAT_FORMAT, INTEGER_RANGE
from .limits import MAX_INTEGER_BITS, check_limit

Number = bool | int | float

_EXACT_POWER_BITS = 4400  # covers every power of 2 and 10 in f64; longer fractions are slow to divide


def checked(value: Number) -> Number:
    if isinstance(value, int):
        check_limit(value.bit_length(), MAX_INTEGER_BITS, "an integer has {} bits")
    return value


def convert(value: Number, dtype: DType) -> Number:
    """The value that a cast to `dtype` gives."""
    if dtype is DType.BOOL:
        return value != 0
    if not dtype.is_float:
        low, high = INTEGER_RANGE[dtype]
        if isinstance(value, float):
            return 0 if math.isnan(value) else int(min(max(value, low), high))
        return (value - low) % (high - low + 1) + low
    bits, least, largest = FLOAT_FORMAT[dtype]
    if math.isnan(value):
        return math.nan
    size = abs(float(_round_integer(value, bits) if isinstance(value, int) else value))
    if size <= 2 * largest and dtype is not DType.F64:
        exponent = max(math.frexp(size)[1], least + 1) - bits
        size = math.ldexp(round(math.ldexp(size, -exponent)), exponent)
    return math.copysign(size if size <= largest else largest if dtype is DType.FP8 else math.inf, value)


def _round_integer(value: int, bits: int) -> int:
    """Round to `bits` significant bits here, since going through f64 would round twice."""
    unit = 1 << max(value.bit_length() - bits, 0)
    whole, rest = divmod(value, unit)
    return (whole + (2 * rest + whole % 2 > unit)) * unit


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _power(a: Any, b: Any) -> Number:
    if isinstance(a, int) and isinstance(b, int) and b >= 0:
        check_limit((abs(a).bit_length() - 1) * b, MAX_INTEGER_BITS, "this power has over {} bits")
        return a ** (b if abs(a) > 1 else min(b, 2 + b % 2))
    odd = b % 2 == 1
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):
        return math.nan if a < 0 and b % 1 else math.copysign(math.inf, a if odd else 1)


def _shift_left(a: int, count: int) -> int:
    check_limit(count, MAX_INTEGER_BITS, "this shift gives over {} bits")
    return a << count if count >= 0 else 0


def _total(function: Callable[[float], float], pole: float | None = None) -> Callable[[float], float]:
    """A `math` function that gives infinities and NaN where it would raise."""

    def apply(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return -math.inf if x == pole else math.nan

    return apply


def _whole(function: Callable[[float], int]) -> Callable[[Number], Number]:
    return lambda x: math.copysign(function(x), x) if isinstance(x, float) and math.isfinite(x) else x


def _extreme(function: Callable[..., Number]) -> Callable[[Number, Number], Number]:
    return lambda a, b: math.nan if a != a or b != b else function(a, b, key=lambda x: (x, math.copysign(1, x)))


_exp, _sqrt = _total(math.exp), _total(math.sqrt)

# Exactly rounded, so the same on every host: these results may enter an op's key.
EXACT: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: getattr(math, name) for name in ("isnan", "isinf", "isfinite")},
    "div": _divide,
    "floordiv": lambda a, b: a // b if b else 0 if isinstance(b, int) else _divide(a, b),
    "mod": lambda a, b: a % b if b else 0 if isinstance(b, int) else math.nan,
    "and": operator.and_,
    "or": operator.or_,
    "not": lambda x: not x if isinstance(x, bool) else ~x,
    "shl": _shift_left,
    "shr": lambda a, count: a >> count if 0 <= count <= MAX_INTEGER_BITS else -(a < 0),
    "sign": lambda x: x if x != x else type(x)((x > 0) - (x < 0)),
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "rint": _whole(round),
    "maximum": _extreme(max),
    "minimum": _extreme(min),
    "where": lambda condition, a, b: a if condition else b,
    "sqrt": _sqrt,
    "rsqrt": lambda x: _divide(1.0, _sqrt(x)),
}

# The last bit depends on the host's C library, so these fold only once the key is taken.
INEXACT: dict[str, Callable[..., Any]] = {
    **{name: _total(getattr(math, name)) for name in ("exp", "exp2", "expm1", "sin", "cos", "cosh", "tanh", "erf")},
    "sinh": lambda x: math.copysign(_total(math.sinh)(x), x),
    "log": _total(math.log, 0),
    "log2": _total(math.log2, 0),
    "log1p": _total(math.log1p, -1),
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "pow": _power,
}


def fold(op: str, args: list[Number]) -> Number | None:
    """The exact value of `op` on numbers of one kind, or None if it must wait."""
    if op == "pow":
        a, b = args
        if isinstance(b, int) and b >= 0:
            return checked(_power(a, b))
        return _exact_power(float(a), float(b))
    return checked(EXACT[op](*args)) if op in EXACT else None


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
