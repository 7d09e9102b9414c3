"""Each formula in a hint gives what the library's function gives, at the ends of the range too."""

import builtins
import importlib.util
import math
import re

import numpy as np
import pytest
import scipy.special

from harness.needs import require
from tests.language import graph_evaluator
from tests.language.specs import op_of, refusal, spec
from warptune_compiler.frontend.calls import check_callable
from warptune_compiler.frontend.hints import FORMULAS, INSTEAD
from warptune_compiler.language.faults import Fault

EDGES = [0, 1e-42, 1e-30, 1e-5, 0.5, 1, 2.5, 20, 89, 120, 1e10, 1e30, 3e38, np.inf, np.nan]
X, Y = np.meshgrid(*[np.array([*EDGES, *(-value for value in EDGES)], np.float32)] * 2)
ORDINARY = 3 * np.random.default_rng(0).standard_normal((2, *X.shape)).astype(np.float32)
INDEX = np.array([4, 0, 2])
GIVEN = "axis, shift, classes, weight, slope, eps, count, before, after = 1, 47, 5, 0.75, 0.25, 0, 2, 2, 1\n"
GIVEN += f"largest = {float(np.finfo(np.float32).max)}\n"
RIGHT = {
    **{
        name: lambda x, y, name=name: getattr(np, name)(x) for name in ("tan", "log10", "trunc", "diff", "tril", "triu")
    },
    **{name: getattr(np, name) for name in ("fmod", "hypot", "logaddexp", "outer")},
    **{name: lambda x, y, name=name: getattr(np, name)(x, axis=1) for name in ("nansum", "count_nonzero", "flip")},
    "lerp": lambda x, y: y - np.float32(0.25) * (y - x),
    "softplus": lambda x, y: np.logaddexp(x, 0),
    "logsigmoid": lambda x, y: scipy.special.log_expit(x),
    "leaky_relu": lambda x, y: np.maximum(x, 0.25 * x),
    "elu": lambda x, y: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "nan_to_num": lambda x, y: np.nan_to_num(x),
    "norm": lambda x, y: np.linalg.norm(x, axis=1),
    "normalize": lambda x, y: x / np.linalg.norm(x, axis=1, keepdims=True),
    "rms_norm": lambda x, y: x / np.sqrt(np.mean(x**2, 1, keepdims=True)),
    "layer_norm": lambda x, y: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True),
    "one_hot": lambda x, y: np.eye(5)[INDEX],
    "roll": lambda x, y: np.roll(x, 47, -1),
    "pad": lambda x, y: np.pad(x, [(0, 0), (2, 1)]),
    "repeat_interleave": lambda x, y: np.repeat(x, 2, -1),
    "tile": lambda x, y: np.tile(x, 2),
}


def evaluate(program, x, y):
    inputs = {"x": f"f32{list(x.shape)}", "y": f"f32{list(y.shape)}", "index": "i64[3]"}
    return graph_evaluator.evaluate(op_of(spec(program, inputs=inputs, scalars={})), [x, y, INDEX])[0]


def hint_of(call):
    return str(refusal(spec(f"y = {call}"))).partition("hint: ")[2]


@pytest.mark.parametrize("name", FORMULAS)
def test_the_formula_that_a_hint_offers_computes_the_function(name):
    condition, _, formula = hint_of(f"{name}(x)").rpartition("write ")
    definitions = "".join(f"{line}\n" for line in re.findall(r"with (\w+ = .*), ", condition))
    for x, y in (ORDINARY, (X, Y)):
        with np.errstate(all="ignore"):
            right = RIGHT[name](x, y)
        atol = 1e-5 if x is not X else 1e-44
        np.testing.assert_allclose(evaluate(f"{GIVEN}{definitions}y = {formula}", x, y), right, rtol=1e-5, atol=atol)


def test_the_formula_for_a_short_matmul_computes_it():
    a, b = ORDINARY[0, :3, :4], ORDINARY[1, :4, :5]
    formula = hint_of("x @ x").rpartition(" is ")[2]
    np.testing.assert_allclose(evaluate(f"a, b = x, y\ny = {formula}", a, b), a @ b, rtol=1e-5, atol=1e-5)


def test_each_missing_function_is_refused_with_its_own_hint():
    for name, hint in INSTEAD.items():
        assert hint_of(f"np.{name}(x)") == hint


@pytest.mark.parametrize(
    ("typed", "meant"), [("sofmax", "softmax"), ("maen", "mean"), ("Sqrt", "sqrt"), ("clmap", "clamp")]
)
def test_a_typing_error_gets_the_word_that_was_meant(typed, meant):
    assert hint_of(f"{typed}(x)") == f"did you mean {meant!r}?"


def test_no_function_of_a_library_is_taken_for_a_typing_error():
    require(importlib.util.find_spec("torch"), "PyTorch is not installed")
    import torch

    homes = [np, np.ndarray, np.linalg, math, builtins, scipy.special]
    homes += [torch, torch.Tensor, torch.nn.functional, torch.special, torch.linalg]
    guessed = set()
    for name in {name for home in homes for name in dir(home) if name[0].islower()}:
        try:
            check_callable(name)
        except Fault as fault:
            if "did you mean" in fault.hint and any(callable(vars(home).get(name)) for home in homes):
                guessed.add(name)
    assert guessed <= {"around", "fsum", "sgn"}  # which do mean round, sum and sign
