import itertools

import numpy as np
import pytest

from tests.language.graph_evaluator import evaluate
from tests.language.specs import op_of
from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.graph.size_inference import infer_sizes


def dynamic(program, sizes, **inputs):
    return op_of({"inputs": inputs, "sizes": sizes, "program": program, "outputs": "y"})


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_a_slice_clamps_as_numpy_does_at_every_size(step):
    bounds = ["", "0", "2", "-1", "-3", "M", "-M", "N - 2", "N // 2"]
    for start, stop in itertools.product(bounds, bounds):
        text = f"x[{start}:{stop}:{step}]"
        op = dynamic(f"y = {text}", {"N": [4], "M": [1]}, x="i32[N]", m="i32[M]")
        for n, m in itertools.product(range(7), (0, 1, 4)):
            x = np.arange(n, dtype=np.int32)
            right = eval(text, {"x": x, "N": n, "M": m})
            assert evaluate(op, [x, np.zeros(m, np.int32)])[0].tolist() == right.tolist(), (text, n, m)


def test_a_slice_of_a_slice_clamps_as_numpy_does_and_does_not_nest():
    parts = ["1:", ":-2", "2:-1:2", ":3", "-3:", "::-1", "-2::-3", "1:N - 2"]
    for first, second in itertools.product(parts, parts):
        op = dynamic(f"y = x[{first}][{second}]", {"N": [4]}, x="i64[N]")
        for x in map(np.arange, range(9)):
            assert evaluate(op, [x])[0].tolist() == eval(f"x[{first}][{second}]", {"x": x, "N": len(x)}).tolist()
    op = dynamic("y = x\n" + "y = y[1:] - y[:-1]\n" * 100, {"N": [400]}, x="i64[N]")
    assert op.outputs[0].shape == dynamic("y = x[100:]", {"N": [400]}, x="i64[N]").outputs[0].shape


@pytest.mark.parametrize(
    ("expression", "valid"),
    [
        ("x + t[:N]", range(6)),
        ("x[1:] - x[:-1]", range(9)),
        ("x[1:] - x[: N - 1]", range(9)),
        ("x - x[:1] - x[-1:]", range(9)),
        ("x[::2] + x[1::2]", range(0, 9, 2)),
        ("x.reshape(-1, 4)", range(0, 9, 4)),
        ("x[2] + x[-1] + x[N - 2]", range(3, 9)),
        ("x - max(x)", range(1, 9)),
        ("concatenate([x[N // 2 :], t, x[: N // 2]]) * (N % 3)", range(9)),
        ("arange(N, 2, -2) + N // (N - 3)", [0, 1, 2, *range(4, 9)]),
    ],
)
def test_a_call_is_right_or_refused_at_each_size(expression, valid):
    op, table = dynamic(f"y = {expression}", {"N": [4]}, x="i64[N]", t="i64[5]"), np.arange(5) * 100
    for n in set(range(9)) - ({3} if "N - 3" in expression else set()):
        x = np.arange(n) ** 2
        if n in valid:
            right = eval(expression, {**vars(np), "x": x, "t": table, "N": n})
            assert evaluate(op, [x, table])[0].tolist() == right.tolist()
        else:
            with pytest.raises(ArgumentError, match=f"called with N={n}"):
                infer_sizes(op, [x.shape, table.shape])


@pytest.mark.parametrize(
    ("types", "shapes", "sizes"),
    [
        (["f32[A, 2*B]"], [(3, 10)], {"A": 3, "B": 5}),
        (["f32[A*B]", "f32[B]"], [(12,), (4,)], {"A": 3, "B": 4}),
        (["f32[A + B, B - 1]"], [(7, 1)], {"A": 5, "B": 2}),
        (["f32[A*A + A, B, B // 2]"], [(42, 5, 2)], {"A": 6, "B": 5}),
        (["f32[A, 3*B]"], [(0, 0)], {"A": 0, "B": 0}),
        (["f32[B, A*B]", "f32[A + B]"], [(0, 0), (9,)], {"A": 9, "B": 0}),
        (["f32[A*B]", "f32[B]"], [(0,), (0,)], {"A": 1, "B": 0}),
    ],
)
def test_sizes_follow_from_the_shapes(types, shapes, sizes):
    op = dynamic("y = x0", {"A": [2], "B": [2]}, **{f"x{k}": text for k, text in enumerate(types)})
    assert op.named(infer_sizes(op, shapes)) == sizes


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(4, 6)], "expected 2 inputs (x, w), got 1"),
        ([(4,), (4, 3)], "input x: expected shape [K, 2*K*G], got [4]"),
        ([(4, 12), (4, 3)], "input x: expected shape [K, 2*K*G] with K=4, got [4, 12]"),
        ([(4, 8), (5, 3)], "input w: expected shape [K, 3] with K=4, got [5, 3]"),
        ([(4, 8), (4, 1)], "input w: expected shape [K, 3] with K=4, got [4, 1]"),
        ([(0, 0), (0, 3)], "cannot work out G from these empty inputs, and y may depend on it"),
    ],
)
def test_shapes_that_do_not_fit_are_refused_with_expected_and_actual(shapes, message):
    op = dynamic("y = arange(G)", {"G": [2], "K": [2]}, x="f32[K, 2*G*K]", w="f32[K, 3]")
    with pytest.raises(ArgumentError) as caught:
        infer_sizes(op, shapes)
    assert str(caught.value) == message
