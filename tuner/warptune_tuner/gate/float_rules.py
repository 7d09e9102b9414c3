"""What each scalar op may give in f32 or f64, given what its operands may be."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS

from .bounds import (
    INF,
    NAN,
    Bounds,
    anything,
    choose,
    least_normal,
    rounded,
    spanning,
    truth,
    union,
    unit,
    within,
)
from .machine import Math, Value

ZERO, ONE = (Bounds(number, number) for number in (np.float64(0), np.float64(1)))


MARGIN = 1  # ulps, beside a function's documented error
RECIPROCAL_ULPS = 4  # of x * (1 / d), with the margin

# Functions that only rise, or only fall, with the least argument that each takes.
MONOTONIC = {
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "tanh", "erf", "sigmoid", "floor", "ceil", "rint"], -INF),
    **dict.fromkeys(["arctan", "arcsinh", "cbrt", "erfc", "trunc"], -INF),
    **dict.fromkeys(["sqrt", "rsqrt", "log", "log2", "log10"], 0.0),
    **dict.fromkeys(["log1p", "arcsin", "arccos", "arctanh", "erfinv"], -1.0),
    "arccosh": 1.0,
}
UP_TO_ONE = ("arcsin", "arccos", "arctanh", "erfinv")  # and which take no argument above 1


class FloatRules:
    """One method for each function of floats, but for those that `MONOTONIC` says enough about."""

    def __init__(self, xp: Math, dtype: DType, fast: bool) -> None:
        self.xp, self.dtype, self.fast = xp, dtype, fast and dtype is DType.F32

    def apply(self, op: str, *args: Bounds) -> Bounds:
        if op in MONOTONIC and not hasattr(self, op):
            return self._monotonic(op, *args)
        return getattr(self, op)(*args)

    def _inexact(self, op: str, result: Bounds, argument: Bounds = ZERO) -> Bounds:
        """Widen the true results of a function by the error that its row allows."""
        xp, error = self.xp, SCALAR_FUNCTIONS[op].bound(self.dtype, self.fast)
        if not error.ulps:
            return rounded(xp, result, self.dtype)
        ulps: Value = error.ulps + MARGIN
        # Online softmax rounds another difference than the one that is written under `exp`.
        if slope := error.slope + (1 if op == "exp" else 0):
            ulps = ulps + slope * xp.fmin(xp.fmax(xp.abs(argument.lo), xp.abs(argument.hi)), 1000.0)
        if error.absolute:
            result = Bounds(result.lo - error.absolute, result.hi + error.absolute, result.nan)
        if self.dtype is DType.F64 and op in ("exp", "exp2", "sigmoid"):
            # The reference may underflow a step before the kernel does.
            result = Bounds(result.lo, xp.where(argument.hi > -1100, xp.fmax(result.hi, 5e-324), result.hi), result.nan)
        return within(xp, result, self.dtype, ulps, error.flushes)

    def _exact(self, op: str, x: Value) -> Value:
        if op == "sigmoid":
            return 1.0 / (1.0 + self.xp.call("exp", -x))
        return 1.0 / self.xp.call("sqrt", x) if op == "rsqrt" else self.xp.call(op, x)

    def _monotonic(self, op: str, x: Bounds) -> Bounds:
        ends, nan = list(x.ends), x.nan
        if (start := MONOTONIC.get(op, -INF)) > -INF:
            nan = nan | (x.lo < start)
            if len(ends) == 2:
                ends[0] = self.xp.where(x.holds(start), start, x.lo)
        if op in UP_TO_ONE:
            nan = nan | (x.hi > 1)
            if len(ends) == 2:
                ends[1] = self.xp.where(x.holds(1), 1.0, x.hi)
        values = [self._exact(op, end) for end in ends]
        return self._inexact(op, spanning(self.xp, values, nan), x)

    def cosh(self, x: Bounds) -> Bounds:
        return self._monotonic("cosh", self.abs(x))

    def rsqrt(self, x: Bounds) -> Bounds:
        result = self._monotonic("rsqrt", x)
        return choose(self.xp, x.holds(0), Bounds(-INF, INF, result.nan), result)

    def sin(self, x: Bounds) -> Bounds:
        return self._wave("sin", x)

    def cos(self, x: Bounds) -> Bounds:
        return self._wave("cos", x)

    def arctan2(self, y: Bounds, x: Bounds) -> Bounds:
        """Its extremes are at the corners, unless they span the jump from pi to -pi, which a zero's sign decides."""
        corners = spanning(self.xp, [self.xp.call("arctan2", p, q) for p in y.ends for q in x.ends], y.nan | x.nan)
        jumps = y.holds(0) & (x.lo <= 0)
        return self._inexact("arctan2", choose(self.xp, jumps, Bounds(-np.pi, np.pi, corners.nan), corners))

    def _wave(self, op: str, x: Bounds) -> Bounds:
        xp = self.xp
        ends = spanning(xp, [xp.call(op, end) for end in x.ends], x.nan | x.has_infinity)
        bulge = (x.hi - x.lo) * (x.hi - x.lo) / 8.0  # a curve with |f''| <= 1 stays this near its chord
        curved = Bounds(xp.fmax(ends.lo - bulge, -1.0), xp.fmin(ends.hi + bulge, 1.0), ends.nan)
        return self._inexact(op, choose(xp, x.single, ends, curved))

    def neg(self, x: Bounds) -> Bounds:
        ends = [-end for end in x.ends]
        return Bounds(ends[-1], ends[0], x.nan)

    def abs(self, x: Bounds) -> Bounds:
        sizes = spanning(self.xp, [self.xp.abs(end) for end in x.ends], x.nan)
        return sizes if x.lo is x.hi else Bounds(self.xp.where(x.holds(0), 0.0, sizes.lo), sizes.hi, x.nan)

    def sign(self, x: Bounds) -> Bounds:
        where = self.xp.where
        return spanning(self.xp, [where(end > 0, 1.0, where(end < 0, -1.0, end)) for end in x.ends], x.nan)

    def add(self, a: Bounds, b: Bounds) -> Bounds:
        if a.lo is a.hi and b.lo is b.hi:
            total = a.lo + b.lo
            return rounded(self.xp, Bounds(total, total, a.nan | b.nan | (total != total)), self.dtype)
        clash = ((a.lo == -INF) & (b.hi == INF)) | ((a.hi == INF) & (b.lo == -INF))
        return rounded(self.xp, spanning(self.xp, [a.lo + b.lo, a.hi + b.hi], a.nan | b.nan | clash), self.dtype)

    def sub(self, a: Bounds, b: Bounds) -> Bounds:
        return self.add(a, self.neg(b))

    def _corners(self, function: Callable[[Value, Value], Value], a: Bounds, b: Bounds, invalid: Value) -> Bounds:
        """For a product or quotient. 0 * [-inf, inf] and [-inf, inf] / inf reach 0, though no corner does."""
        result = spanning(self.xp, [function(p, q) for p in a.ends for q in b.ends], a.nan | b.nan | invalid)
        if a.lo is a.hi and b.lo is b.hi:
            return result
        lost = result.only_nan & ~(a.only_nan | b.only_nan) & ~(a.single & b.single)
        return choose(self.xp, lost, Bounds(ZERO.lo, ZERO.hi, result.nan), result)

    def mul(self, a: Bounds, b: Bounds) -> Bounds:
        """Rounded or not, since it may be fused into an add."""
        xp = self.xp
        if a is b:
            size = self.abs(a)
            product = spanning(xp, [end * end for end in size.ends], a.nan)
        else:
            invalid = (a.holds(0) & b.has_infinity) | (b.holds(0) & a.has_infinity)
            product = self._corners(lambda p, q: p * q, a, b, invalid)
        if self.dtype is DType.F64:
            short = a.single & b.single & (xp.round_f32(a.lo) == a.lo) & (xp.round_f32(b.lo) == b.lo)
            return choose(xp, short, product, within(xp, product, self.dtype, 0))

        def lower(end: Value) -> Value:
            near = xp.round_f32(end)
            return xp.where(near == end, end, xp.fmin(near, end - xp.abs(end) * unit(self.dtype)))

        return Bounds(lower(product.lo), -lower(-product.hi), product.nan)

    def fma(self, a: Bounds, b: Bounds, c: Bounds) -> Bounds:
        return self.add(self.mul(a, b), c)

    def div(self, a: Bounds, b: Bounds) -> Bounds:
        return self.div_by_reciprocal(a, b) if self.fast else rounded(self.xp, self._quotient(a, b), self.dtype)

    def div_by_reciprocal(self, a: Bounds, b: Bounds) -> Bounds:
        return within(self.xp, self._quotient(a, b), self.dtype, RECIPROCAL_ULPS)

    def _quotient(self, a: Bounds, b: Bounds) -> Bounds:
        invalid = (a.holds(0) & b.holds(0)) | (a.has_infinity & b.has_infinity)
        quotient = self._corners(lambda p, q: p / q, a, b, invalid)
        pole = b.holds(0) & ((a.lo < 0) | (a.hi > 0))
        return choose(self.xp, pole, Bounds(-INF, INF, quotient.nan), quotient)

    def _floored(self, a: Value, b: Value) -> tuple[Value, Value]:
        xp = self.xp
        rest = xp.fmod(a, b)
        moved = (rest != 0) & ((rest < 0) != (b < 0))
        return xp.call("rint", (a - rest) / b) - xp.to_float(moved), xp.where(moved, rest + b, rest)

    def floordiv(self, a: Bounds, b: Bounds) -> Bounds:
        xp = self.xp
        ends = spanning(xp, [self._floored(p, q)[0] for p in a.ends for q in b.ends], a.nan | b.nan | a.has_infinity)
        large = xp.fmax(xp.abs(ends.lo), xp.abs(ends.hi)) * unit(self.dtype) > 1 / 16
        rough = within(xp, Bounds(ends.lo - 1.0, ends.hi + 1.0, ends.nan), self.dtype, 3)
        # a - rest can overflow only at the very top of the range.
        unbounded = b.holds(0) | (a.has_infinity & ~a.single) | (self.abs(a).hi * least_normal(self.dtype) > 2) & large
        return choose(xp, unbounded, anything(self.dtype), choose(xp, large, rough, ends))

    def mod(self, a: Bounds, b: Bounds) -> Bounds:
        xp = self.xp
        nan = a.nan | b.nan | a.has_infinity | b.holds(0)
        (first, start), (last, end) = self._floored(a.lo, b.lo), self._floored(a.hi, b.lo)
        one_piece = b.single & (a.single | ((first == last) & (xp.abs(first) < 2.0**50)))
        whole = Bounds(xp.fmin(b.lo, 0.0), xp.fmax(b.hi, 0.0), nan)
        return rounded(xp, choose(xp, one_piece, spanning(xp, [start, end], nan), whole), self.dtype)

    def pow(self, a: Bounds, b: Bounds) -> Bounds:
        xp = self.xp
        whole = b.single & (xp.call("floor", b.lo) == b.lo)
        corners = spanning(
            xp, [xp.call("pow", p, q) for p in a.ends for q in b.ends], a.nan | b.nan | (a.lo < 0) & ~whole
        )
        corners = choose(xp, (a.nan & b.holds(0)) | (b.nan & a.holds(1)), union(xp, corners, ONE), corners)
        through_zero = a.holds(0) & b.single & (b.lo > 0)
        smooth = (a.lo > 0) | (a.hi < 0) & (whole & ~b.has_infinity | a.single & b.single)
        at_corners = smooth | a.only_nan | b.only_nan | (b.single & (b.lo == 0))
        result = choose(
            xp, through_zero, union(xp, corners, ZERO), choose(xp, at_corners, corners, anything(self.dtype))
        )
        return self._inexact("pow", result)

    def _extreme(self, pick: Callable[[Value, Value], Value], a: Bounds, b: Bounds) -> Bounds:
        lo = pick(a.lo, b.lo)
        result = Bounds(lo, lo if a.lo is a.hi and b.lo is b.hi else pick(a.hi, b.hi), a.nan | b.nan)
        return choose(self.xp, a.only_nan | b.only_nan, Bounds(NAN, NAN, result.nan), result)

    def maximum(self, a: Bounds, b: Bounds) -> Bounds:
        return self._extreme(self.xp.fmax, a, b)

    def minimum(self, a: Bounds, b: Bounds) -> Bounds:
        return self._extreme(self.xp.fmin, a, b)

    def isnan(self, x: Bounds) -> Bounds:
        return truth(self.xp, x.nan, ~x.only_nan)

    def isinf(self, x: Bounds) -> Bounds:
        return truth(self.xp, x.has_infinity, x.nan | (x.lo < INF) & (x.hi > -INF))

    def isfinite(self, x: Bounds) -> Bounds:
        return truth(self.xp, (x.lo < INF) & (x.hi > -INF), x.nan | x.has_infinity)
