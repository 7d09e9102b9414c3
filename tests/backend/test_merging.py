"""The plan choices `merge` and `reuse`: what they join, and that every plan is right."""

import itertools

import numpy as np
import pytest

from tests.backend.helpers import assert_right, default_program, op_of, space_of, spec
from warptune_compiler.core.coordinates import flatten, unflatten
from warptune_compiler.core.index import Var, const
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.planning.permutations import inverse
from warptune_compiler.planning.plan import make_plan
from warptune_compiler.planning.values import Read, WrittenOutput, ordered

INPUTS = {
    "x": "f32[B, S, 64]",
    "d": "f32[B, S, 64]",
    "k": "f32[B, S]",
    "e": "f32[B, S, 2, 64]",
    "h": "bf16[B, S, 64]",
    "i": "bf16[B, S, 64]",
}
LISTED = {"B": [33], "S": [4099]}  # large enough for bytes to outweigh launches
NORM = "y = x * sum(x * d, 2, keepdims=True)\n"
GROUPS = "v = x.reshape(B * S, 4, 16)\ns = max(abs(v), 2)\nn = (v / s[..., None]).reshape(B * S, 64)\n"
SEGMENTS = "v = (x * sum(x * x, 2, keepdims=True)).reshape(B, S, 4, 16)\ns = max(abs(v), 3)\n"

# The program, and its launches. Each reads x once.
MERGED = {
    "columns through a reshape": (NORM + "z = sum(y.reshape(B * S, 64), 0)", 2),
    "columns of each sample": (NORM + "z = sum(x * d, 1)", 2),
    "columns of each sample, reshaped": (NORM + "z = max(y.reshape(B, S, 8, 8), 1) * 2", 2),
    "columns of each sample and of all": (NORM + "z = sum(y, 1) + sum(d * x, (0, 1))", 3),
    "a sum over the batch": (NORM + "z = sum(y, 0)", 2),
    "a sum of sums": (NORM + "z = sum(sum(y, 0, keepdims=True), 1)", 2),
    "columns of a concatenation": ("y = f16(concatenate([x * d, x + d], 2))\nz = sum(f32(y), (0, 1))", 2),
    "a count that the rows need": ("n = sum(k > 0)\nz = sum(x, 2)\ny = x * z[..., None] / n", 3),
    "halves, rotated": (
        "z = sum(x * x, 2)\nv = x * z[..., None]\ny = v + concatenate([-v[..., 32:], v[..., :32]], 2)",
        1,
    ),
    "segments of a normed row": (SEGMENTS + "y = (v / s[..., None]).reshape(B, S, 64)\nz = s * 2", 1),
    "segments that a later kernel reads": (SEGMENTS + "y = v / s[..., None]\nz = s[:, ::-1]", 2),
    "packed segments of a normed row": (
        SEGMENTS + "n = (v / s[..., None]).reshape(B, S, 64)\ny = n[..., ::2] + n[..., 1::2]\nz = s.transpose(2, 0, 1)",
        1,
    ),
    "a total beside rows": (NORM + "z = max(abs(y))", 3),
    "a short broadcast": (NORM + "z = sum(y[:, :, None] * e, 3)", 1),
    "a broadcast result": (NORM + "z = y[:, :, None] * e", 1),
    "pairs beside the whole": (NORM + "z = y[..., ::2] - y[..., 1::2]", 1),
    "halves": (NORM + "z = y[..., :32] * y[..., 32:]", 1),
    "permuted rows": (NORM + "z = f16(y.transpose(1, 0, 2))", 1),
    "a concatenation": (NORM + "z = concatenate([d[:, :1], y + 1], 1)", 1),
    "packed, with padded and tiled scales": (
        GROUPS + "y = n[:, ::2] + n[:, 1::2]\n"
        "z = f16(pad(s, ((0, -(B * S) % 8), (0, 0))).reshape(-1, 2, 4, 2, 2).transpose(0, 3, 2, 1, 4).reshape(-1))",
        1,
    ),
    "a small norm inside a large one": (
        "n = k * rsqrt(sum(k * k, 1, keepdims=True))\nz = sum(x * n[..., None], 1)\ny = x + z[:, None]",
        1,
    ),
    "both layouts": ("y = f16(x * 2)\nz = y.transpose(0, 2, 1)", 1),
    "both layouts, cast apart": ("y = f16(x)\nz = bf16(x.transpose(0, 2, 1) + 1)", 1),
    "a transpose and a total": ("y = f16(x).transpose(0, 2, 1)\nz = sum(x * x)", 2),
}


