"""`warptune.grad`, evaluated with NumPy: against finite differences in f64, and against PyTorch at ties and kinks."""

import importlib.util
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import warptune
from harness.needs import require
from tests.language import graph_evaluator
from tests.language.intervals import NUMPY
from tests.language.programs import dtype_of, shape_of
from tests.language.random_cases import draw
from tests.language.workloads import load
from warptune import Kernel, Spec, SpecError
from warptune_compiler.core.dtypes import F64
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS
from warptune_compiler.core.targets import DEFAULT_TARGET, TARGETS
from warptune_compiler.language import library

STEP = 1e-6
NO_DERIVATIVE = {"lgamma"}  # it needs digamma


def spec_of(program, sizes=None, outputs=("y",), scalars=None, **inputs):
    inputs = inputs or {"x": "f64[T, 6]"}
    sizes = sizes or ({"T": [4, 64]} if any("T" in text for text in inputs.values()) else {})
    document = {"inputs": inputs, "sizes": sizes, "scalars": scalars or {}, "program": program}
    return Spec(document | {"outputs": list(outputs)})


def run(spec, arrays):
    results = graph_evaluator.evaluate(spec.op, [arrays[x.name] for x in spec.op.inputs])
    return {y.name: result for y, result in zip(spec.op.outputs, results, strict=True)}


def gradients(spec, arrays, seeds, wrt=None):
    """`seeds` are the outputs' gradients, by the outputs' names."""
    results = run(spec, arrays)
    known = results | arrays | {f"d{name}": seeds.get(name, np.zeros_like(y)) for name, y in results.items()}
    return {name[1:].lstrip("_"): value for name, value in run(warptune.grad(spec, wrt), known).items()}


def check(spec, arrays, rng, wrt=None):
    """Says why a program tells nothing, or checks each gradient along a random direction."""
    results = {name: y for name, y in run(spec, arrays).items() if y.dtype == np.float64}
    seeds = {name: rng.standard_normal(y.shape) for name, y in results.items()}
    found = gradients(spec, arrays, seeds, wrt)
    if not all(np.isfinite(y).all() and np.abs(y).max(initial=0) < 1e6 for y in results.values()):
        return "not finite"
    verdict = "zero"
    for name, gradient in found.items():
        x, direction = arrays[name], rng.standard_normal(arrays[name].shape)
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        sides = [run(spec, arrays | {name: np.asarray(x + step * direction)}) for step in (STEP, -STEP)]
        up, down = (sum(((side[y] - results[y]) * seeds[y]).sum() for y in seeds) / STEP for side in sides)
        noise = 1e-7 * (1 + sum(np.abs(y).sum() for y in results.values()))
        if not abs(up + down) <= 1e-3 * abs(up) + noise:
            return "at a kink"
        if not np.isfinite(gradient).all():
            return "an infinite slope"
        assert (gradient * direction).sum() == pytest.approx((up - down) / 2, rel=1e-5, abs=noise), spec.document
        verdict = "checked" if gradient.any() else verdict
    return verdict


def random_inputs(spec, sizes, rng, low=-2.0, high=2.0):
    def array(text):
        shape, dtype = shape_of(text, sizes), dtype_of(text)
        if dtype == "f64":
            return np.asarray(rng.uniform(low, high, shape))
        return np.asarray(rng.integers(-3, 4, shape)).astype(NUMPY[dtype])

    return {name: array(text) for name, text in spec.document["inputs"].items()}


