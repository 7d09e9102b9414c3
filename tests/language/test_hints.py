"""What the error says for a function that the language lacks."""

import builtins
import importlib.util
import math

import numpy as np
import pytest
import scipy.special

from harness.needs import require
from tests.language import graph_evaluator
from tests.language.specs import op_of, refusal, spec
from warptune_compiler.frontend.calls import check_callable
from warptune_compiler.frontend.hints import INSTEAD
from warptune_compiler.language.faults import Fault


def hint_of(call):
    return str(refusal(spec(f"y = {call}"))).partition("hint: ")[2]


def test_the_formula_for_a_short_matmul_computes_it():
    a, b = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((3, 4), (4, 5)))
    formula = hint_of("x @ x").rpartition(" is ")[2]
    op = op_of(spec(f"y = {formula}", inputs={"a": "f32[3, 4]", "b": "f32[4, 5]"}, scalars={}))
    np.testing.assert_allclose(graph_evaluator.evaluate(op, [a, b])[0], a @ b, rtol=1e-5, atol=1e-5)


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
    assert guessed <= {"fsum"}  # which does mean sum
