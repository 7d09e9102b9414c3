import numpy as np
import pytest
import scipy.special

from tests.language import graph_evaluator
from tests.language.specs import op_of, refusal, spec
from warptune_compiler.frontend.recipes import FORMULAS, INSTEAD

RNG = np.random.default_rng(0)
X, Y, INDEX = 3 * RNG.standard_normal((4, 6)), RNG.standard_normal((4, 6)), RNG.integers(0, 5, 4)
RIGHT = {
    **{name: getattr(np, name)(X) for name in ("tan", "trunc", "diff", "tril", "triu")},
    **{name: getattr(np, name)(X, Y) for name in ("fmod", "hypot", "logaddexp")},
    **{name: getattr(np, name)(X, axis=1) for name in ("nansum", "count_nonzero", "flip")},
    "log10": np.log10(np.where(X > 0, X, np.nan)),
    "erfc": scipy.special.erfc(X),
    "lerp": 0.75 * X + 0.25 * Y,
    "softplus": np.logaddexp(X, 0),
    "logsigmoid": scipy.special.log_expit(X),
    "leaky_relu": np.maximum(X, 0.25 * X),
    "elu": np.maximum(X, 0) + np.minimum(np.exp(X) - 1, 0),
    "norm": np.linalg.norm(X, axis=1),
    "normalize": X / np.linalg.norm(X, axis=1, keepdims=True),
    "rms_norm": X / np.linalg.norm(X, axis=1, keepdims=True) * 6**0.5,
    "layer_norm": (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True),
    "one_hot": np.eye(5)[INDEX],
    "outer": np.outer(X[0], Y[0]),
    "roll": np.roll(X, 2, -1),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_the_formula_that_a_hint_offers_computes_the_function(name):
    given = "axis, shift, classes, weight, slope, eps = 1, 2, 5, 0.25, 0.25, 0\n"
    given += "x, y = x[0], y[0]\n" * (name == "outer")
    op = op_of(
        spec(f"{given}y = {FORMULAS[name]}", inputs={"x": "f64[4, 6]", "y": "f64[4, 6]", "index": "i64[4]"}, scalars={})
    )
    np.testing.assert_allclose(graph_evaluator.evaluate(op, [X, Y, INDEX])[0], RIGHT[name], rtol=1e-12, atol=1e-15)


def test_each_missing_function_is_refused_with_its_own_hint():
    for name, hint in INSTEAD.items():
        assert str(refusal(spec(f"y = np.{name}(x)"))).endswith(f"hint: {hint}")
