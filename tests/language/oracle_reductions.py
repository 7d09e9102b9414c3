"""The oracle's reductions, each over the last axis of an interval."""

import numpy as np

from tests.language.intervals import LARGEST, ULP, Interval, outward


def _exactly(x, function):
    result = function(x.lo, axis=-1)
    return Interval(x.dtype, result, result, x.unsure.any(-1))


def sum_of(x):
    if not x.is_float:
        return _exactly(x, np.sum)
    count, finite = x.shape[-1], np.where(np.isfinite(x.size), x.size, 0)
    weight = finite.sum(-1)
    whole = ((x.lo == x.hi) & (x.lo % 1 == 0)).all(-1) & (weight < 2**24)
    error = np.where(whole, 0, weight * ULP[x.dtype] * (min(count, 1024) / 2 + 8))
    lo, hi = (end.astype(np.longdouble).sum(-1).astype(np.float64) for end in (x.lo, x.hi))
    return Interval(x.dtype, *outward(lo - error, hi + error, x.dtype), x.wild.any(-1) | (weight > LARGEST[x.dtype]))


def prod_of(x):
    if not x.is_float:
        return _exactly(x, np.prod)
    least, most = np.minimum(abs(x.lo), abs(x.hi)), x.size
    # In some order of the factors, a partial product may leave the range that the whole one is in.
    leaves = (np.maximum(most, 1).prod(-1) > 1e37) | (np.where(most == 0, 1, np.minimum(least, 1)).prod(-1) < 1e-37)
    crosses = (x.lo < 0) & (x.hi > 0)
    lo, hi = outward(least.prod(-1), most.prod(-1), x.dtype, x.shape[-1])
    negative = (x.lo < 0).sum(-1) % 2 == 1
    wild = ((x.wild | crosses).any(-1) | leaves) & ~x.nan.any(-1)
    return Interval(x.dtype, np.where(negative, -hi, lo), np.where(negative, -lo, hi), wild)


def max_of(x):
    return Interval(x.dtype, x.lo.max(-1), x.hi.max(-1), x.wild.any(-1))


def min_of(x):
    return Interval(x.dtype, x.lo.min(-1), x.hi.min(-1), x.wild.any(-1))


def top_of(x):
    """The maximum inside softmax, which an empty row has too."""
    return Interval(x.dtype, x.lo.max(-1, initial=-np.inf), x.hi.max(-1, initial=-np.inf), x.wild.any(-1))


def any_of(x):
    return Interval("bool", x.lo.any(-1), x.hi.any(-1), x.wild.any(-1))


def all_of(x):
    return Interval("bool", x.lo.all(-1), x.hi.all(-1), x.wild.any(-1))


def _position(x, may_win, first):
    """Certain if the values that may win are; else anywhere from the first of them to the last."""
    certain = x.nan.any(-1) | ~(may_win & x.unsure).any(-1)
    last = x.shape[-1] - 1 - may_win[..., ::-1].argmax(-1)
    return Interval("i64", np.where(certain, first, may_win.argmax(-1)), np.where(certain, first, last), x.wild.any(-1))


def argmax_of(x):
    return _position(x, x.hi >= x.lo.max(-1, keepdims=True), x.lo.argmax(-1))


def argmin_of(x):
    return _position(x, x.lo <= x.hi.min(-1, keepdims=True), x.lo.argmin(-1))
