"""What keeps memory busy between rows and between launches: prefetching, overlapped launches, reversed grids."""

import re

import pytest

from tests.backend.helpers import H100, assert_right, op_of, schedule_with, spec
from warptune_compiler.backend import tuned_program
from warptune_compiler.lowering import geometry
from warptune_compiler.schedule import Schedule
from warptune_compiler.targets import TARGETS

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
    schedule = Schedule.from_json(schedule_with(SOFTMAX, "held_row", ahead=1, overlap=True))
    program = tuned_program(op_of(SOFTMAX), (9,), schedule, A100)
    assert not program.launches[0].overlaps_previous and not re.search(r"prefetch_run|_launch\(", program.kernels)


def test_an_overlapping_launch_has_no_load_that_could_move_ahead_of_its_wait():
    schedules = [Schedule.from_json(schedule_with(BACKWARD, "row_and_column", overlap=on)) for on in (True, False)]
    overlapping, plain = (tuned_program(op_of(BACKWARD), (), schedule, H100) for schedule in schedules)
    assert all(launch.overlaps_previous for launch in overlapping.launches) and "READ_ONLY" not in overlapping.kernels
    assert [launch.overlaps_previous for launch in plain.launches] == [False, True] and "READ_ONLY" in plain.kernels


def test_a_launch_that_reads_a_tensor_again_starts_at_its_other_end():
    document = spec("y = x / max(x)", {"x": "f32[70001]"})
    op, schedule = op_of(document), schedule_with(document, "split")
    source = tuned_program(op, (), Schedule.from_json(schedule), H100).kernels
    assert re.findall(r"block = (.*?),", source) == ["blockIdx.x", "gridDim.x - 1 - blockIdx.x"]
    assert_right(document, schedule)
