"""Test inputs, and views of them with every kind of layout."""

import math

import numpy as np

from tests.language.intervals import FLOATS, NUMPY

DATA_SETS = ("normal", "positive", "whole", "special", "level", "multiples")


def random_array(rng, dtype, shape, data_set):
    if dtype == "bool":
        return np.asarray(rng.random(shape) < rng.choice([0.02, 0.5, 0.98]))
    if dtype not in FLOATS:
        limits = np.iinfo(NUMPY[dtype])
        values = rng.integers(0 if data_set == "positive" else -3, 5, shape)
        extreme = rng.choice([limits.min, limits.max, -100, 77], shape)
        return np.where((rng.random(shape) < 0.1) & (data_set == "special"), extreme, values).astype(NUMPY[dtype])
    values = rng.integers(-3, 4, shape) if data_set == "whole" else rng.standard_normal(shape)
    if data_set == "level":  # each row is one large number, so its mean dwarfs its spread
        values = np.broadcast_to(rng.choice([1, 5.5, 41, 40001, 3009185536], (*shape[:-1], 1)[: len(shape)]), shape)
    if data_set == "multiples":  # quotients are exact, though reciprocals are not
        values = rng.choice([41, 47, 55]) * rng.choice([1, 1, 2, 4, 8, -1], shape)
    if data_set == "positive":
        values = np.abs(values) + 0.25
    if data_set == "special":
        rate = min(0.1, 0.7 / max((*shape[-1:], 1)))
        values = np.where(rng.random(shape) < rate, rng.choice([np.nan, np.inf, -np.inf, -np.inf, 0.0], shape), values)
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(NUMPY[dtype])


LAYOUTS = ("contiguous", "shifted", "padded", "permuted", "stepped", "reversed", "repeated")


def laid_out(rng, array, layout):
    """A view with these values, except that a `repeated` one has a zero stride. Its buffer is 64-byte aligned."""
    shape, rank = list(array.shape), array.ndim
    order = list(rng.permutation(rank)) if layout == "permuted" else list(range(rank))
    strides, pitch = [0] * rank, 1
    for axis in reversed(order):
        step = rng.choice({"stepped": [1, 2, 3], "reversed": [1, -1, -1, -2], "repeated": [0, 1]}.get(layout, [1]))
        strides[axis] = int(step) * pitch
        pitch = max(pitch * abs(int(step)) * shape[axis], pitch) + int(rng.choice([0, 1, 3, 8])) * (layout == "padded")
    below = sum(-stride * max(extent - 1, 0) for stride, extent in zip(strides, shape, strict=True) if stride < 0)
    shift = 0 if layout == "contiguous" else int(rng.integers(layout == "shifted", 9))
    buffer = np.full((pitch + shift + 16) * array.itemsize + 64, 0x01, np.uint8)
    offset = -buffer.ctypes.data % 64 + (below + shift) * array.itemsize
    byte_strides = [stride * array.itemsize for stride in strides]
    view = np.ndarray(shape, array.dtype, buffer, offset, byte_strides if math.prod(shape) else None)
    view[...] = array
    return view
