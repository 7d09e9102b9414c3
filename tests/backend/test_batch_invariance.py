"""`batch_invariant: true`, bit for bit."""

import ml_dtypes
import numpy as np
import pytest

import warptune
from tests.backend.helpers import H100, assert_right, at_phase, default_program, op_of, schedule_with, space_of, spec
from tests.language import random_cases
from tests.language.running import emulated
from warptune_compiler.frontend import parse_spec
from warptune_compiler.language.printer import to_document
from warptune_runtime.profile import profile_program
from warptune_tuner.gate.data import DATA_SETS

RNG = np.random.default_rng(0)
NORM = "v = f32(x)\nd = v - mean(v, -1, keepdims=True)\ny = d * rsqrt(mean(d * d, -1, keepdims=True) + 1e-5)"
SOFTMAX = "y = softmax(f32(x), -1)"


def invariant(program, x, outputs="y", **more):
    return spec(program, {"x": x}, outputs, batch_invariant=True, **more)


def draw(*shape):
    """Of many magnitudes, so that nearly any other order of a sum gives other bits."""
    return (RNG.standard_normal(shape) * 2 ** RNG.uniform(-3, 3, shape)).astype("f4")


def tree_sum(x):
    """The documented order, along the last axis."""
    while x.shape[-1] > 1:
        x = np.concatenate([x, np.zeros_like(x[..., : x.shape[-1] % 2])], -1)
        x = x[..., 0::2] + x[..., 1::2]
    return x[..., 0] + np.float32(0)


def run(document, x, schedule=None):
    return warptune.compile(document, schedule).emulate(x).tobytes()


def test_the_field_is_in_the_key_only_when_true():
    plain = spec("y = sum(x, -1)", {"x": "f32[4, 64]"})
    on = plain | {"batch_invariant": True}
    assert op_of(plain).key == op_of(plain | {"batch_invariant": False}).key != op_of(on).key
    assert op_of(to_document(parse_spec(on).definition)).key == op_of(on).key

    @warptune.op(batch_invariant=True)
    def total(x: "f32[4, 64]"):  # noqa: F821
        return sum(x, -1)

    assert total.key == op_of(on).key
    with pytest.raises(warptune.SpecError, match="true or false"):
        op_of(plain | {"batch_invariant": "always"})


def test_a_float_scan_is_refused_by_name_and_an_integer_one_is_not():
    with pytest.raises(warptune.SpecError, match=r"batch_invariant cannot be kept.*cumsum"):
        op_of(invariant("y = cumsum(x, -1)", "f32[4, 64]"))
    assert op_of(invariant("y = cumsum(x, -1)", "i32[4, 64]")).batch_invariant


@pytest.mark.parametrize(
    ("strategy", "knobs"),
    [
        ("held_row", {"lanes": 96, "down": 2, "tiles": 7, "vector": 4}),
        ("cluster_row", {"lanes": 64, "cluster": 4, "tiles": 3, "vector": 4}),
        ("streaming_row", {"lanes": 32, "down": 1, "tiles": 3, "vector": 2}),
        ("split", {"lanes": 64, "tiles": 1, "vector": 2, "splits": 3}),
        ("column_tile", {"lanes": 4, "down": 16, "tiles": 4, "vector": 1, "splits": 5, "hold": "none"}),
    ],
)
def test_each_strategy_follows_the_column_tree(strategy, knobs):
    document, x = invariant("y = sum(x, -1)", "f32[5, 2501]"), draw(5, 2501)
    x[0] = -0.0
    assert run(document, x, schedule_with(document, strategy, **knobs)) == tree_sum(x).tobytes()


def test_a_schedule_that_cannot_follow_the_tree_is_refused():
    document = invariant("y = sum(x, -1)", "f32[5, 2501]")
    for knobs in ({"lanes": 96}, {"cluster": 2}):
        with pytest.raises(warptune.ScheduleError, match="batch_invariant"):
            warptune.compile(document, schedule_with(document, "streaming_row", **knobs))


def test_a_tiny_sum_has_the_same_bits_inlined_or_not():
    document, x = invariant("y = sum(x, -1)", "f32[50, 7]"), draw(50, 7)
    plans = space_of(document).plans
    assert {plan.plan.inline for plan in plans} == {True, False}
    for plan in plans:
        assert run(document, x, plan.to_json()) == tree_sum(x).tobytes()


def test_several_axes_are_summed_in_row_major_order_whatever_the_layout():
    x = draw(3, 10, 21)
    document = invariant("y = sum(x.transpose(0, 2, 1), (1, 2))", "f32[3, 10, 21]")
    assert run(document, x) == tree_sum(x.transpose(0, 2, 1).reshape(3, -1)).tobytes()


