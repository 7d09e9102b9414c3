"""The shape helpers against NumPy and PyTorch themselves, at fixed and at dynamic sizes."""

import numpy as np
import pytest

from tests.language import graph_evaluator
from tests.language.specs import check_printing, refusal, spec
from tests.language.test_libraries import RealLibrary
from warptune_compiler.frontend import parse_spec

INPUTS = {"x": "f32[T, 6]", "k": "i64[T, 2]", "n": "i64[]"}
PROGRAMS = {
    "np": """
        np.broadcast_to(x[:, :1], (2, T, 5))|np.full((T, 2), 1.5)|np.full(3, T)|np.zeros((2, T), np.int32)|np.ones(T)
        np.full_like(k, 2.7)|np.zeros_like(x, dtype=np.int8)|np.ones_like(x > 0)|np.pad(x, 1)|np.pad(x, (1, 2))
        np.pad(x, ((0, -T % 4), (2, 0)), constant_values=-np.inf)|np.pad(k, [(T, 1)])|np.split(x, 3, 1)[2]
        np.split(x, [1, 4], axis=-1)[1]|np.split(x, [2])[1]|np.split(x.reshape(-1), 2)[1]|np.flip(x)|np.flip(x, 0)
        np.roll(x, 2, 1)|np.roll(x, -3, 0) + x|np.roll(x, (1, T), (0, 1))|np.roll(x, 7)|np.roll(x, n, 0)
        np.take(x, k, 1)|np.take(x, [5, 0], axis=1)|np.repeat(x, 2, 0)|x.repeat(T, axis=1)|np.tile(x, (2, 1, 3))
        np.tril(x, 1)|np.triu(x > 0, -T)|np.diff(x, 2, 0)|np.diff(x > 0)|np.outer(x, x)|np.moveaxis(x[None], 0, -1)
    """,
    "torch": """
        x[:, None].expand(-1, 3, -1)|k[:, :1].expand_as(x)|torch.zeros(T, 3)|x.new_ones(2, T)|k.new_full((T,), 3)
        torch.full((2,), T, dtype=torch.float16)|F.pad(x, (1, 2))|F.pad(x, (0, 0, 2, T), value=3)|F.pad(x, (-1, 2))
        x.split(4, 1)[1]|x.split([1, 2, 3], dim=-1)[1]|x.chunk(4, 1)[2]
        x.reshape(-1).chunk(3)[1]|x.chunk(2)[0]|x.unbind(1)[4]|x.narrow(1, -3, 2)|x.flip(0, 1)|x.flip(dims=[1])
        x.roll(shifts=(1, -1), dims=(0, 1))|x.gather(1, k)|torch.gather(x, 1, k[:, :1])|x.T.gather(0, k.T)
        x.index_select(1, k[:, 0])|torch.index_select(x, 1, n)|x.float().repeat(2, 3)|x.repeat_interleave(3, dim=1)
        x.unflatten(1, (2, 3))|x.reshape(-1).view_as(x)|F.one_hot(k, 6)|x.tril(diagonal=-1)|x.movedim(0, 1)
    """,
}
CASES = [
    (name, text) for name, texts in PROGRAMS.items() for text in texts.replace("\n", "|").split("|") if text.strip()
]


def arrays(rows):
    rng = np.random.default_rng(rows)
    return {"x": rng.standard_normal((rows, 6), np.float32), "k": rng.integers(0, 6, (rows, 2)), "n": np.array(4)}


@pytest.mark.parametrize(("name", "text"), CASES)
def test_a_shape_helper_gives_what_its_library_does_at_every_size(name, text):
    library, program = RealLibrary(name), f"y = {text.strip()}"
    for sizes, calls in ((5, [5]), ([5], [5, 0, 1, 2, 8])):
        parsed = parse_spec({"inputs": INPUTS, "sizes": {"T": sizes}, "program": program, "outputs": "y"})
        check_printing(parsed)
        for rows in calls:
            right = library.run(f"T = {rows}\n{program}", arrays(rows))
            if right is not None or rows == 5:
                (result,) = graph_evaluator.evaluate(parsed.op, list(arrays(rows).values()))
                assert (result.shape, result.dtype.kind) == (right.shape, right.dtype.kind)
                np.testing.assert_array_equal(result, right)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("y = pad(c, (1, 2))", "pad(x, ((0, 0), (0, 0), (before, after)))"),
        ("y = pad(c, ((1, 2), (3, 4)))", "for each of its 3 axes"),
        ("y = F.pad(c, (1, 2, 3))", "come in pairs"),
        ("y = np.pad(c, 1, 'reflect')", "only the mode 'constant'"),
        ("y, z = split(c, 2)", "x.split(lengths, axis)"),
        ("y, z = np.split(c, 2, 1)", "do not add up"),
        ("y, z = c.split([1, 2], 2)", "do not add up"),
        ("y, z = x.split(2)", "would depend on its sizes"),
        ("y = c.repeat(2)", "repeat_interleave(x, count, axis) or tile"),
        ("y = c.expand(2, 6, 4)", "only an axis of length 1"),
        ("y = zeros(-3)", "cannot be negative"),
        ("y = c.narrow(1, 2, 2)", "has no 2 elements from 2 on"),
        ("y = c.gather(0, i)", "equal ranks"),
        ("y = roll(c, 0.5, 0)", "one integer"),
        ("y = one_hot(i)", "the number of classes"),
        ("y = bitcast(x, i16)", "f32 has 32 bits and i16 has 16"),
        ("y = x.view(torch.float64)", "bitcast to i32 or u32"),
        ("y = bitcast(q, bool)", "x != 0"),
        ("y = bitcast(1.5, i64)", "f32(1.5)"),
        ("a = c + 0\nb, d = a.chunk(2, 2)\nb *= 2\ny = a + 1", "may share memory"),
    ],
)
def test_a_refusal_gives_the_cure(program, words):
    assert words in str(refusal(spec(program)))


def test_a_variable_that_holds_a_dtype_hides_a_function_that_came_later():
    keys = {parse_spec(spec(program)).op.key for program in ("full = h.dtype\ny = full(x)", "y = bf16(x)")}
    assert len(keys) == 1
