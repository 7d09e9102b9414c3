"""What a reduction may give, in any order that a schedule may choose, from what its terms may be."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from warptune_compiler.core.dtypes import DType

from .bounds import INF, NOTHING, Bounds, anything, choose, least_normal, rounded, unit
from .integer_rules import wrap
from .machine import I64_MAX, Accumulator, Math, Value

Totals = Mapping[str, Value]

# These are upper bounds with a margin, not measurements.
LONGEST_CHAIN = 1100  # the compiler adds about 1,024 terms at most into one accumulator, at each level
TREE_DEPTH = 32  # of the additions across threads and blocks
REWRITE_ROUNDINGS = 64  # what the rescaling of online softmax and the divisions of Welford's method add

SUM, MAX, MIN = Accumulator("sum"), Accumulator("max"), Accumulator("min")
INTEGER_SUM, INTEGER_MAX, INTEGER_MIN = (Accumulator(fold.kind, DType.I64) for fold in (SUM, MAX, MIN))
FLAGS = Accumulator("or", DType.I64)


@dataclass(frozen=True)
class ReductionFacts:
    kind: str
    dtype: DType  # of the terms
    count: int
    rewritable: bool  # online softmax or Welford's method may stand in for this sum
    distinct: bool  # the terms are distinct elements of an input


class ReductionRule(ABC):
    """Each round is one pass over the terms, and sees the totals of the rounds before it."""

    rounds: tuple[Mapping[str, Accumulator], ...]

    def __init__(self, facts: ReductionFacts) -> None:
        self.facts = facts

    @abstractmethod
    def terms(self, xp: Math, x: Bounds, position: Value, earlier: Totals) -> Totals: ...

    @abstractmethod
    def finish(self, xp: Math, totals: Totals, random_signs: Value) -> Bounds: ...


def _pack(xp: Math, *flags: Value) -> Value:
    return reduce(operator.or_, [xp.to_int(flag) << bit for bit, flag in enumerate(flags)])


def _unpack(word: Value, count: int) -> list[Value]:
    return [word & 1 << bit != 0 for bit in range(count)]


def roundings(count: int) -> int:
    """The most additions that one term of a sum can pass through."""
    depth, left = TREE_DEPTH, count
    while left > 1:
        depth, left = depth + min(left, LONGEST_CHAIN), -(-left // 1024)
    return min(depth, max(count - 1, 0))


class FloatSumRule(ReductionRule):
    """The error is proportional to the sum of magnitudes. It is zero if every partial sum is representable."""

    rounds = ({"lo": SUM, "hi": SUM, "size": SUM, "peak": MAX, "flags": FLAGS},)

    def terms(self, xp: Math, x: Bounds, position: Value, earlier: Totals) -> Totals:
        ends = [xp.where(xp.abs(end) < INF, end, 0.0) for end in x.ends]
        size = xp.fmax(xp.abs(ends[0]), xp.abs(ends[-1]))
        uncertain, scaled = x.lo != x.hi, size * 256.0
        flags = _pack(
            xp,
            *(x.nan, x.only_nan, x.hi == INF, x.lo == INF, x.lo == -INF, x.hi == -INF),
            *(uncertain | (xp.call("floor", size) != size), uncertain | (xp.call("floor", scaled) != scaled)),
        )
        return {"lo": ends[0], "hi": ends[-1], "size": size, "peak": size, "flags": flags}

    def finish(self, xp: Math, totals: Totals, random_signs: Value) -> Bounds:
        facts, size = self.facts, totals["size"]
        nan, only_nan, may_up, up, may_down, down, fractions, fine_fractions = _unpack(totals["flags"], 8)
        steps = roundings(facts.count) + (REWRITE_ROUNDINGS if facts.rewritable else 0)
        error = size * (1.01 * steps * unit(facts.dtype) + min(facts.count, 2**16) * unit(DType.F64))
        if facts.rewritable:
            error = error + xp.where(size > 0, facts.count * least_normal(facts.dtype), 0.0)
        else:
            partial = size
            if facts.distinct:
                # The order of a sum does not depend on the signs, so a partial sum is a random walk.
                # Nine standard deviations bound it.
                walk = 9.0 * xp.call("sqrt", size * totals["peak"]) + xp.abs(totals["lo"])
                partial = xp.where(random_signs, xp.fmin(size, walk), size)
            share = partial * unit(facts.dtype)
            error = xp.where((~fractions & (share < 1)) | (~fine_fractions & (share * 256.0 < 1)), 0.0, error)
        overflows = size + error > facts.dtype.format.largest
        may_up, may_down = may_up | overflows, may_down | overflows
        lo = xp.where(up, INF, xp.where(may_down, -INF, totals["lo"] - error))
        hi = xp.where(down, -INF, xp.where(may_up, INF, totals["hi"] + error))
        result = rounded(xp, Bounds(lo, hi, nan | (may_up & may_down)), facts.dtype)
        return choose(xp, only_nan | (up & down), NOTHING, result)


class FloatProductRule(ReductionRule):
    """Works in logarithms, which also tell whether some order could overflow or underflow on the way."""

    rounds = ({"least": SUM, "most": SUM, "rise": SUM, "fall": SUM, "negatives": INTEGER_SUM, "flags": FLAGS},)

    def terms(self, xp: Math, x: Bounds, position: Value, earlier: Totals) -> Totals:
        least = xp.call("log2", xp.where(x.holds(0), 0.0, xp.fmin(xp.abs(x.lo), xp.abs(x.hi))))
        most = xp.call("log2", xp.fmax(xp.abs(x.lo), xp.abs(x.hi)))
        return {
            "least": least,
            "most": most,
            "rise": xp.fmax(most, 0.0),
            "fall": xp.where(least > -INF, xp.fmin(least, 0.0), xp.where(most > -INF, xp.fmin(most, 0.0), 0.0)),
            "negatives": xp.to_int((x.lo < 0) & (x.hi <= 0)),
            "flags": _pack(xp, x.nan, x.only_nan, (x.lo < 0) & (x.hi > 0)),
        }

    def finish(self, xp: Math, totals: Totals, random_signs: Value) -> Bounds:
        dtype, count = self.facts.dtype, self.facts.count
        nan, only_nan, either_sign = _unpack(totals["flags"], 3)
        bottom = dtype.format.least_exponent
        spread = totals["rise"] - totals["fall"]
        drift = xp.where(spread > 0, 1.5 * (count + 2) * unit(dtype), 0.0)
        drift = drift + (spread + xp.fmin(spread * 2.0**52, 1.0)) * ((min(count, 2**16) + 8) * unit(DType.F64))
        # Each rounding of a subnormal partial product is later scaled by the large factors.
        lost = xp.call("exp2", totals["rise"] + drift + float(bottom)) * (2.0 * count * unit(dtype))
        lost = xp.where(
            ((totals["fall"] - drift < bottom) | (totals["least"] == -INF)) & (totals["most"] > -INF), lost, 0.0
        )
        least, most = (
            xp.fmax(xp.call("exp2", totals["least"] - drift) - lost, 0.0),
            xp.call("exp2", totals["most"] + drift) + lost,
        )
        result = choose(xp, totals["negatives"] & 1 == 1, Bounds(-most, -least, nan), Bounds(least, most, nan))
        result = rounded(xp, choose(xp, either_sign, Bounds(-most, most, nan), result), dtype)
        return choose(xp, only_nan, NOTHING, choose(xp, totals["rise"] + drift < -bottom, result, anything(dtype)))


class IntegerTotalRule(ReductionRule):
    """A sum or product, which wraps."""

    def __init__(self, facts: ReductionFacts) -> None:
        super().__init__(facts)
        fold = INTEGER_SUM if facts.kind == "sum" else Accumulator("prod", DType.I64)
        self.rounds = (
            {"lo": fold, "hi": fold, "size": SUM if facts.kind == "sum" else Accumulator("prod"), "flags": FLAGS},
        )

    def terms(self, xp: Math, x: Bounds, position: Value, earlier: Totals) -> Totals:
        size = xp.fmax(xp.fmax(xp.abs(xp.to_float(x.lo)), xp.abs(xp.to_float(x.hi))), 1.0)
        return {"lo": x.lo, "hi": x.hi, "size": size, "flags": _pack(xp, x.lo != x.hi, x.lo < 0)}

    def finish(self, xp: Math, totals: Totals, random_signs: Value) -> Bounds:
        dtype = self.facts.dtype
        uncertain, negative = _unpack(totals["flags"], 2)
        monotonic = totals["size"] < dtype.limits[1] / 2
        if self.facts.kind == "prod" or not dtype.is_signed:
            monotonic = monotonic & ~negative
        return choose(
            xp, ~uncertain | monotonic, Bounds(wrap(totals["lo"], dtype), wrap(totals["hi"], dtype)), anything(dtype)
        )


class ExtremeRule(ReductionRule):
    def __init__(self, facts: ReductionFacts) -> None:
        super().__init__(facts)
        fold = Accumulator("max" if facts.kind == "max" else "min", DType.F64 if facts.dtype.is_float else DType.I64)
        self.rounds = ({"lo": fold, "hi": fold, "flags": FLAGS},)

    def terms(self, xp: Math, x: Bounds, position: Value, earlier: Totals) -> Totals:
        return {"lo": x.lo, "hi": x.hi, "flags": _pack(xp, x.nan, x.only_nan)}

    def finish(self, xp: Math, totals: Totals, random_signs: Value) -> Bounds:
        if not self.facts.dtype.is_float:
            low, high = self.facts.dtype.limits  # the identity of an empty reduction
            return Bounds(*(xp.fmin(xp.fmax(totals[end], low), high) for end in ("lo", "hi")))
        nan, only_nan = _unpack(totals["flags"], 2)
        return choose(xp, only_nan, NOTHING, Bounds(totals["lo"], totals["hi"], nan))


def float_rank(xp: Math, x: Value) -> Value:
    """An integer in the order of the numbers, which leaves room for NaN at either end."""
    size = xp.bits(xp.abs(x))
    return xp.where(x < 0, -size, size)


class ArgExtremeRule(ReductionRule):
    """argmax and argmin: the positions from the first to the last that could win. For exact terms that is one.

    The first round finds the threshold: the best of the terms' worst values. A winner must be able to reach it.
    """

    rounds = ({"threshold": INTEGER_MAX}, {"first": INTEGER_MIN, "at_threshold": INTEGER_MIN, "last": INTEGER_MAX})

    def terms(self, xp: Math, x: Bounds, position: Value, earlier: Totals) -> Totals:
        ranks = [self._rank(xp, end) for end in x.ends]
        worst, best = (ranks[0], ranks[-1]) if self.facts.kind == "argmax" else (~ranks[-1], ~ranks[0])
        worst, best = xp.where(x.only_nan, I64_MAX, worst), xp.where(x.nan, I64_MAX, best)
        if not earlier:
            return {"threshold": worst}
        return {
            "first": xp.where(best >= earlier["threshold"], position, I64_MAX),
            "at_threshold": xp.where(worst == earlier["threshold"], position, I64_MAX),
            "last": xp.where(best > earlier["threshold"], position, -1),
        }

    def _rank(self, xp: Math, x: Value) -> Value:
        return float_rank(xp, x) if self.facts.dtype.is_float else x

    def finish(self, xp: Math, totals: Totals, random_signs: Value) -> Bounds:
        if self.facts.count == 0:
            return anything(DType.I64)
        return Bounds(totals["first"], xp.fmax(totals["at_threshold"], totals["last"]), np.False_)


def rule_for(facts: ReductionFacts) -> ReductionRule:
    if facts.kind in ("argmax", "argmin"):
        return ArgExtremeRule(facts)
    if facts.kind in ("max", "min"):
        return ExtremeRule(facts)
    if not facts.dtype.is_float:
        return IntegerTotalRule(facts)
    return FloatSumRule(facts) if facts.kind == "sum" else FloatProductRule(facts)