def document_of(program, **sizes):
    return spec(program, INPUTS, "y z", sizes={"B": 9, "S": 21} | sizes)


def reads_of(stage):
    stage = stage.transposition or stage
    return [value for value in ordered(stage.roots) if isinstance(value, Read)]


@pytest.mark.parametrize("sizes", [{"B": 33, "S": 4099}, LISTED], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("name", MERGED)
def test_one_kernel_reads_the_data(name, sizes):
    program, launches = MERGED[name]
    space = space_of(document_of(program, **sizes))
    readers = [
        [read for read in reads_of(stage) if getattr(read.source, "position", None) == 0]
        for stage in make_plan(space.op, space.default.plan).stages
    ]
    assert len(space.outline(space.default)) == launches
    assert sum(map(bool, readers)) == 1
    assert max(map(len, readers)) == (2 if name.startswith(("pairs", "halves", "packed")) else 1)
    assert any(not schedule.plan.merge for schedule in space.plans), "the basic plan stays in the search"


@pytest.mark.parametrize("name", MERGED)
def test_a_merged_kernel_is_right_at_other_sizes(name):
    document = document_of(MERGED[name][0], **LISTED)
    for sizes in [(9, 21), (2, 70)]:
        assert_right(document, sizes=sizes)


def test_groups_of_no_rows_sum_to_zero():
    assert_right(document_of(MERGED["columns of each sample"][0], **LISTED), sizes=(3, 0))


def test_a_reduction_that_is_also_needed_elsewhere_is_computed_once():
    document = document_of("z = sum(k * k, 1)\ny = sum(x * (k * z[:, None])[..., None], 1)")
    stages = make_plan(op_of(document), PlanChoice(merge=True)).stages
    assert [len(stage.reductions) for stage in stages] == [1, 1]


@pytest.mark.parametrize(
    ("program", "pays"),
    [
        ("y = x * sum(d, 2, keepdims=True) + d\nz = y[:, ::-1] * 2", True),
        ("y = (x + d).reshape(B * S, 64)\nz = sum((x + d) * sum(x + d, 1, keepdims=True), 2)", True),
        ("y = where(h > 0, h + i, 0)\nz = max(f32(y) * sum(f32(y), 1, keepdims=True), 2)", True),
        ("y = x * sum(x, 2, keepdims=True)\nz = y[:, ::-1] * 2", False),  # as many bytes
        ("y = bf16((x + d) * sum(x, 2, keepdims=True))\nz = ((x + d) * sum(x, 2, keepdims=True))[:, ::-1]", False),
    ],
)
def test_an_output_is_read_back_if_it_has_every_bit_in_fewer_bytes(program, pays):
    document = document_of(program)
    space = space_of(document)
    sources = [read.source for stage in make_plan(space.op, space.default.plan).stages for read in reads_of(stage)]
    assert any(isinstance(source, WrittenOutput) for source in sources) == pays
    assert_right(document)


def test_an_output_that_two_kernels_write_overwrites_nothing_that_either_reads():
    program = "y = concatenate([x[:, :1] + 1, x[:, 1:] * sum(x[:, 1:], 2, keepdims=True)], 1)"
    code = default_program(spec(program, {"x": "f32[9, 21, 64]"}))
    assert len(code.launches) == 1 and not code.in_place


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_a_permutation_of_digits_is_undone(order):
    shape, position = [const(n) for n in (2, 3, 4, 5)], Var("position", 120)
    coords = unflatten(position.index, shape)
    moved = flatten([coords[axis] for axis in order], [shape[axis] for axis in order])
    places, back = moved.evaluate({"position": np.arange(120)}), inverse(moved, position)
    assert back(position.index).evaluate({"position": places}).tolist() == list(range(120))


def test_other_maps_have_no_inverse():
    position = Var("position", 24)
    p = position.index
    for moved in (p // 2, 23 - p, (p + 1) % 24, p % 4 * 5 + p // 4, p % 5 * 5 + p // 5, p * 2):
        assert inverse(moved, position) is None
