"""The rules of docs/numerics.md, with right answers written out, through the emulator."""

import importlib.util
import itertools

import numpy as np
import pytest
from numpy import inf, nan

import warptune
from harness.needs import require
from tests.language.intervals import NUMPY, dtype_name
from tests.language.running import emulated
from tests.language.specs import op_of
from warptune_compiler.core.dtypes import DType
from warptune_runtime.nvrtc import compile_source


def type_of(expression, **inputs):
    document = {"inputs": inputs, "scalars": {"eps": 1}, "sizes": {"N": [2]}, "program": f"y = {expression}"}
    return op_of({**document, "inputs": {**inputs, "n": "f32[N]"}, "outputs": "y"}).outputs[0].dtype


def test_promotion_is_pytorchs():
    require(importlib.util.find_spec("torch"), "needs PyTorch")
    import torch

    unpromoted = {DType.FP8, DType.E5M2, DType.E8M0, DType.U16, DType.U32}  # PyTorch refuses to mix these
    dtypes = [dtype for dtype in DType if dtype not in unpromoted]
    expressions = ["a + b", "a / b", "a * 2", "a * 0.5", "a < b", "torch.where(a < b, a, b)", "torch.maximum(a, b)"]
    expressions += ["torch.exp(a)", "a.sum()", "a.prod()", "a.any() & True", "torch.cat([a, b])", "a.max()"]
    for first, second, expression in itertools.product(dtypes, dtypes, expressions):
        if "b" in expression or first is second:
            a, b = (torch.ones(2, dtype=getattr(torch, dtype.numpy_name)) for dtype in (first, second))
            right = str(eval(expression, {"torch": torch, "a": a, "b": b}).dtype).removeprefix("torch.")
            right = "bool" if "any" in expression else right
            if {first, second} == {DType.I8, DType.U8}:
                right = right.replace("int16", "int32")
            assert type_of(expression, a=f"{first}[2]", b=f"{second}[2]").numpy_name == right, (
                first,
                second,
                expression,
            )


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("h * eps * exp(eps) / sqrt(N)", "bf16"),
        ("h * s", "f32"),
        ("h * f64(eps)", "f64"),
        ("h - (h > 0)", "bf16"),
        ("1 - (h > 0)", "i64"),
        ("k * eps", "f32"),
        ("k * N", "i8"),
        ("mean(k)", "f32"),
        ("where(h > 0, 1.0, 0)", "f32"),
        ("where(eps > 0, 1.0, 0) * h", "bf16"),
        ("eps * 2", "f64"),
        ("N", "i64"),
    ],
)
def test_numbers_and_scalars_never_widen_a_tensor_but_zero_dimensional_tensors_do(expression, dtype):
    assert type_of(expression, h="bf16[2]", s="f32[]", k="i8[2]").value == dtype


def array(dtype, *values):
    return np.array(values).astype(NUMPY[dtype])