def test_a_row_has_the_same_bits_alone_in_a_batch_and_at_any_alignment():
    x = draw(6, 1000)
    kernel = warptune.compile(invariant(NORM, "f32[T, 1000]", sizes={"T": [1, 8192]}))
    batch = kernel.emulate(x)
    assert kernel.emulate(at_phase(x[::-1], 1))[::-1].tobytes() == batch.tobytes()
    assert run(invariant(NORM, "f32[1, 1000]"), x[4:5]) == batch[4].tobytes()


@pytest.mark.long
@pytest.mark.parametrize(
    ("program", "shape", "count"),
    [
        (SOFTMAX, (3, 4099), 8),
        (NORM, (9, 200), 8),
        (SOFTMAX, (2, 262144), 4),
        ("y = prod(f32(x) / 9 + 1, 0)", (300, 37), 5),
    ],
)
def test_sampled_schedules_batch_sizes_and_layouts_give_the_same_bits(program, shape, count):
    x = draw(*shape).astype(ml_dtypes.bfloat16)
    document = invariant(program, f"bf16[{shape[0]}, {shape[1]}]", math="fast")
    assert_right(document)
    expected = warptune.compile(document).emulate(x)
    for schedule in warptune.sample_schedules(document, count, seed=1)[1:]:
        for kernel in schedule["kernels"]:
            kernel.update({knob: True for knob in ("online", "peel") if knob in kernel})
        assert run(document, at_phase(x, 3), schedule) == expected.tobytes(), schedule
    dynamic = invariant(program, "bf16[T, H]", math="fast", sizes={"T": [4096], "H": [512]})
    assert run(dynamic, np.asfortranarray(x)) == expected.tobytes()
    if expected.shape == shape:
        assert run(dynamic, x[1:2]) == expected[1].tobytes()


@pytest.mark.long
def test_a_split_of_a_dynamic_length_follows_the_tree():
    document = invariant("y = sum(x, -1)", "f32[2, H]", sizes={"H": [100001]})
    kernel = warptune.compile(document, schedule_with(document, "split", splits=7, tiles=1, vector=4))
    for columns in (1, 700, 7169, 70001, 262144):
        x = draw(2, columns)
        assert kernel.emulate(x).tobytes() == tree_sum(x).tobytes()


@pytest.mark.long
@pytest.mark.parametrize(("program", "shape"), [(NORM, "8192, 4096"), (SOFTMAX, "1024, 262144")])
def test_norms_and_softmax_still_read_once(program, shape):
    document = invariant(f"{program}\nz = bf16(y)", f"bf16[{shape}]", "z")
    profile = profile_program(default_program(document), op_of(document), (), H100)
    assert (profile.launches, profile.local_bytes) == (1, 0) and profile.traffic < 1.02


@pytest.mark.parametrize("program", [NORM, SOFTMAX])
def test_a_row_too_long_to_hold_is_still_read_only_twice(program):
    space = space_of(invariant(program, "f32[64, 1048576]"))
    assert sum(each.read_bytes + each.reread_bytes for each in space.outline(space.default)) < 2.01 * 2**28


@pytest.mark.long
@pytest.mark.parametrize("program", [NORM, SOFTMAX])
def test_a_row_too_long_to_hold_is_right_and_has_the_same_bits_alone(program):
    document, x = invariant(program, "f32[T, 460800]", sizes={"T": [2]}), draw(2, 460800)
    assert_right(document, data_sets=DATA_SETS)
    x[1, :5000] = -np.inf if program is SOFTMAX else 1000
    alone = invariant(program, "f32[1, 460800]")
    expected = warptune.compile(document).emulate(x)[1]
    assert np.isfinite(expected).all()
    assert run(alone, x[1:], warptune.sample_schedules(alone, 2)[-1]) == expected.tobytes()


@pytest.mark.long
def test_random_programs_have_the_same_bits_under_another_schedule_and_layout():
    accepted = [random_cases.check_invariant(random_cases.draw(seed), emulated) for seed in range(20)]
    assert sum(accepted) >= 15


@pytest.mark.parametrize("program", [NORM, SOFTMAX])
@pytest.mark.parametrize("shape", ["17, 512, 68", "64, 1024, 256", "8, 3000, 4096", "256, 700, 33"])
def test_a_middle_axis_too_long_for_one_block_to_hold_has_a_default(program, shape):
    document = invariant(program.replace("-1", "1"), f"f32[{shape}]")
    assert all(launch.cluster == 1 for launch in default_program(document).launches)