@pytest.mark.parametrize(
    "seeds", [range(80), pytest.param(range(80, 1200), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_random_programs_match_finite_differences(seeds):
    verdicts = Counter()
    for seed in seeds:
        case, rng = draw(seed, max_elements=200), np.random.default_rng(seed)

        def wide(text):
            return re.sub(r"\b(f32|bf16|f16|fp8|e5m2|e8m0)\b", "f64", text)

        inputs = {name: wide(text) for name, text in case.document["inputs"].items()}
        spec = Spec(case.document | {"inputs": inputs, "program": wide(case.document["program"]), "math": "precise"})
        try:
            verdicts[check(spec, random_inputs(spec, case.sizes, rng), rng)] += 1
        except SpecError as error:
            assert re.search("no float|line .* (scatter-add|has no gradient)", str(error)), (seed, str(error))
            verdicts["refused"] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert verdicts["checked"] > len(seeds) / 3 and verdicts["an infinite slope"] < len(seeds) / 50, verdicts


def test_every_float_function_has_a_derivative_that_matches_finite_differences():
    rows = {name: row for name, row in SCALAR_FUNCTIONS.items() if F64 in row.cuda and not (row.predicate or row.gives)}
    rng = np.random.default_rng(0)
    for name, row in (rows | library.ELEMENTWISE).items():
        assert len(row.derivative.split(";")) == row.arity or name in NO_DERIVATIVE, name
        assert bool(row.derivative) != (name in NO_DERIVATIVE), name
        operands = ["a", "b", "c"][: row.arity]
        if getattr(row, "operator", ""):
            text = f"a {row.operator} b" if row.arity == 2 else f"{row.operator}a"
        elif getattr(row, "called", True) and row.derivative:
            text = (getattr(row, "spelling", "") or f"{name}({', '.join(operands)})").format(*operands)
        else:
            continue
        text = text.replace("where(a", "where(a > 0.5").replace("ldexp(a, b", "ldexp(a, i32(b * 3)")
        spec = spec_of(f"y = {text}", **dict.fromkeys(operands, "f64[12]"))
        ranges = [(-2, 2), (-0.9, 0.9), (0.1, 0.9), (1.1, 3)]
        verdicts = {check(spec, random_inputs(spec, {}, rng, *bounds), rng) for bounds in ranges}
        assert verdicts & {"checked", "zero"} and "an infinite slope" not in verdicts, name


EXPRESSIONS = [
    *(f"{kind}(x, {axes})" for kind in library.REDUCTIONS if kind[0] != "a" for axes in ("0", "-1", "None")),
    *["softmax(x, 0)", "log_softmax(x * w, -1)", "var(x, 0, ddof=1) * w", "x * w + c", "x[:1] * x", "abs(x) ** c"],
    *["(x - mean(x, 0, keepdims=True)) * rsqrt(var(x, 0) + 1)", "x / sum(x * x, 0)", "sum(w + x * 0.5, 0) * x"],
    *[
        "x[1:]",
        "x[3:]",
        "x[:-1, 1::2]",
        "x[::-1]",
        "x[::-2, 4:0:-3]",
        "x[1::2, None, 2]",
        "x[-1] * x[0]",
        "x.T[1:, ::3]",
    ],
    *["x[:, :2] * x[:, 2:4] * x[:, 5:]", "x[:, ::2] * x[:, 1::2]", "x[:, :4] * x[:, 1:5]", "x[: T // 2].reshape(-1)"],
    *[
        "concatenate([x, x[1:] * 2, w[None]])",
        "stack([x, exp(x)], 1)",
        "broadcast_to(c, [3, T, 6]) * x",
        "roll(x, 2, 0)",
    ],
    *["pad(x, ((1, 2), (0, 1)))", "flip(x) * x", "tile(w, 2)", "tril(x)", "chunk(x, 2, -1)[1]", "x[:, [4, 0, 4]]"],
    *[
        "take_along_axis(x, i[:, None], -1)",
        "take_along_axis(w[None], i[:, None], -1)",
        "x[arange(T), i]",
        "x[:, i[0]]",
    ],
    *["take_along_axis(x, stack([i, i * i % 5], 1), 1)", "x.T[i, arange(T)]", "x[arange(T)[:, None], i[:, None]]"],
    *["topk(x, 3).values", "take_along_axis(exp(x), topk(x, 2).indices, -1)", "cumsum(x, 0)", "cumprod(x, -1)"],
    *["clip(x, -c * c, w * w)", "relu(x) * c"],
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_matches_finite_differences_at_every_dynamic_size(expression):
    inputs = {"x": "f64[T, 6]", "w": "f64[6]", "c": "f64[T, 1]", "i": "i64[T]"}
    spec, rng = spec_of(f"y = {expression}", **inputs), np.random.default_rng(1)
    verdicts = {rows: check(spec, random_inputs(spec, {"T": rows}, rng), rng) for rows in (1, 2, 5)}
    assert verdicts[5] == "checked" and set(verdicts.values()) <= {"checked", "zero", "not finite"}


@pytest.mark.parametrize(
    ("result", "cancels"),
    [
        ("e / sum(e, -1, keepdims=True)", True),
        ("m + log(sum(e, -1, keepdims=True))", True),
        ("m[:, 0] + log(sum(e, -1))", True),
        ("x - m - log(sum(e, -1, keepdims=True))", True),
        ("exp((x - m) / 3) / sum(exp((x - m) / 3), -1, keepdims=True)", True),
        ("e / (1 + sum(e, -1, keepdims=True))", False),
        ("e / sum(e, 0, keepdims=True)", False),
        ("e / sum(e, -1)", False),
        ("m.T + log(sum(e, -1, keepdims=True))", False),
        ("m + log(sum(exp((x - m) * 2), -1, keepdims=True))", False),
    ],
)
def test_a_maximum_that_cancels_gets_no_gradient_of_its_own(result, cancels):
    spec = spec_of(f"m = max(x, -1, keepdims=True)\ne = exp(x - m)\ny = {result}", x="f64[5, 5]")
    rng = np.random.default_rng(0)
    assert check(spec, random_inputs(spec, {}, rng), rng) == "checked"
    assert ("==" not in warptune.grad(spec).document["program"]) == cancels


@pytest.mark.long
@pytest.mark.parametrize(
    "writes",
    [
        "y[:, ::2] = w[:3]",
        "y[1:, 0] *= y[:-1, 1]",
        "v = y.T[1:]\nv[::2] = sin(v[::2])\nz = y[0]",
        "y[arange(T), i * 3] = c[:, 0]",
        "y[y > 1] = 0.5\ny[:, i[0]] += c[:, 0]",
    ],
)
def test_writes_to_an_intermediate_match_finite_differences(writes, monkeypatch):
    def emulate(op, arrays):  # the NumPy evaluator has no writes
        results = Kernel(SimpleNamespace(op=op), TARGETS[DEFAULT_TARGET], {}).emulate(*arrays)
        return results if isinstance(results, tuple) else [results]

    monkeypatch.setattr(graph_evaluator, "evaluate", emulate)
    inputs = {"x": "f64[T, 6]", "w": "f64[6]", "c": "f64[T, 1]", "i": "i64[T]"}
    spec, rng = spec_of(f"y = exp(x)\n{writes}\ny = y * y", **inputs), np.random.default_rng(1)
    assert check(spec, random_inputs(spec, {"T": 9}, rng), rng) == "checked"


def test_an_op_that_updates_an_input_is_refused():
    with pytest.raises(SpecError, match="updates: an op that"):
        warptune.grad({"inputs": {"x": "f32[4]"}, "updates": ["x"], "program": "x[0] = 1\ny = x * x", "outputs": ["y"]})


def test_an_empty_batch_gives_the_weights_a_gradient_of_zero():
    spec = spec_of("y = mean(x * w)", x="f64[T, 6]", w="f64[6]")
    found = gradients(spec, {"x": np.ones((0, 6)), "w": np.ones(6)}, {"y": np.ones(())})
    assert found["w"].tolist() == [0] * 6 and found["x"].shape == (0, 6)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("where(x > 0, sqrt(x), 0)", [0, 0, 0.25, 0]),
        ("where(x > 0, x * log(x), -x)", [-1, -1, 1 + np.log(4), -1]),
        ("where(isnan(x), 0, x * x)", [-2, 0, 8, 0]),
        ("where(x > 0, sum(sqrt(stack([x, x], 1)), 1), 0)", [0, 0, 0.5, 0]),
        ("where(x > 0, softmax(log(stack([x, x * 0 + 4], 1)), 1)[:, 0], 0)", [0, 0, 1 / 16, 0]),
        ("log(x)[2:3]", [0, 0, 0.25, 0]),
        ("take_along_axis(sqrt(x), arange(2, 3), 0)", [0, 0, 0.25, 0]),
    ],
)
def test_a_value_that_is_not_used_cannot_give_nan(expression, expected):
    spec, arrays = spec_of(f"y = {expression}", x="f64[4]"), {"x": np.array([-1, 0, 4, np.nan])}
    np.testing.assert_allclose(gradients(spec, arrays, {"y": np.ones_like(run(spec, arrays)["y"])})["x"], expected)


def test_an_output_that_is_not_used_cannot_give_nan():
    spec = spec_of("y = 2 * x\nz = x * log(x)", outputs="yz", x="f64[3]")
    found = gradients(spec, {"x": np.array([-1.0, 0, 1])}, {"y": np.ones(3), "z": np.zeros(3)})
    assert found["x"].tolist() == [2, 2, 2]


KINKS = [
    *["F.relu(x)", "torch.abs(x)", "torch.maximum(x, w)", "torch.minimum(x, w)", "torch.maximum(x, x * 0)"],
    *["x.clamp(min=0)", "x.clamp(max=1)", "x.clamp(-1, 1)", "x.clamp(w, w * w)", "x.clamp(min=w)", "x.clamp(max=w)"],
    *["torch.amax(x, -1)", "torch.amin(x * w, 0)", "x.max()", "x.prod(-1)", "x.prod(0)", "torch.cumprod(x, -1)"],
    *["x.std(-1, correction=1)", "torch.abs(x) ** torch.abs(w * 2)", "x ** 0", "x ** 2", "torch.sign(x) * x"],
    *["x % (w * w + 1)", "torch.floor(x) * x", "x * x.detach()", "x.masked_fill(w > 0, 1.0)", "torch.atan2(x, w)"],
    *["torch.fmax(x, w)", "torch.fmin(x, w)", "torch.copysign(x, w)", "torch.fmod(x, w * w + 1)", "torch.hypot(x, w)"],
    *["torch.nextafter(x, w)", "torch.trunc(x) * x"],
    *[f"F.{name}(x * 3)" for name in ("softplus", "elu", "relu6", "hardswish", "leaky_relu", "logsigmoid", "mish")],
    *["F.layer_norm(x, (6,), w, w)", "F.rms_norm(x, (6,), w)", "torch.logaddexp(x, w)", "F.normalize(x * (w > 5))"],
]


@pytest.mark.parametrize("expression", KINKS)
def test_ties_and_kinks_follow_pytorch(expression):
    require(importlib.util.find_spec("torch"), "needs PyTorch")
    import torch

    x = np.array([[0, 1, -1, 2, 2, -3], [0, 0, 1, 3, -1, 6], [1, 1, 1, 1, 1, 1], [2, 3, 0, -2, 0.5, 20]], float)
    w = np.array([0, 1, -1, 2, 0.5, -3])
    tensors = {"x": torch.tensor(x, requires_grad=True), "w": torch.tensor(w, requires_grad=True)}
    y = eval(expression, {"torch": torch, "F": torch.nn.functional} | tensors)
    seed = np.asarray(np.random.default_rng(0).standard_normal(y.shape))
    expected = torch.autograd.grad(y, tensors, torch.tensor(seed), materialize_grads=True)
    found = gradients(spec_of(f"y = {expression}", x="f64[4, 6]", w="f64[6]"), {"x": x, "w": w}, {"y": seed})
    for name in tensors:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-12, err_msg=name)


def test_detach_stops_a_gradient_and_keeps_the_key():
    plain, detached = (spec_of(f"v = exp(x)\ny = v * {factor}", x="f64[2]") for factor in ("v", "v.detach()"))
    assert plain.key == detached.key
    for spec, slope in ((plain, 2), (detached, 1)):
        assert gradients(spec, {"x": np.zeros(2)}, {"y": np.ones(2)})["x"].tolist() == [slope] * 2


def test_a_backward_op_has_a_gradient_too():
    backward, rng = warptune.grad(spec_of("y = softmax(tanh(x), -1)[:, 1:]")), np.random.default_rng(0)
    assert check(backward, random_inputs(backward, {"T": 3}, rng), rng) == "checked"


def test_narrow_floats_are_summed_in_f32_and_rounded_once():
    spec = spec_of("y = x * w + w", x="bf16[T, 2]", w="bf16[2]")
    x = np.full((3000, 2), 2**-8, "bfloat16")
    found = gradients(spec, {"x": x, "w": x[0]}, {"y": np.ones_like(x)})["w"]
    assert found.dtype == x.dtype and (found == np.asarray(3000 * (1 + 2**-8)).astype(x.dtype)).all()


def names(spec):
    return " ".join(x.name for x in spec.op.inputs), " ".join(y.name for y in spec.op.outputs)


def test_the_backward_op_takes_what_it_needs_under_the_usual_names():
    assert names(warptune.grad(load("rmsnorm"))) == ("dy dr x g r", "dx dg")
    assert names(warptune.grad(load("rmsnorm"), "g")) == ("dy x r", "dg")
    assert names(warptune.grad(load("softmax"))) == ("dy y", "dx")
    assert names(warptune.grad(load("add_rmsnorm"), ["res", "x"])) == ("dy dres2 g res2", "dres dx")
    assert names(warptune.grad(spec_of("y = sum(x, 0)"))) == ("dy x", "dx")  # x gives T
    assert names(warptune.grad(spec_of("y = x * 2\nk = argmax(x)\nz = f32(k > 0)", outputs="ky"))) == ("dy", "dx")
    clashing = spec_of("x = x * dx * dy\nf = x", outputs=["x", "f"], scalars={"dy": 1}, x="f32[2]", dx="f32[2]")
    assert names(warptune.grad(clashing)) == ("d_x df x dx", "d_x ddx")


@pytest.mark.parametrize(
    ("program", "wrt", "message"),
    [
        ("v = x * 2\ny = 1 + v[i]", None, r"line 2, column 9: the gradient of this gather is a scatter-add"),
        ("b = bitcast(x, i64) & -256\ny = bitcast(b, f64)", None, "line 2, column 5: bitcast has no gradient"),
        ("y = argmax(x)", None, "no float output"),
        ("y = x", ["i"], "'i' is i64, which has no gradient"),
        ("y = x", ["z"], "'z' is not an input"),
        ("y = x", ["k"], "make it an input"),
        ("y = x", [], "names no input"),
        ("y = x", 3, "list of names"),
    ],
)
def test_what_has_no_gradient_is_refused(program, wrt, message):
    with pytest.raises(SpecError, match=message):
        warptune.grad(spec_of(program, scalars={"k": 1}, x="f64[8, 6]", i="i64[T]"), wrt)


def test_a_gather_is_no_obstacle_unless_its_table_needs_a_gradient():
    spec = spec_of("y = x[i] * w", x="f64[8, 6]", i="i64[T]", w="f64[6]")
    rng = np.random.default_rng(0)
    assert check(spec, random_inputs(spec, {"T": 5}, rng), rng, ["w"]) == "checked"
