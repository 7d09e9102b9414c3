"""The plan choices `merge` and `reuse`: what they join, and that every plan is right."""

import itertools

import numpy as np
import pytest

import warptune
from tests.backend.helpers import assert_right, default_program, op_of, space_of, spec
from tests.backend.merged_cases import LISTED, MERGED, check_plans, document_of
from tests.language.running import emulated
from warptune_compiler.core.coordinates import flatten, unflatten
from warptune_compiler.core.index import Var, const
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.planning.permutations import inverse
from warptune_compiler.planning.plan import make_plan
from warptune_compiler.planning.values import Read, WrittenOutput, ordered

QUICK = ("columns of each sample", "packed segments of a normed row", "a transpose and a total")


def reads_of(stage):
    stage = stage.transposition or stage
    return [value for value in ordered(stage.roots) if isinstance(value, Read)]


@pytest.mark.parametrize(
    "sizes", [{"B": 33, "S": 4099}, pytest.param(LISTED, marks=pytest.mark.long)], ids=["fixed", "dynamic"]
)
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


@pytest.mark.parametrize("name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.long) for n in MERGED])
def test_a_merged_kernel_is_right_at_other_sizes(name):
    document = document_of(MERGED[name][0], **LISTED)
    for sizes in [(9, 21), (2, 70)]:
        check_plans(document, emulated, sizes, most=1)


@pytest.mark.parametrize(
    "program",
    [
        "y = (x - mean(x, 2, keepdims=True)) * rsqrt(var(x, 2, keepdims=True) + 1e-5) * g + c",
        "v = (x + c).reshape(8 * 2048, 1024)\ny = v * rsqrt(mean(v * v, 1, keepdims=True)) * g",
    ],
)
def test_the_gradient_of_a_norm_is_one_kernel(program):
    forward = spec(program, {"x": "f32[8, 2048, 1024]", "g": "f32[1024]", "c": "f32[1024]"})
    default = space_of(warptune.grad(warptune.Spec(forward)).document).default
    assert [kernel.strategy for kernel in default.kernels] == ["row_and_column"]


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
        ("y = i64(bitcast(x, i32))\nz = sum(d, 2)", False),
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
