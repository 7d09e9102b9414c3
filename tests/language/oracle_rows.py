"""The oracle's scans, top-k and bincount, each along the last axis of an interval."""

import numpy as np

from tests.language.intervals import LARGEST, ULP, Interval, outward


def _so_far(flags):
    return np.logical_or.accumulate(flags, -1)


def _exactly(x, function):
    result = function(x.lo, -1)
    return Interval(x.dtype, result, result, _so_far(x.unsure))


def cumsum_of(x):
    if not x.is_float:
        return _exactly(x, np.cumsum)
    weight, count = np.where(np.isfinite(x.size), x.size, 0).cumsum(-1), np.arange(x.shape[-1])
    whole = ~_so_far((x.lo != x.hi) | (x.lo % 1 != 0)) & (weight < 2**24)
    error = np.where(whole, 0, weight * ULP[x.dtype] * (np.minimum(count, 1200) / 2 + 1))
    lo, hi = (end.astype(np.longdouble).cumsum(-1).astype(np.float64) for end in (x.lo, x.hi))
    return Interval(x.dtype, *outward(lo - error, hi + error, x.dtype), _so_far(x.wild) | (weight > LARGEST[x.dtype]))


def cumprod_of(x):
    if not x.is_float:
        return _exactly(x, np.cumprod)
    least, most = np.minimum(abs(x.lo), abs(x.hi)), x.size
    # In some grouping of the factors, a partial product may leave the range that the whole one is in.
    shrinking = np.where(most == 0, 1, np.minimum(least, 1))
    leaves = (np.maximum(most, 1).cumprod(-1) > 1e37) | (shrinking.cumprod(-1) < 1e-37)
    lo, hi = outward(least.cumprod(-1), most.cumprod(-1), x.dtype, np.arange(x.shape[-1]) + 1)
    negative = (x.lo < 0).cumsum(-1) % 2 == 1
    wild = (_so_far(x.wild | ((x.lo < 0) & (x.hi > 0))) | leaves) & ~_so_far(x.nan)
    return Interval(x.dtype, np.where(negative, -hi, lo), np.where(negative, -lo, hi), wild)


def descending(array):
    """The positions along the last axis: NaN first, and the lower first in a tie."""
    last = array.shape[-1] - 1
    return last - np.argsort(array[..., ::-1], -1, kind="stable")[..., ::-1]


def topk_of(x, k):
    """A position is certain if every other element is sure to be on its own side of it."""
    if k > x.shape[-1]:
        raise ValueError("k is longer than the row")
    order, wild = descending(x.lo), x.wild.any(-1, keepdims=True)
    lo, hi = (np.take_along_axis(end, descending(end), -1)[..., :k] for end in (x.lo, x.hi))
    ranked = x.moved(lambda array: np.take_along_axis(array, order, -1))
    own, others = ranked.moved(lambda array: array[..., :k, None]), ranked.moved(lambda array: array[..., None, :])
    overlaps = (own.lo <= others.hi) & (others.lo <= own.hi) & (own.unsure | others.unsure)
    doubtful = (overlaps & (np.arange(k)[:, None] != np.arange(x.shape[-1]))).any(-1)
    first, last = np.where(doubtful, 0, order[..., :k]), np.where(doubtful, x.shape[-1] - 1, order[..., :k])
    return Interval(x.dtype, lo, hi, wild), Interval("i64", first, last, wild)


def bincount_of(x, bins):
    if x.is_float or not x.shape:
        raise TypeError("bincount takes rows of integers")
    rows = x.lo.astype(np.int64).reshape(int(np.prod(x.shape[:-1])), x.shape[-1])
    counts = [np.bincount(row[(row >= 0) & (row < bins)], minlength=bins) for row in rows]
    counts = np.array(counts, np.int64).reshape(*x.shape[:-1], bins)
    return Interval("i64", counts, counts, x.unsure.any(-1, keepdims=True))
