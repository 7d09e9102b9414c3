"""Rules for the less common functions of floats: those with poles, and those that work on a float's fields."""

from __future__ import annotations

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS

from .bounds import INF, NAN, NOTHING, Bounds, choose, rounded, spanning, truth, union, unit, within
from .float_rules import FloatRules
from .machine import Value

LGAMMA_LEAST = (1.4616321449683623, -0.1214862905358497)  # where it is least among positive arguments, and its value


class SpecialRules(FloatRules):
    def tan(self, x: Bounds) -> Bounds:
        """Within less than a period it rises, unless a pole lies between the ends."""
        xp, nan = self.xp, x.nan | x.has_infinity
        ends = [xp.call("tan", end) for end in x.ends]
        rises = x.single | (x.hi - x.lo < 3) & (ends[0] <= ends[-1])
        return self._inexact("tan", choose(xp, rises, spanning(xp, ends, nan), Bounds(-INF, INF, nan)))

    def erfc(self, x: Bounds) -> Bounds:
        result = self._monotonic("erfc", x)
        if self.dtype is not DType.F64:
            return result
        # SciPy rounds the square under its exponential, and gives 0 in place of a subnormal.
        reach = self.xp.fmin(self.xp.fmax(x.hi, 0.0), 28.0)
        result = within(self.xp, result, self.dtype, reach * reach)
        return Bounds(result.lo, self.xp.where(x.hi > 26.5, self.xp.fmax(result.hi, 1e-306), result.hi), result.nan)

    def lgamma(self, x: Bounds) -> Bounds:
        """It is convex above 0 and between negative integers, so only its least value needs more than the ends."""
        xp = self.xp
        ends = spanning(xp, [self._log_gamma(end) for end in x.ends], x.nan)
        floor = xp.call("floor", x.lo)
        steepest = 1.0 / xp.fmin(x.lo - floor, floor + 1.0 - x.hi) + xp.call("log", 2.0 - floor) + 3.0
        least = xp.where(x.holds(LGAMMA_LEAST[0]), LGAMMA_LEAST[1], ends.lo)
        least = xp.where((x.lo < 0) & ~x.single, ends.lo - steepest * (x.hi - x.lo), least)
        convex = x.single | (x.lo >= 0) | (x.lo > floor) & (x.hi < floor + 1.0)
        # Near the zeros at 1 and 2 SciPy's own error is a few ulps of 1.
        slack = xp.where(
            x.lo < 0, SCALAR_FUNCTIONS["lgamma"].error.below_zero * 2 * unit(self.dtype), 8 * unit(DType.F64)
        )
        result = choose(xp, convex, Bounds(least - slack, ends.hi + slack, x.nan), Bounds(-INF, INF, x.nan))
        return self._inexact("lgamma", result)

    def _log_gamma(self, x: Value) -> Value:
        """SciPy overflows for a subnormal, and gives -inf at -inf."""
        xp, size = self.xp, self.xp.abs(x)
        return xp.where(size < 1e-300, -xp.call("log", size), xp.where(size == INF, INF, xp.call("lgamma", x)))

    def hypot(self, a: Bounds, b: Bounds) -> Bounds:
        """Infinity wins over NaN."""
        xp, p, q = self.xp, self.abs(a), self.abs(b)
        nan = a.nan & ~(q.lo == INF) | b.nan & ~(p.lo == INF) | a.nan & b.nan
        return self._inexact("hypot", spanning(xp, [xp.call("hypot", p.lo, q.lo), xp.call("hypot", p.hi, q.hi)], nan))

    def signbit(self, x: Bounds) -> Bounds:
        return truth(self.xp, x.nan | (x.lo <= 0), x.nan | (x.hi >= 0))

    def copysign(self, a: Bounds, b: Bounds) -> Bounds:
        size, negative = self.abs(a), self.signbit(b)
        where = self.xp.where
        return Bounds(where(negative.hi != 0, -size.hi, size.lo), where(negative.lo != 0, -size.lo, size.hi), a.nan)

    def fmax(self, a: Bounds, b: Bounds) -> Bounds:
        xp = self.xp
        alone = xp.fmin(xp.where(a.nan, b.lo, NAN), xp.where(b.nan, a.lo, NAN))
        return Bounds(xp.fmin(xp.fmax(a.lo, b.lo), alone), xp.fmax(a.hi, b.hi), a.nan & b.nan)

    def fmin(self, a: Bounds, b: Bounds) -> Bounds:
        return self.neg(self.fmax(self.neg(a), self.neg(b)))

    def fmod(self, a: Bounds, b: Bounds) -> Bounds:
        xp = self.xp
        a, b = rounded(xp, a, self.dtype), rounded(xp, b, self.dtype)
        nan, rests = a.nan | b.nan | a.has_infinity | b.holds(0), [xp.fmod(end, b.lo) for end in (a.lo, a.hi)]
        first, last = (xp.call("rint", (end - rest) / b.lo) for end, rest in zip((a.lo, a.hi), rests, strict=True))
        one_piece = b.single & (a.single | (first == last) & (xp.abs(first) < 2.0**50))
        size = xp.fmin(self.abs(a).hi, self.abs(b).hi)
        whole = Bounds(xp.where(a.lo < 0, -size, 0.0), xp.where(a.hi > 0, size, 0.0), nan)
        return choose(xp, one_piece, spanning(xp, rests, nan), whole)

    def ldexp(self, x: Bounds, exponent: Bounds) -> Bounds:
        xp = self.xp
        counts = [xp.to_int(xp.where(end != end, 0.0, xp.fmax(xp.fmin(end, 5000.0), -5000.0))) for end in exponent.ends]
        result = spanning(xp, [xp.call("ldexp", end, count) for end in x.ends for count in counts], x.nan)
        return rounded(xp, choose(xp, exponent.nan, union(xp, result, x), result), self.dtype)

    def nextafter(self, x: Bounds, toward: Bounds) -> Bounds:
        xp = self.xp
        x, toward = rounded(xp, x, self.dtype), rounded(xp, toward, self.dtype)
        lo = xp.where(x.hi > toward.lo, -self._next_up(-x.lo), xp.where(x.hi == toward.lo, x.lo, self._next_up(x.lo)))
        hi = xp.where(x.lo < toward.hi, self._next_up(x.hi), xp.where(x.lo == toward.hi, x.hi, -self._next_up(-x.hi)))
        return choose(xp, x.only_nan | toward.only_nan, NOTHING, Bounds(lo, hi, x.nan | toward.nan))

    def _next_up(self, x: Value) -> Value:
        xp, (digits, least, largest, _) = self.xp, self.dtype.format
        if self.dtype is DType.F64:
            return xp.call("nextafter", x, INF)
        step = xp.fmax(xp.abs(x) * (1.25 * 2.0**-digits), 2.0 ** (least + 1 - digits))  # over half a gap, and below 1.5
        return xp.where(x == -INF, -largest, xp.round_f32(x + step))
