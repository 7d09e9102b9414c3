"""What the planner's rewrites may not change: exact quotients, and one mean for a row."""

import numpy as np
import pytest

import warptune
from harness.host_gate import check_outputs
from tests.backend.helpers import default_program, op_of, schedule_with, spec

NORMALISED = "d = x - mean(x, 1, keepdims=True)\ns = sum(d * d, 1)\ny = d"
ONLINE = {
    "held_row": {},
    "streaming_row": {"lanes": 32, "tiles": 2},
    "split": {"splits": 4, "lanes": 32, "tiles": 1},
    "cluster_row": {},
}


@pytest.mark.parametrize("strategy", ONLINE)
def test_an_online_variance_is_about_the_mean_that_the_program_subtracts(strategy):
    document = spec(NORMALISED, {"x": "f32[8, N]"}, "y s", sizes={"N": [2**20 if "split" in strategy else 4100]})
    kernel = warptune.compile(document, schedule_with(document, strategy, online=True, **ONLINE[strategy]))
    assert "welford" in kernel.source
    rng = np.random.default_rng(0)
    centres = np.float32([3009185536, 0.1, -1e10 / 3, 7e-12, 1e6, 3e9, 0, 1e4])[:, None]
    spreads = np.float32([0, 0, 0, 0, 1, 200, 1, 1e-3])[:, None]
    for length in (4100, 100, 3, 0):
        y, s = kernel.emulate(centres + spreads * rng.standard_normal((8, length), np.float32))
        np.testing.assert_allclose(s, (y.astype(np.float64) ** 2).sum(1), rtol=1e-5)


@pytest.mark.parametrize(("dtype", "math"), [("float32", "precise"), ("float64", "fast")])
def test_a_quotient_by_a_total_is_correctly_rounded(dtype, math):
    program = "y = x / max(x, 1, keepdims=True)\ne = exp(-x)\nt = sum(e, 1, keepdims=True)\np = e / t"
    kernel = warptune.compile(spec(program, {"x": f"{dtype}[60, 37]"}, "y e t p", math=math))
    x = np.random.default_rng(0).integers(1, 60, (60, 37)).astype(dtype)
    y, e, t, p = kernel.emulate(x)
    np.testing.assert_array_equal(y, x / x.max(1, keepdims=True))
    np.testing.assert_array_equal(p, e / t)


def test_a_sum_takes_a_quotient_by_a_power_of_two_rounded():
    kernel = warptune.compile(spec("y = sum(x / 0.5)", {"x": "f32[16]"}))
    assert np.isnan(kernel.emulate(np.float32([3e38, -3e38] * 8)))


@pytest.mark.parametrize(
    ("program", "math", "multiplies"),
    [
        ("y = softmax(x, 1)", "precise", True),
        ("y = x / sum(x, 1, keepdims=True)", "fast", True),
        ("e = exp(x - max(x, 1, keepdims=True))\ny = e / sum(e, 1, keepdims=True)", "precise", False),
    ],
)
def test_only_softmax_and_fast_math_multiply_by_a_reciprocal(program, math, multiplies):
    source = default_program(spec(program, {"x": "f32[8, 64]"}, math=math)).kernels
    assert ("1.0f / " in source or "divide_approx(1.0f" in source) == multiplies


@pytest.mark.parametrize(("math", "accepted"), [("precise", False), ("fast", True)])
def test_the_gate_takes_a_reciprocal_only_where_it_is_allowed(math, accepted):
    op = op_of(spec("y = x / max(x, 1, keepdims=True)", {"x": "f32[2, 2]"}, math=math))
    x = np.float32([[0, 41], [47, 0]])
    top = x.max(1, keepdims=True)
    assert check_outputs(op, (), [x], [x / top]) is None
    assert (check_outputs(op, (), [x], [x * (1 / top)]) is None) == accepted
