import numpy as np
import pytest

import warptune

STEPS = {
    "two values live": "a, b = b, (a - mean(b, 1, keepdims=True)) * 0.5 + b * 0.25",
    "rows then columns": "a = a - mean(b, 0) * 0.5\nb = b * 0.75 + a * max(abs(a), 1, keepdims=True) * 0.0625",
    "a value for each row": "a = a * 0.5 + sum(maximum(x - a, 0), 1, keepdims=True) * 0.0625\nb = b * 0.5 + a",
}


def iterated(step, count):
    program = "\n".join(["a, b = x[:, :1], x * 0.5", *[STEPS[step]] * count])
    return {"inputs": {"x": "f64[11, 37]"}, "program": program, "outputs": ["a", "b"]}


@pytest.mark.parametrize("step", STEPS)
def test_code_grows_linearly_with_dependent_reductions(step):
    short, long = (len(warptune.compile(iterated(step, count)).source) for count in (16, 48))
    assert long < 3.5 * short


@pytest.mark.parametrize("step", STEPS)
def test_values_that_outlive_their_kernel_stay_right(step):
    document, right = iterated(step, 14), {"x": np.random.default_rng(0).standard_normal((11, 37))}
    exec(document["program"], vars(np).copy(), right)
    for result, name in zip(warptune.compile(document).emulate(right["x"]), "ab", strict=True):
        np.testing.assert_allclose(result, right[name], rtol=1e-9, atol=1e-12)
