"""What keeps memory busy between rows and between launches: prefetching, overlapped launches, reversed grids."""

import re

import numpy as np
import pytest

from tests.backend.helpers import EXAMPLES, H100, assert_right, example, op_of, schedule_with, space_of, spec
from tests.gpu import overlap_cases
from warptune_compiler.backend import generate, needs_measuring, select, tuned_program
from warptune_compiler.core.targets import TARGETS
from warptune_compiler.executable import Call
from warptune_compiler.lowering import geometry
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.scheduling.schedule import Schedule
from warptune_runtime.emulator import emulate
from warptune_runtime.nvrtc import compile_program
from warptune_runtime.timing import COPY_KERNELS, timing_program

A100 = TARGETS["a100-80gb"]
SOFTMAX = spec("y = softmax(x, -1)", {"x": "bf16[T, 1001]"}, sizes={"T": [9]})
BACKWARD = spec("y = x - mean(x * g, -1, keepdims=True)\nw = sum(x, 0)", {"x": "f32[37, 130]", "g": "f32[130]"}, "y w")


@pytest.mark.parametrize(
    ("document", "strategy", "knobs"),
    [(SOFTMAX, "held_row", {}), (SOFTMAX, "cluster_row", {"cluster": 4}), (BACKWARD, "row_and_column", {"blocks": 2})],
)
def test_prefetches_stay_inside_their_tensors(document, strategy, knobs, monkeypatch):
    monkeypatch.setattr(geometry, "MIB", 2048)  # so that small tensors have rows that far ahead
    schedule, op = schedule_with(document, strategy, ahead=2, **knobs), op_of(document)
    assert "prefetch_run(" in tuned_program(op, op.combinations[-1], Schedule.from_json(schedule), H100).kernels
    assert_right(document, schedule)


def test_a_target_without_these_features_ignores_their_knobs():
    schedule = Schedule.from_json(schedule_with(SOFTMAX, "held_row", ahead=1, overlap=True, release=True))
    program = tuned_program(op_of(SOFTMAX), (9,), schedule, A100)
    assert not program.launches[0].overlaps_previous and not re.search(r"prefetch_run|_launch\(", program.kernels)


def test_an_overlapping_launch_has_no_load_that_could_move_ahead_of_its_wait():
    schedules = [
        Schedule.from_json(schedule_with(BACKWARD, "row_and_column", overlap=on, chain=True)) for on in (True, False)
    ]
    overlapping, plain = (tuned_program(op_of(BACKWARD), (), schedule, H100) for schedule in schedules)
    assert all(launch.overlaps_previous for launch in overlapping.launches) and "READ_ONLY" not in overlapping.kernels
    assert [launch.overlaps_previous for launch in plain.launches] == [False, True] and "READ_ONLY" in plain.kernels


def test_a_launch_that_reads_a_tensor_again_starts_at_its_other_end():
    document = spec("y = x / max(x)", {"x": "f32[70001]"})
    op, schedule = op_of(document), schedule_with(document, "split", reverse=True)
    source = tuned_program(op, (), Schedule.from_json(schedule), H100).kernels
    assert re.findall(r"block = (.*?),", source) == ["blockIdx.x", "gridDim.x - 1 - blockIdx.x"]
    assert_right(document, schedule)


TRICKS = re.compile(r"_launch\(\)|prefetch_run\(|gridDim")


def is_plain(program):
    return not TRICKS.search(program.kernels) and not any(launch.overlaps_previous for launch in program.launches)


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.yaml")))
def test_no_default_has_a_measured_only_setting(name):
    space = space_of(example(name))
    starts = [plan.with_kernel(0, start) for plan in space.plans for start in space.starts(plan, 0)]
    assert not any(map(needs_measuring, [space.default, *starts]))


@pytest.mark.parametrize("name", ["full_sum", "layernorm_backward", "per_tensor_fp8"])
def test_a_default_of_several_launches_runs_them_one_after_another(name):
    space = space_of(example(name))
    program = tuned_program(space.op, space.sizes, space.default, H100)
    assert len(program.launches) > 1 and is_plain(program)


def test_the_fallback_for_an_unlisted_size_and_the_copy_limit_are_plain():
    document = spec("y = softmax(x, -1)", {"x": "bf16[9, V]"}, sizes={"V": [1001]})
    op, tuned = op_of(document), Schedule.from_json(schedule_with(document, "held_row", overlap=True, release=True))
    variant = select(op, [((1001,), tuned)], Call.tuned(op, (90_000,)), H100)
    assert variant.schedule != tuned and is_plain(generate(op, variant, H100))
    assert all(is_plain(timing_program(f"copy_{vectors}", 90, 2, vectors)) for vectors in COPY_KERNELS)


@pytest.mark.parametrize(
    ("knobs", "signals"),
    [
        ({"overlap": True}, [["await"], []]),
        ({"chain": True}, [["admit"], ["await"]]),
        ({"release": True}, [[], ["admit"]]),
    ],
)
def test_each_knob_adds_only_its_own_signals(knobs, signals):
    schedule = Schedule.from_json(schedule_with(BACKWARD, "row_and_column", **knobs))
    kernels = tuned_program(op_of(BACKWARD), (), schedule, H100).kernels.split("__global__")[1:]
    assert [re.findall(r"(await|admit)_\w+_launch", kernel) for kernel in kernels] == signals


def test_when_an_ordinary_launch_is_empty_the_next_one_waits_in_its_place():
    document = spec("y = x + 1\nz = f16(w)", {"x": "f32[N]", "w": "f32[M, 3]"}, "y z", sizes={"N": [64], "M": [64]})
    space = space_of(document)
    apart = space.start(PlanChoice())
    schedule = apart.with_kernel(1, space.switched(apart, {"overlap": True}).kernels[1])
    program = tuned_program(space.op, space.sizes, schedule, H100)
    assert "READ_ONLY" in program.kernels.split("__global__")[2]

    def early(*sizes):
        return [bound.launch.overlaps_previous for bound in program.bind(Call.tuned(space.op, sizes)).launches]

    assert (early(64, 64), early(0, 64), early(64, 0)) == ([False, True], [False], [False])


@pytest.mark.parametrize("name", overlap_cases.CASES)
def test_the_gpu_race_tests_programs_overlap_and_are_right(name):
    case, x = overlap_cases.overlapped(name, H100), overlap_cases.fresh_values(0)
    y, empty = np.zeros_like(x), [np.zeros(0, np.float32)] * len(case.sizes)
    emulate(case.program, case.op, case.sizes, [*empty, x], [*empty, y])
    np.testing.assert_array_equal(y, overlap_cases.CASES[name][2](x))
    assert case.program.launches[-1].overlaps_previous and "admit_next_launch" in case.program.kernels
    assert ("READ_ONLY" in case.program.kernels) == bool(case.sizes)


def test_the_gpu_race_tests_own_kernels_compile():
    assert set(compile_program(overlap_cases.late_writer(H100)).resources) == {"late_writer", "hasty_reader"}
