"""Composites against PyTorch in f64, at the ends of the range too. `python -m` on this module prints their keys."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import warptune
from tests.language import graph_evaluator
from tests.language.specs import check_printing, refusal, spec
from tests.language.test_libraries import RealLibrary
from warptune_compiler.frontend import parse_spec

KEYS = Path(__file__).with_name("composite_keys.json")
ACTIVATIONS = "softplus logsigmoid mish elu celu selu leaky_relu relu6 hardtanh hardsigmoid hardswish softsign"
ELEMENTWISE = [
    *(f"F.{name}(x)" for name in f"{ACTIVATIONS} hardshrink softshrink".split()),
    *(f"torch.special.{name}(x)" for name in ("entr", "logit", "ndtr")),
    *(f"torch.{name}(x)" for name in ("deg2rad", "frac", "isposinf", "isneginf")),
    *(f"torch.{name}(x, z)" for name in ("logaddexp", "logaddexp2", "xlogy", "special.xlog1py", "heaviside", "max")),
    *["F.softplus(x, 2, threshold=5)", "F.elu(x, 0.5, inplace=False)", "F.celu(x, alpha=2)", "F.threshold(x, 1, -2)"],
    *["x.nan_to_num(1, posinf=7, neginf=-3)", "x.isclose(z, 0.5, equal_nan=True)", "x.logit(0.125)"],
]
ON_ORDINARY_VALUES = [
    *[
        "x.lerp(z, 0.75)",
        "x.addcmul(z, z, value=2)",
        "x.addcdiv(x, z)",
        "x.add(z, alpha=3)",
        "torch.rsub(x, z, alpha=2)",
    ],
    *[
        "x.div(z, rounding_mode='trunc')",
        "x.round(decimals=1)",
        "x.sinc()",
        "x.rad2deg()",
        "F.tanhshrink(x)",
        "F.glu(x)",
    ],
    *["F.prelu(x, z[0])", "F.softmin(x, 1)", "(x.abs() + 2).mvlgamma(3)", "x.log().nansum(1)", "x.log().nanmean(0)"],
    *[f"torch.linalg.vector_norm(x, {order}, 1)" for order in (0, 1, 2, 3, -1, "torch.inf")],
    *["x.relu().count_nonzero(1)", "x.norm()", "F.normalize(x)", "F.rms_norm(x, x.shape[1:], z[0], 1e-6)"],
    *["F.layer_norm(x, (30,), z[0], z[1])", "F.layer_norm(x, x.shape, eps=0.5)"],
]
SHAPES = [
    *["x.flip(0)", "x.roll(2, 1)", "F.pad(x, (1, 2))", "x.chunk(4, 1)[3]", "x.tile(2)", "x.repeat_interleave(2, 0)"],
    *["x.tril()", "x.triu(1)", "x.diff()", "x[0].outer(z[0])", "F.one_hot(x.long(), 5)", "x.gather(1, z.long()[:2])"],
    *["x.index_select(0, z[0].long())", "ones_like(x)", "bitcast(x, u32)", "pack_fp4(x)", "unpack_fp4(u8(x))"],
]
EDGES = [0, 1e-38, 1e-30, 1e-5, 0.5, 1, 3, 6, 20, 89, 100, 1e10, 1e30, np.inf, np.nan]
EXTREME = np.meshgrid(*[np.array([*EDGES, *(-value for value in EDGES)], np.float32)] * 2)
ORDINARY = 3 * np.random.default_rng(0).standard_normal((2, 30, 30), np.float32)


def document(call, dtype="f32"):
    return {"inputs": dict.fromkeys("xz", f"{dtype}[30, 30]"), "program": f"y = {call}", "outputs": "y"}


def keys():
    return {call: parse_spec(document(call)).op.key for call in ELEMENTWISE + ON_ORDINARY_VALUES + SHAPES}


@pytest.mark.parametrize("call", ELEMENTWISE + ON_ORDINARY_VALUES)
def test_a_composite_is_as_accurate_as_pytorchs(call):
    for dtype, kind, rtol in (("f32", np.float32, 2e-5), ("bf16", ml_dtypes.bfloat16, 2.0**-8)):
        if dtype == "bf16" and any(inner in call for inner in ("log()", "abs()", "trunc")):
            continue  # these round on the way
        parsed = parse_spec(document(call, dtype))
        check_printing(parsed)
        for values, atol in [(ORDINARY, 1e-5), *[(EXTREME, 1e-37)] * (call in ELEMENTWISE)]:
            x, z = (each.astype(kind) for each in values)
            right = RealLibrary("torch").run(f"y = {call}", {"x": x.astype(float), "z": z.astype(float)})
            (result,) = graph_evaluator.evaluate(parsed.op, [x, z])
            assert result.dtype == (kind if right.dtype.kind == "f" else right.dtype)
            atol = max(atol, 1e-7 * ("ndtr" in call or "logaddexp2" in call))  # there PyTorch's own terms cancel
            np.testing.assert_allclose(result.astype(float), right.astype(float), rtol, atol, err_msg=dtype)


KINKED = [call for call in ELEMENTWISE if call.startswith("F.")]
KINKED += ["x.logaddexp(z)", "x.xlogy(z.abs() + 1)", "x.sinc()", "(x * (z > 0)).norm(dim=1)", "x.lerp(z, 0.25)"]


@pytest.mark.parametrize("call", KINKED)
def test_a_composite_has_pytorchs_gradient_at_its_kinks_and_far_from_them(call):
    points = np.array([0, 0.5, 1, 2, 3, 5, 6, 7, 19, 21, 50, 100, 200, 1000, 1e6], np.float32)
    x, z = np.meshgrid(*[np.concatenate([points, -points])] * 2)
    program = f"x.requires_grad_()\n({call}).sum().backward()\ny = x.grad"
    right = RealLibrary("torch").run(program, {"x": x.astype(float), "z": z.astype(float)})
    op = warptune.grad(document(call), wrt=["x"]).op
    given = {"x": x, "z": z}
    arrays = [given.get(each.name, np.ones([n.value for n in each.shape], np.float32)) for each in op.inputs]
    near = np.abs(x) < (10 if "sinc" in call else np.inf)
    np.testing.assert_allclose(graph_evaluator.evaluate(op, arrays)[0][near], right[near], 1e-4, 1e-6)


def test_a_composite_keeps_its_key():
    assert keys() == json.loads(KEYS.read_text())


@pytest.mark.parametrize(
    ("plain", "named"),
    [
        ("x + x", "torch.add(x, x, alpha=1)"),
        ("x // 2", "x.div(2, rounding_mode='floor')"),
        ("(x <= 1) & ~(x == 2)", "np.bitwise_and(x.le(1), np.invert(np.equal(x, 2)))"),
        ("i << 2", "torch.bitwise_left_shift(i, 2)"),
        ("rint(x)", "np.round(x, 0)"),
    ],
)
def test_an_operator_by_name_is_that_operator(plain, named):
    assert parse_spec(spec(f"y = {plain}")).op.key == parse_spec(spec(f"y = {named}")).op.key


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("torch.equal(x, x)", "all(x == y)"),
        ("F.elu(x, inplace=True)", "assign the result"),
        ("np.nan_to_num(x, 0)", "by name: nan, posinf, neginf"),
        ("np.linalg.norm(x, 2)", "vector_norm(x, ord, axis)"),
        ("x.div(2, rounding_mode='up')", "'floor' or 'trunc'"),
        ("layer_norm(c, -1)", "x.shape[-1:]"),
        ("np.byte(x)", "i8(x) or u8(x)"),
        ("softplus(q)", "cast it first"),
        ("pack_fp4(c[..., 1:])", "must be even"),
        ("unpack_fp4(q)", "bitcast(x, u8)"),
    ],
)
def test_a_refusal_gives_the_cure(call, words):
    assert words in str(refusal(spec(f"y = {call}")))


if __name__ == "__main__":
    print(json.dumps(keys(), indent=1))
