"""Index arithmetic stays within its type at every size that a kernel accepts. The emulator traps signed overflow."""

import math

import numpy as np
import pytest

import warptune
from tests.backend.helpers import default_program, op_of, spec
from warptune_compiler.core.errors import ArgumentError, SpecError
from warptune_compiler.core.index import Symbol, Var
from warptune_compiler.cuda.indices import IndexPrinter
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.planning.plan import make_plan
from warptune_compiler.planning.values import Position, Read, ordered

SHUFFLE = "y = y.T.reshape(x.shape)"


def chain(steps, rank=2, last="", fixed=False):
    sizes = {name: size if fixed else [size] for name, size in zip("ABCDEFGH"[:rank], (7, 5, 3, 2) * 2, strict=False)}
    return spec("\n".join(["y = x", *[SHUFFLE] * steps, last]), {"x": f"i32[{', '.join(sizes)}]"}, sizes=sizes)


def shuffled(x, steps):
    for _ in range(steps):
        x = x.T.reshape(x.shape)
    return x


def numbered(shape):
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


@pytest.mark.parametrize(
    ("steps", "shapes"),
    [
        (6, [(1024, 768), (0, 3), (1, 1)]),
        (14, [(2, 40_001), (3, 0)]),
        (3, [(3, 2, 50, 7)]),
        pytest.param(12, [(2, 3, 4, 5, 3, 2, 3, 3)], marks=pytest.mark.long),
    ],
)
def test_chained_reshapes_are_right_at_unlisted_sizes(steps, shapes):
    kernel = warptune.compile(chain(steps, len(shapes[0])))
    for x in map(numbered, shapes):
        np.testing.assert_array_equal(kernel.emulate(x), shuffled(x, steps))


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("y = concatenate([y, x, y[::-1]])", lambda x, y: np.concatenate([y, x, y[::-1]])),
        ("y = sum(y, 1)", lambda x, y: y.sum(1)),
        ("y = y[[0, 2**40]]", lambda x, y: np.stack([y[0] if len(y) else y.sum(0), 0 * y.sum(0)])),
    ],
    ids=["concatenation", "reduction", "gather"],
)
def test_named_coordinates_stay_in_range_under_any_consumer(last, expected):
    kernel = warptune.compile(chain(4, last=last))
    for x in map(numbered, [(37, 50), (0, 4), (4, 0)]):
        np.testing.assert_array_equal(kernel.emulate(x), expected(x, shuffled(x, 4)))


@pytest.mark.parametrize("last", ["y = y[[0, -1]]", "y = concatenate([y, z])"])
def test_an_empty_reshape_is_not_read_through_a_gather_or_a_join(last):
    inputs = {"x": "f32[A, B]", "z": "f32[2, B]"}
    kernel = warptune.compile(spec(f"y = x.T.reshape(A, B)\n{last}", inputs, sizes={"A": [3], "B": [4]}))
    y = kernel.emulate(np.ones((0, 4), np.float32), np.ones((2, 4), np.float32))
    np.testing.assert_array_equal(y, np.full((2, 4), 1 if "z" in last else np.nan))


def largest_sum(index, at):
    own = sum(abs(c) * math.prod(abs(atom.index.evaluate(at)) for atom in m) for m, c in index.terms)
    return max([own, *(largest_sum(arg, at) for arg in index.arguments)])


@pytest.mark.parametrize("steps", [2, 3, 14])
def test_terms_fit_64_bits_at_sizes_too_large_to_run(steps):
    op = op_of(chain(steps))
    values = ordered(root for stage in make_plan(op, PlanChoice()).stages for root in stage.roots)
    indices = [value.index for value in values if isinstance(value, Position)]
    indices += [coord for value in values if isinstance(value, Read) for coord in value.coords]
    for sizes in [(8192, 28672), (2, 2**40), (2**40, 3), (2**23, 2**23 - 1)]:
        symbols = op.symbols(sizes)
        for index in indices:
            last = {var.name: var.extent.evaluate(symbols) - 1 for var in index.leaves if isinstance(var, Var)}
            assert largest_sum(index, symbols | last) < 2**60


@pytest.mark.parametrize("fixed", [False, True])
def test_the_code_of_chained_reshapes_grows_linearly(fixed):
    short, long = (len(default_program(chain(steps, 4, fixed=fixed)).kernels) for steps in (4, 12))
    assert long < 4.5 * short


def test_large_terms_that_cancel_are_added_in_unsigned_arithmetic():
    size, i, j = Symbol("size").index, Var("i", 2**40).index, Var("j", 2**40).index
    printer = IndexPrinter(lambda index: index)
    assert "u64" in printer.text(i * size - j * size)
    assert "u64" not in printer.text(i * size - j)


@pytest.mark.parametrize(
    ("program", "fits", "words"),
    [
        ("y = (x[:, None, None, None] + x[:, None, None] + x[:, None] + x)[-1, -1, -1, -1]", 2**11, r"2\^46"),
        ("y = x[:1] + f32(N * N * N * N * N)", 2**12, "64 bits"),
    ],
)
def test_sizes_beyond_64_bits_are_refused(program, fits, words):
    kernel = warptune.compile(spec(program, {"x": "f32[N]"}, sizes={"N": [4]}))
    x = np.arange(2**17, dtype=np.float32)
    assert kernel.emulate(x[:fits]).item() in (4 * (fits - 1), fits**5)
    with pytest.raises(ArgumentError, match=f"{words}.*N=131072"):
        kernel.emulate(x)


def test_a_listed_size_beyond_64_bits_is_a_fault_of_the_spec():
    with pytest.raises(SpecError, match=r"64 bits \(at N=131072\)"):
        default_program(spec("y = x + f32(N * N * N * N)", {"x": "f32[N]"}, sizes={"N": [4, 2**17]}))


def test_a_join_of_many_dynamic_widths_is_right():
    names = [f"x{k}" for k in range(20)]
    inputs, sizes = {name: f"i32[3, N{name}]" for name in names}, {f"N{name}": [4] for name in names}
    kernel = warptune.compile(spec(f"y = concatenate([{', '.join(names)}], 1)", inputs, sizes=sizes))
    parts = [numbered((3, k % 4)) + 100 * k for k in range(20)]
    np.testing.assert_array_equal(kernel.emulate(*parts), np.concatenate(parts, 1))