RULES = {
    "narrow floats round each step, and numbers only to f32": (
        {"h": array("bf16", 256, 1, 3)},
        {
            "h + 1 + 1": array("bf16", 256, 3, 5),
            "bf16(f32(h) + 1 + 1)": array("bf16", 258, 3, 5),
            "h * 1.0035": array("bf16", 256, 1, 3.015625),
            "f32(bf16(f32(h) + 0.001))": array("f32", 256, 1, 3),
            "sum(h)[None]": array("bf16", 260),
        },
    ),
    "integers wrap, floor and survive zero": (
        {"a": array("i8", 127, -128, -7, 7), "b": array("i8", 1, -1, 2, 0), "u": array("u8", 0, 44, 200, 255)},
        {
            "a + b": array("i8", -128, 127, -5, 7),
            "a // b": array("i8", 127, -128, -4, 0),
            "a % b": array("i8", 0, 0, 1, 0),
            "u % 256": array("u8", 0, 44, 200, 255),
            "u - 300": array("u8", 212, 0, 156, 211),
            "(u < 300) & (u != -1) & (u != 300)": array("bool", 1, 1, 1, 1),
            "u + a": array("i32", 127, -84, 193, 262),
            "sum(u)[None]": array("i64", 499),
            "(a > 0) + (b > 0)": array("bool", 1, 0, 1, 1),
        },
    ),
    "casts saturate": (
        {"x": array("f32", -1.9, 300, nan, -inf, 1e30)},
        {
            "i8(x)": array("i8", -1, 127, 0, -128, 127),
            "u8(x)": array("u8", 0, 255, 0, 0, 255),
            "i64(x)": array("i64", -1, 300, 0, -(2**63), 2**63 - 1),
            "fp8(x)": array("fp8", -1.875, 288, nan, -448, 448),
            "bool(x * 0)": array("bool", 0, 0, 1, 1, 0),
        },
    ),
    "NaN wins": (
        {"x": array("f32", [1, nan, 5, nan], [2, 7, 7, -inf])},
        {
            "min(x, 1)": array("f32", nan, -inf),
            "argmax(x, 1)": array("i64", 1, 1),
            "argmin(x[:, ::-1], 1)": array("i64", 0, 0),
            "argmax(x.T)[None]": array("i64", 2),
            "clip(x[0], 2, 3)": array("f32", 2, nan, 3, nan),
            "relu(x[0])": array("f32", 1, nan, 5, nan),
        },
    ),
    "compounds keep infinities": (
        {"x": array("f32", [-inf, -inf], [inf, 0], [-inf, 0], [nan, inf], [1000, -inf])},
        {
            "logsumexp(x, 1)": array("f32", -inf, inf, 0, nan, 1000),
            "softmax(x, 1)[:, 1]": array("f32", nan, nan, 1, nan, 0),
            "log_softmax(x, 1)[:, 0]": array("f32", nan, nan, -inf, nan, 0),
            "sigmoid(x[:, 0])": array("f32", 0, 1, 0, nan, 1),
        },
    ),
    "empty reductions": (
        {"x": np.zeros((2, 0), np.float32)},
        {
            "prod(x, 1) + sum(x, 1)": array("f32", 1, 1),
            "var(x, 1)": array("f32", nan, nan),
            "logsumexp(x, 1)": array("f32", -inf, -inf),
            "all(x, 1) & ~any(x, 1)": array("bool", 1, 1),
            "softmax(x, 1)": np.zeros((2, 0), np.float32),
        },
    ),
    "gathers wrap once and read nothing outside": (
        {"t": array("f32", [1, 2], [3, 4], [5, 6]), "i": array("i64", -1, 3, -4, 2**40, 1)},
        {
            "t[i, 1]": array("f32", 6, nan, nan, nan, 4),
            "i32(t)[:, 0][i]": array("i32", 5, 0, 0, 0, 3),
            "t[i, i]": array("f32", 6, nan, nan, nan, 4),
            "t[arange(3), i[-3:]]": array("f32", nan, nan, 6),
            "t[[2, 0], 0]": array("f32", 5, 1),
            "t[i[0]]": array("f32", 5, 6),
            "t[:0, 0][i]": array("f32", nan, nan, nan, nan, nan),
        },
    ),
}


@pytest.mark.parametrize("mode", ["precise", "fast"])
@pytest.mark.parametrize("rule", RULES)
def test_a_rule_holds(rule, mode):
    inputs, answers = RULES[rule]
    document = {
        "inputs": {name: f"{dtype_name(value)}{list(value.shape)}" for name, value in inputs.items()},
        "math": mode,
        "program": [f"y{k} = {expression}" for k, expression in enumerate(answers)],
        "outputs": [f"y{k}" for k in range(len(answers))],
    }
    results = emulated(warptune.compile(document), list(inputs.values()))
    for result, (expression, right) in zip(results, answers.items(), strict=True):
        assert (result.dtype, result.shape) == (right.dtype, right.shape), expression
        np.testing.assert_array_equal(result.astype(float), right.astype(float), expression)


def test_tanh_gelu_follows_its_formula():
    x = np.linspace(-4, 4, 41, dtype=np.float32)
    kernel = warptune.compile(
        {"inputs": {"x": "f32[41]"}, "program": "y = F.gelu(x, approximate='tanh')", "outputs": "y"}
    )
    right = 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x.astype(float) ** 3)))
    np.testing.assert_allclose(kernel.emulate(x), right, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "names",
    [
        ["float", "threadIdx", "größe", "int", "blockIdx"],
        ["f32", "expf", "wt", "WT_FN", "sum"],
        ["\u00b5", "é", "è", "__global__", "数"],
        ["i0", "size0", "NULL", "linux", "_"],
        ["np", "pi", "self", "errno", "NAN"],
    ],
    ids=lambda names: names[1],
)
def test_any_names_work_and_no_text_reaches_the_source_as_code(names):
    a, b, scale, size, result = names
    kernel = warptune.compile(
        {
            "name": '*/ \\\n#error label ??/\n"; }',
            "inputs": {a: f"f32[{size}, 5]", b: "f32[5]"},
            "scalars": {scale: 1},
            "sizes": {size: [4]},
            "program": f"#error comment\n{result} = sum(f32({a}) * {b}, 1) * {scale} + {size}",
            "outputs": [result],
        }
    )
    x = np.arange(15, dtype=np.float32).reshape(3, 5)
    assert kernel.emulate(x, np.ones(5, np.float32), **{scale: 2}).tolist() == [23, 73, 123]
    assert "\n#error" not in kernel.source
    assert compile_source(kernel.source, 90).resources
