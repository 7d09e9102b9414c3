"""The forms that save instructions give the answers of the plain ones."""

import math

import numpy as np
import pytest

import warptune
from tests.backend.helpers import H100, default_program, example, op_of, schedule_with, spec
from warptune_runtime.profile import profile_program

RNG = np.random.default_rng(0)
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 5e-324, -1e-310, 1e-300, 1.0, -1.0, 6.0, 709.7, 710, -745, -750]


def test_fast_f64_functions_keep_the_precise_bounds():
    anything = RNG.integers(0, 2**64, 20000, np.uint64).view("f8")
    spreads = [RNG.uniform(-size, size, 20000) for size in (0.01, 0.8, 7, 750)]
    x = np.concatenate([SPECIAL, anything, *spreads, 1 + spreads[0]])
    program = "e = exp(x)\nl = log(x)\nr = erf(x)\nq = x / 2**0.5\nt = x / -6\nu = erf(erf(max(x[:, None], -1)))"
    document = spec(program, {"x": f"f64[{len(x)}]"}, "e l r q t u", math="fast")
    assert "erf_f64(" in default_program(document).kernels
    e, log, r, q, t, u = warptune.compile(document).emulate(x)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal([q, t], [x / 2**0.5, x / -6])
        wide, erf = x.astype(np.longdouble), np.vectorize(math.erf)
        for found, right, ulps in ((e, np.exp(wide), 2), (log, np.log(wide), 1), (r, erf(x), 2), (u, erf(r), 2)):
            finite = np.isfinite(right.astype("f8"))
            np.testing.assert_array_equal(found[~finite], right.astype("f8")[~finite])
            assert (abs(found - right) <= ulps * np.maximum(abs(right) * 2.0**-52, 5e-324))[finite].all()
    assert np.signbit([r[1], q[1]]).all() and (abs(r[abs(x) >= 6]) == 1).all()


@pytest.mark.parametrize("peel", [False, True])
def test_argmax_and_its_max_meet_ties_and_nans_in_order(peel):
    x = RNG.integers(-3, 3, (8, 1001)).astype("f4")
    x[0], x[1], x[2, [1, 500, 1000]], x[3, [2, 999]], x[4] = -math.inf, math.inf, math.nan, 9, -0.0
    x[4, 700], x[5, 1000] = 0.0, math.nan
    document = spec("i = argmax(x, -1)\nm = max(x, -1)\nj = argmin(x, -1)", {"x": "f32[8, 1001]"}, "i m j")
    schedule = schedule_with(document, "streaming_row", lanes=64, down=1, tiles=2, vector=4, peel=peel)
    np.testing.assert_array_equal(warptune.compile(document, schedule).emulate(x), [x.argmax(1), x.max(1), x.argmin(1)])


def test_a_label_beyond_32_bits_matches_no_column():
    labels = np.array([3, 2**32 + 3, -(2**32) + 3, -1, 40, 39])
    program = "hot = arange(40) == n[:, None]\ny = sum(where(hot, x, 0), -1)\nz = x - (n[:, None] > arange(40))"
    document, x = spec(program, {"x": "f32[6, 40]", "n": "i64[6]"}, "y z"), RNG.standard_normal((6, 40)).astype("f4")
    y, z = warptune.compile(document).emulate(x, labels)
    np.testing.assert_array_equal(y, [x[0, 3], 0, 0, 0, 0, x[5, 39]])
    np.testing.assert_array_equal(z, x - (labels[:, None] > np.arange(40)))


def test_fast_division_by_a_scalar_holds_at_the_ends_of_the_range():
    kernel = warptune.compile(spec("y = x / d", {"x": "f32[5]"}, scalars={"d": 3.0}, math="fast"))
    x = np.array([0, 1e-40, 1, -3e38, math.inf], "f4")
    for d in (3.0, 1e-44, -3e38, 0.0, math.inf):
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(kernel.emulate(x, d=d), x / np.float32(d), 2**-22, 2**-148)


@pytest.mark.long
@pytest.mark.parametrize(("name", "first"), [("black_scholes", 495), ("capped_cross_entropy_gradient", 70.7)])
def test_the_examples_that_instructions_bound_need_a_third_fewer_than_in_the_first_release(name, first):
    document = example(name) | {"math": "fast"}
    assert profile_program(default_program(document), op_of(document), (), H100).instructions <= first * 2 / 3
