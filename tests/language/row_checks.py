"""Checks of scans, `topk` and `bincount`, for the emulator and for a GPU."""

import numpy as np

import warptune
from tests.backend.helpers import schedule_with, spec
from tests.language import oracle
from tests.language.data import random_array
from tests.language.programs import dtype_of, shape_of

TOP_P = (
    "p, i = topk(softmax(x, -1), 40, -1)\ny = where(cumsum(p, -1) - p < 0.5, p, 0)\ny = y / sum(y, -1, keepdims=True)"
)
BIASED_ROUTER = (
    "s = sigmoid(x)\ni = topk(x + b, 6)[1]\nw = take_along_axis(s, i, -1)\ny = w / sum(w, -1, keepdims=True)"
)
GROUPED_ROUTER = """
groups = x.reshape(-1, 8, 32)
best = topk(sum(topk(groups, 2)[0], -1), 4)[1]
allowed = any(best[:, :, None] == arange(8), 1)
y, i = topk(where(allowed[:, :, None], groups, -inf).reshape(-1, 256), 8)
"""

# A program, its inputs, its outputs, and the launches of its default schedule.
FUSED = {
    "reversed scan": ("y = cumsum(x[:, ::-1] * 2, -1)[:, ::-1] + x", {"x": "f32[7, 900]"}, "y", 1),
    "exclusive scan of bools": ("y = i32(cumsum(x, -1) - x)", {"x": "bool[33, 77]"}, "y", 1),
    "scan between reductions": ("y = sum(cumsum(softmax(x, -1), -1), -1)", {"x": "f16[5, 6001]"}, "y", 1),
    "scan of a scan": ("y = cumsum(cumsum(x, 0) * x, 0)", {"x": "i16[300, 40]"}, "y", 1),
    "scan as an index": ("y = t[cumsum(x > 0, 0)]", {"x": "f32[500]", "t": "f64[300]"}, "y", 1),
    "product": ("y = cumprod(1 + x / 64, 1)", {"x": "f64[3, 65, 9]"}, "y", 1),
    "top-p": (TOP_P, {"x": "f32[6, 400]"}, "y i", 1),
    "router with a bias": (BIASED_ROUTER, {"x": "f32[9, 160]", "b": "f32[160]"}, "y i", 1),
    "router with groups": (GROUPED_ROUTER, {"x": "f32[5, 256]"}, "y i", 4),
    "top-1": ("y = cumsum(topk(x, 1)[0], -1) * 2", {"x": "f16[4, 33]"}, "y", 1),
    "one bin": ("y = bincount(x, 1)", {"x": "bool[4, 33]"}, "y", 1),
    "top-k down columns": ("y, i = topk(x, 3, 0)", {"x": "u8[50, 70]"}, "y i", 1),
    "top-k of a long row": ("y, i = topk(x, 64)", {"x": "i64[12001]"}, "y i", 2),
    "a histogram's shares": ("c = bincount(x, 40)\ny = c / sum(c, -1, keepdims=True)", {"x": "i8[11, 999]"}, "y c", 1),
    "many bins": ("y = bincount(abs(x) * 99, 5000)", {"x": "i32[2, 3000]"}, "y", 3),
}

# A strategy, a program, its input, and knobs that no default has.
FORCED = {
    "shared rows, several sweeps": (
        "row_scan",
        "c = cumsum(softmax(x, -1), -1)\ny = c / sum(cumsum(c, -1), -1, keepdims=True)",
        "f32[3, 2500]",
        {"lanes": 64, "down": 2, "tiles": 2, "hold": "none", "splits": 7},
    ),
    "laps": (
        "row_scan",
        "y = cumsum(x, -1)",
        "f32[2, 4500]",
        {"lanes": 2, "down": 16, "tiles": 1, "vector": 1, "hold": "none"},
    ),
    "several rows a thread": (
        "row_scan",
        "y = cumsum(x, -1)",
        "i32[21, 250]",
        {"lanes": 64, "down": 2, "rows": 4, "tiles": 2, "vector": 2},
    ),
    "shared columns": (
        "column_scan",
        "y = cumsum(x, 0)",
        "bf16[333, 21]",
        {"lanes": 4, "down": 16, "tiles": 3, "hold": "none", "splits": 5},
    ),
    "several teams a warp": (
        "top_k",
        "y = topk(x, 37)[1]",
        "f64[9, 700]",
        {"lanes": 4, "down": 8, "tiles": 3, "hold": "none"},
    ),
    "parts shorter than k": (
        "top_k",
        "y = topk(x, 50)[1] + argmin(x, -1, keepdims=True)",
        "f16[3, 131]",
        {"lanes": 32, "down": 2, "tiles": 1, "vector": 1, "hold": "none", "splits": 9},
    ),
    "shared histograms": (
        "histogram",
        "y = cumsum(bincount(x, 33), -1)",
        "i64[5, 1001]",
        {"lanes": 16, "down": 4, "splits": 3},
    ),
}


def check(document, run, schedule=None, sizes=None, data_sets=("normal", "special", "whole")):
    """Against the oracle, which must be able to notice a fault."""
    kernel, rng, sizes = warptune.compile(document, schedule), np.random.default_rng(0), sizes or {}
    sharp = []
    for data_set in data_sets:
        texts = document["inputs"].values()
        inputs = [random_array(rng, dtype_of(text), shape_of(text, sizes), data_set) for text in texts]
        allowed = oracle.expected(document, sizes, inputs)
        oracle.assert_allowed(document["outputs"], run(kernel, inputs), allowed)
        sharp.append([interval.sharp().mean() if interval.lo.size else 1 for interval in allowed])
    assert np.max(sharp, 0).min() > 0.5


def check_fused(name, run, schedules=1):
    program, inputs, outputs, _ = FUSED[name]
    document = spec(program, inputs, outputs)
    for schedule in warptune.sample_schedules(document, schedules):
        check(document, run, schedule)


def check_forced(name, run):
    strategy, program, x, knobs = FORCED[name]
    document = spec(program, {"x": x})
    check(document, run, schedule_with(document, strategy, **knobs))


def check_order(run):
    """Exact answers, written out."""
    inf, nan = np.inf, np.nan
    x = np.array([[1, inf, nan, -inf, 1, nan, -0.0, 0.0], [-inf] * 8], np.float32)
    values, indices = run(warptune.compile(spec("y, i = topk(x, 8)", {"x": "f32[2, 8]"}, "y i")), [x])
    assert indices.tolist() == [[2, 5, 1, 0, 4, 6, 7, 3], list(range(8))]
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, -1))
    ids = np.array([3, -1, 0, 4, 3, 2**32, -(2**63), 2**32 + 1], np.int64)
    assert run(warptune.compile(spec("y = bincount(x, 4)", {"x": "i64[8]"})), [ids])[0].tolist() == [1, 0, 0, 2]
