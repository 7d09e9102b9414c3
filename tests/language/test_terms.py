"""Terms need no text, and text can be made from them."""

import json

import numpy as np
import pytest
import yaml

from tests.language import graph_evaluator
from tests.language.cases import CASES, document_of
from tests.language.random_cases import draw
from tests.language.specs import check_printing, op_of, spec
from tests.language.test_identity import PINNED
from tests.language.workloads import FIELD_OPS, WORKLOADS, load
from warptune_compiler.core.dtypes import F32
from warptune_compiler.core.index import const
from warptune_compiler.frontend import parse_spec
from warptune_compiler.frontend.fields import KEYS
from warptune_compiler.graph.op import DynamicSize
from warptune_compiler.language import views
from warptune_compiler.language.build import TermBuilder
from warptune_compiler.language.elementwise import apply
from warptune_compiler.language.expand import to_op
from warptune_compiler.language.faults import Fault
from warptune_compiler.language.printer import to_document
from warptune_compiler.language.reductions import normalise
from warptune_compiler.language.spec_text import spec_text


def test_built_terms_give_the_op_that_their_text_gives():
    build = TermBuilder([DynamicSize("T", (1, 64))])
    x = build.input("x", F32, (build.size("T"), 8))
    scaled = apply(build, "mul", views.subscript(build, x, [..., slice(None, None, 2)]), build.scalar("scale", 0.5))
    op = to_op(build.define({"y": normalise(build, "softmax", apply(build, "add", scaled, const(1)), -1)}))
    text = spec("y = softmax(x[:, ::2] * eps + 1, 1)", inputs={"x": "f32[T, H]"})
    assert op.key == op_of(text).key
    assert graph_evaluator.evaluate(op, [np.ones((3, 8), np.float32)])[0].tolist() == [[0.25] * 4] * 3


def test_a_term_made_again_from_its_arguments_is_the_same_term():
    build = TermBuilder([DynamicSize("T", (4,))])
    x = build.input("x", F32, (build.size("T"),))
    for term in (apply(build, "mul", x, 0.1), apply(build, "div", x, build.size("T")), apply(build, "exp", 2)):
        assert apply(build, term.function, *term.args) is term


def test_sizes_in_an_order_that_would_change_the_key_are_refused():
    build = TermBuilder([DynamicSize("B", (2,)), DynamicSize("A", (2,))])
    x = build.input("x", F32, (build.size("A"), build.size("B")))
    with pytest.raises(Fault, match="not in the order"):
        build.define({"y": x})


def test_a_printed_spec_reads_like_a_written_one():
    program = "v = f32(h)\ny = bf16(v * rsqrt(mean(v**2, 1, keepdims=True) + eps))[:, 1:]\nh = -h.T * 0.1"
    document = spec(program, inputs={"h": "bf16[T, H]"}, outputs=["y", "h"], name="norm")
    text = spec_text(to_document(parse_spec(document).definition))
    assert text == (
        "name: norm\n"
        "inputs:\n"
        "  h: bf16[T, 8]\n"
        "scalars:\n"
        "  eps: 1.0e-06\n"
        "sizes:\n"
        "  T: [4, 64]\n"
        "program: |\n"
        "  v0 = f32(h)\n"
        "  v1 = bf16(v0 * rsqrt(mean(v0 ** 2.0, -1, keepdims=True) + eps))\n"
        "  y = v1[:, 1:]\n"
        "  h = -h.T * 0.1\n"
        "outputs: [y, h]\n"
    )
    assert op_of(text).key == op_of(document).key


def test_every_example_and_case_prints_to_its_own_key():
    cases = [document_of(case) for case in CASES.values() if not case.get("or_refused")]
    field_ops = [{field: value for field, value in op.items() if field in KEYS} for op in FIELD_OPS.values()]
    for document in [*map(load, WORKLOADS), *field_ops, *cases]:
        check_printing(parse_spec(document))


@pytest.mark.parametrize(
    "expression",
    [
        *PINNED["expressions"],
        *["2.0", "sum(3)", "T // 2", "x * -0.0 + nan", "(-2.0) ** x ** -x", "(x < 1) == (i[:, None] > T)", "fp8(1e9)"],
        *["c[[1, 0]]", "c[[i32(i[0]), 1]]", "c[0, :, i]", "c[:, i, None, 0]", "c[:, i, ..., i]", "c[:, [0]]"],
        *["x[T - 3 :]", "x[2 - T]", "x[: T % (T // 2)]", "x[T - 5 :].shape[0] * x", "x[::-2][1:].T[None]"],
        *["max(x[1:], 1, keepdims=True)", "var(c, (0, 2), ddof=0.5)", "sum(x, ())", "arange(T, -T, -3)"],
        *["x[:, 0].reshape(-1, T - T // 2 * 2 + 1)[None].shape[1] * x", "gelu(h, approximate='tanh')"],
    ],
)
def test_an_expression_prints_to_its_own_key(expression):
    check_printing(parse_spec(spec(f"y = {expression}")))


@pytest.mark.parametrize(
    "document",
    [
        spec("v0, inf = inf + np.inf, v0\nT = -v0", inputs={"inf": "f32[T]", "v0": "i8[]"}, outputs=["v0", "inf", "T"]),
        spec("y = sum(x, 1, keepdims=True)\nz = y", inputs={"x": "f32[T - 1, T % 3]"}, outputs=["y", "z", "x"]),
        spec("v = c.reshape(-1, T - 1)\ny = v[len(v) - 1]", inputs={"c": "f32[T, 63]"}),
        spec("y = x", layouts={"x": {"strides": [1, "2*T"], "offset": 3}}, math="fast", scalars={"a": "-inf"}),
        pytest.param(spec("y = x\n" + "y = exp(y * 1.5 + x) / (x - 0.25) * sin(x)\n" * 499), marks=pytest.mark.long),
    ],
    ids=["names", "extents", "a free dimension", "layouts", "a long program"],
)
def test_a_spec_prints_to_its_own_key(document):
    parsed = parse_spec(document)
    check_printing(parsed)
    printed = to_document(parsed.definition)
    assert yaml.safe_load(spec_text(printed)) == json.loads(json.dumps(printed, allow_nan=False))


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1500), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_a_random_program_prints_to_its_own_key(seeds):
    for seed in seeds:
        check_printing(parse_spec(draw(seed, max_elements=200).document))


def test_int_of_a_comparison_of_sizes_is_a_size():
    op = op_of(spec("y = x[int(T > 4) + int(4 <= T) : T - int(T < 4)]", inputs={"x": "f32[T]"}))
    for n in range(7):
        x = np.arange(n, dtype=np.float32)
        assert graph_evaluator.evaluate(op, [x])[0].tolist() == x[int(n > 4) + int(n >= 4) : n - int(n < 4)].tolist()
