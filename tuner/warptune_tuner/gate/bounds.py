"""The set of values that a right kernel may hold for an element, and the roundings that act on such sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from warptune_compiler.core.dtypes import DType, FloatFormat

from .machine import Math, Value

INF, NAN = np.float64("inf"), np.float64("nan")
NEVER = np.False_
REFERENCE_ULPS = 4  # for the error of the reference's own f64 functions. Chosen, not measured


@dataclass(frozen=True)
class Bounds:
    """Any number from `lo` to `hi`, or NaN where `nan` holds. Both ends are NaN where only NaN is right.

    Floats are held as f64, and integers and bools as i64. The sign of a zero is not tracked.
    """

    lo: Value
    hi: Value
    nan: Value = NEVER

    @property
    def only_nan(self) -> Value:
        return self.lo != self.lo

    @property
    def single(self) -> Value:
        """There is at most one number in it."""
        return ~(self.lo < self.hi)

    @property
    def has_infinity(self) -> Value:
        return (self.lo == -INF) | (self.hi == INF)

    def holds(self, number: float) -> Value:
        return (self.lo <= number) & (self.hi >= number)

    @property
    def ends(self) -> tuple[Value, ...]:
        return (self.lo,) if self.lo is self.hi else (self.lo, self.hi)


NOTHING = Bounds(NAN, NAN, np.True_)


def exactly(value: Value, dtype: DType) -> Bounds:
    return Bounds(value, value, value != value if dtype.is_float else NEVER)


def anything(dtype: DType) -> Bounds:
    if dtype.is_float:
        return Bounds(-INF, INF, np.True_)
    low, high = dtype.limits
    return Bounds(np.int64(low), np.int64(high))


def spanning(xp: Math, values: Sequence[Value], nan: Value = NEVER) -> Bounds:
    return Bounds(reduce(xp.fmin, values), reduce(xp.fmax, values), nan)


def union(xp: Math, a: Bounds, b: Bounds) -> Bounds:
    return Bounds(xp.fmin(a.lo, b.lo), xp.fmax(a.hi, b.hi), a.nan | b.nan)


def choose(xp: Math, condition: Value, a: Bounds, b: Bounds) -> Bounds:
    lo = xp.where(condition, a.lo, b.lo)
    hi = lo if a.lo is a.hi and b.lo is b.hi else xp.where(condition, a.hi, b.hi)
    return Bounds(lo, hi, a.nan if a.nan is b.nan else xp.where(condition, a.nan, b.nan))


def clamped(xp: Math, x: Bounds, limit: float) -> Bounds:
    """Leave out the numbers whose magnitude is above `limit`."""
    return Bounds(xp.where(x.lo < -limit, -limit, x.lo), xp.where(x.hi > limit, limit, x.hi), x.nan)


def truth(xp: Math, may_be_true: Value, may_be_false: Value) -> Bounds:
    return Bounds(xp.to_int(~may_be_false), xp.to_int(may_be_true))


def unit(dtype: DType) -> float:
    """The largest relative error of one rounding, which is at least half an ulp."""
    return 2.0**-dtype.format.digits


def least_normal(dtype: DType) -> float:
    return 2.0**dtype.format.least_exponent


def round_to(xp: Math, x: Value, dtype: DType) -> Value:
    """To the nearest value of `dtype`, ties to even. Rounding is monotonic, so it maps ends to ends."""
    if dtype is DType.F64:
        return x
    if dtype is DType.F32:
        return xp.round_f32(x)
    if dtype.format.is_scale:
        x = xp.where(x != x, x, xp.fmin(xp.fmax(x, least_normal(dtype)), dtype.format.largest))
    near = round_to_format(xp, x, dtype.format)
    return xp.where(xp.abs(x) == INF, x, near) if dtype is DType.E5M2 else near  # it holds them; only a cast saturates


def round_to_format(xp: Math, x: Value, form: FloatFormat) -> Value:
    digits, least, largest, saturates = form
    binade = xp.fmin(xp.fmax(xp.from_bits(xp.bits(x) & 0x7FF << 52), 2.0**least), 2.0**200)
    shifter = binade * (1.5 * 2.0 ** (53 - digits))  # adding it rounds away the bits that `dtype` lacks
    near = (x + shifter) - shifter
    beyond = largest if saturates else INF
    return xp.where(near > largest, beyond, xp.where(near < -largest, -beyond, near))


def rounded(xp: Math, x: Bounds, dtype: DType) -> Bounds:
    ends = [round_to(xp, end, dtype) for end in x.ends]
    return Bounds(ends[0], ends[-1], x.nan)


def within(xp: Math, x: Bounds, dtype: DType, ulps: Value, flushes: bool = False) -> Bounds:
    """Widen by a relative error that keeps the sign, and round to `dtype`."""
    if dtype is DType.F64:
        ulps = ulps + REFERENCE_ULPS
    share = xp.fmin(ulps * (2 * unit(dtype)), 0.5)
    floor = 2 * least_normal(dtype) if flushes else xp.fmin(share, 16 * unit(dtype)) * least_normal(dtype)

    def lower(end: Value) -> Value:
        inward = xp.fmax(end * (1 - share) - floor, 0.0)
        return xp.where(end > 0, inward, xp.where(end < 0, end * (1 + share) - floor, end))

    return rounded(xp, Bounds(lower(x.lo), -lower(-x.hi), x.nan), dtype)
