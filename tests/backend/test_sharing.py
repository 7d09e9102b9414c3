"""Independent kernels in one launch."""

import numpy as np
import pytest

import warptune
from tests.backend.helpers import H100, assert_right, default_program, space_of, spec
from warptune_compiler.backend import tuned_program
from warptune_compiler.core.errors import ScheduleError
from warptune_compiler.scheduling.schedule import Schedule

THREE = spec(
    "y = softmax(a, 1)\nz = b * 2\nw = sum(c, 0)",
    {"a": "f32[A, 500]", "b": "f32[B]", "c": "f32[70, C]"},
    "y z w",
    sizes={"A": [50], "B": [700], "C": [9]},
)


def test_independent_kernels_share_a_launch_whichever_is_empty():
    assert len(default_program(THREE).launches) == 1
    for sizes in [(50, 700, 9), (3, 0, 200), (0, 1001, 0), (0, 0, 0)]:
        assert_right(THREE, sizes=sizes)


def test_a_kernel_waits_for_what_it_reads():
    document = spec("y = a - sum(a, 1)\nz = b * 2", {"a": "f32[40, 40]", "b": "f32[77]"}, "y z")
    assert (len(space_of(document).default.kernels), len(default_program(document).launches)) == (3, 2)
    assert_right(document)


@pytest.mark.parametrize(("start", "step", "in_place"), [(1, 3, False), (0, 2, True)])
def test_an_input_is_overwritten_in_place_only_if_no_neighbour_reads_it(start, step, in_place):
    document = spec(f"y = x * 2\nz = x[{start}::{step}] + 1", {"x": "f32[4000]"}, "y z")
    program = default_program(document)
    assert len(program.launches) == 1 and bool(program.in_place) == in_place
    x = np.arange(4000, dtype=np.float32)
    _, z = warptune.compile(document).emulate(x, out=(x, None))
    assert (x == 2 * np.arange(4000)).all() and (z == np.arange(start, 4000, step) + 1).all()


def test_the_outline_has_the_launches_of_the_code():
    space = space_of(THREE)
    schedules = space.sample(12, seed=0)
    assert {schedule.plan.share for schedule in schedules} == {False, True}
    for schedule in schedules:
        launches = tuned_program(space.op, space.sizes, schedule, H100).launches
        assert [each.threads for each in space.outline(schedule)] == [launch.block for launch in launches]


def test_a_choice_that_is_left_out_is_off():
    data = space_of(THREE).default.to_json()
    assert data["plan"].pop("share") is True
    space, stored = space_of(THREE), Schedule.from_json(data)
    assert stored.to_json() == data
    assert len(tuned_program(space.op, space.sizes, stored, H100).launches) == 3
    with pytest.raises(ScheduleError, match="may hold merge, reuse, share"):
        Schedule.from_json(data | {"plan": data["plan"] | {"shared": True}})


def test_a_guest_with_many_operands_takes_a_narrower_vector():
    inputs = {"q": "f32[4096]"} | dict.fromkeys("abcdef", "f32[1024]")
    document = spec("y = q * 2\nz = a + b + c + d + e + f", inputs, "y z")
    assert len(default_program(document).launches) == 1
    assert_right(document)
