import json
import re

import numpy as np
import pytest

import warptune
from tests.backend.helpers import H100, assert_right, example, op_of, schedule_with, space_of, spec
from warptune_compiler.backend import (
    Space,
    check_schedule,
    conditions,
    describe,
    generate,
    select,
    tuned_program,
    warm_variants,
)
from warptune_compiler.core.targets import TARGETS, get_target
from warptune_compiler.executable import Call, Placement
from warptune_compiler.scheduling.schedule import Schedule
from warptune_compiler.scheduling.strategies import STRATEGIES

SOFTMAX = example("softmax", T=5, V=1100)
FORMAT_1 = {
    "format": 1,
    "plan": {"inline": True, "fuse": True, "columns": True},
    "kernels": [
        {
            "strategy": "held_row",
            "ahead": 0,
            "overlap": True,
            "bind": "all",
            "down": 1,
            "evict": "none",
            "hold": "input",
            "lanes": 96,
            "min_blocks": 0,
        }
        | {"online": False, "peel": True, "prefetch": False, "rows": 1, "tiles": 2, "unroll": 0, "vector": 8}
    ],
}


def test_a_stored_schedule_of_format_1_still_runs():
    assert Schedule.from_json(FORMAT_1).to_json() == FORMAT_1
    assert_right(SOFTMAX, FORMAT_1)


def test_a_knob_that_is_left_out_is_neutral_unless_it_gives_the_shape():
    short = {"strategy": "held_row", "lanes": 96, "tiles": 2, "vector": 8, "hold": "input", "overlap": True}
    schedules = [Schedule.from_json(data) for data in (FORMAT_1, {**FORMAT_1, "kernels": [short]})]
    assert len({tuned_program(op_of(SOFTMAX), (), schedule, H100).source_hash for schedule in schedules}) == 1
    with pytest.raises(warptune.ScheduleError, match='needs the knob "vector"'):
        warptune.compile(SOFTMAX, {**FORMAT_1, "kernels": [{"strategy": "held_row", "lanes": 96}]})


def changed(**knobs):
    return {**FORMAT_1, "kernels": [FORMAT_1["kernels"][0] | knobs]}


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ([], "JSON object"),
        ({**FORMAT_1, "format": 2}, "format 2"),
        ({**FORMAT_1, "kernels": []}, "0 kernels"),
        ({**FORMAT_1, "plan": {"fuse": 1}}, "booleans"),
        (changed(strategy="transpose"), "does not apply"),
        (changed(speed=9), "no knob"),
        (changed(vector=3), "vector cannot be 3"),
        (changed(vector=True), "vector cannot be true"),
        (changed(hold="*/ int x; /*"), "hold cannot be"),
        (changed(tiles=1), "must fit one chunk"),
        (changed(lanes=1024, down=2), "1024 threads"),
        (changed(lanes=1024, min_blocks=4), "do not fit"),
    ],
)
def test_an_illegal_schedule_is_refused_with_its_cause(schedule, cause):
    with pytest.raises(warptune.ScheduleError, match=cause):
        warptune.compile(SOFTMAX, schedule)


def test_samples_are_distinct_seeded_and_cover_each_strategy():
    found = set()
    documents = [SOFTMAX, example("layernorm_backward", T=9, H=70), example("add_permute_relu", B=2, M=20, N=36)]
    documents += [example("moe_router"), example("expert_offsets"), spec("y = cumsum(x, 1)", {"x": "f32[9, 70]"})]
    documents += [spec("y = max(softmax(x, 1).reshape(9, 8, 32), 2)", {"x": "f32[9, 256]"})]
    documents += [spec("y = x.T", {"x": "f32[3, 700]"}), spec("y = sum(x, (0, 2))", {"x": "f32[40, 9, 5]"})]
    documents += [spec("y = softmax(x, -1)", {"x": "f32[700, 11]"}), example("layernorm_backward", T=9, H=700)]
    for document in documents:
        schedules = warptune.sample_schedules(document, 12, seed=3)
        assert schedules == warptune.sample_schedules(document, 12, seed=3) != warptune.sample_schedules(document, 12)
        assert schedules[0] == space_of(document).default.to_json()
        assert len({json.dumps(schedule) for schedule in schedules}) == 12
        found |= {kernel["strategy"] for schedule in schedules for kernel in schedule["kernels"]}
        assert all(describe(op_of(document), Schedule.from_json(schedule)) for schedule in schedules)
    assert found == set(STRATEGIES)


@pytest.mark.parametrize(
    "knobs",
    [
        {"lanes": 64},
        {"down": 2},
        {"tiles": 2},
        {"vector": 4},
        {"unroll": 512},
        {"bind": "none"},
        {"online": False},
        {"cluster": 2},
        {"evict": "loads"},
        {"min_blocks": 4},
        {"peel": False},
        {"overlap": True},
        {"release": True},
    ],
    ids=str,
)
def test_each_knob_changes_the_code(knobs):
    base = {"lanes": 32, "down": 1, "tiles": 1, "vector": 8, "online": True}
    schedules = [schedule_with(SOFTMAX, "streaming_row", **settings) for settings in (base, base | knobs)]
    first, second = (tuned_program(op_of(SOFTMAX), (), Schedule.from_json(s), H100).kernels for s in schedules)
    assert first != second


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_every_target_has_a_legal_default_for_long_rows(target):
    for name, sizes in (
        ("rmsnorm", {"H": 262144}),
        ("softmax", {"T": 4, "V": 128256}),
        ("layernorm_backward", {"H": 65536}),
    ):
        space = space_of(example(name, **sizes), target)
        check_schedule(space.op, space.default, target)
        launches = tuned_program(space.op, space.sizes, space.default, target).launches
        assert all(launch.cluster <= target.max_cluster for launch in launches)
        assert all(launch.shared_bytes <= target.shared_per_block for launch in launches)


def test_outlines_match_the_launches():
    for document in (SOFTMAX, example("column_sum"), example("layernorm_backward"), example("add_permute_relu")):
        space = space_of(document)
        for schedule in space.sample(10, 0):
            launches = tuned_program(space.op, space.sizes, schedule, H100).launches
            outlines = space.outline(schedule)
            assert [(o.blocks, o.threads) for o in outlines] == [(k.grid.value, k.block) for k in launches], schedule
            assert all(k.shared_bytes <= o.shared_bytes for k, o in zip(launches[:1], outlines, strict=False)), schedule


class TestVariants:
    DOCUMENT = example("rmsnorm", T=[1, 64], H=[256, 1024])

    def choices(self):
        op = op_of(self.DOCUMENT)
        return op, [(sizes, type(space_of(self.DOCUMENT))(op, sizes, H100).default) for sizes in op.combinations]

    def test_a_call_takes_the_nearest_schedule_that_holds_its_row(self):
        op, choices = self.choices()
        schedules = dict(choices)
        assert select(op, choices, Call.tuned(op, (50, 200)), H100).schedule == schedules[64, 256]
        assert select(op, choices, Call.tuned(op, (2, 300)), H100).schedule == schedules[1, 1024]
        assert select(op, choices, Call.tuned(op, (2, 5000)), H100).schedule.kernels[0].strategy == "streaming_row"

    def test_warming_covers_every_size(self):
        op, choices = self.choices()
        warm = warm_variants(op, choices, Call.tuned(op, (1, 256)), H100)
        for sizes in [(t, h) for t in (0, 1, 7, 64, 9000) for h in (0, 1, 255, 256, 1000, 1024, 4096, 5001)]:
            assert select(op, choices, Call.tuned(op, sizes), H100) in warm

    def test_conditions_hold_for_the_call_and_fail_for_others(self):
        op, choices = self.choices()
        call = Call.tuned(op, (64, 256))
        checks = conditions(op, select(op, choices, call, H100), H100)

        def holds(call):
            return all(check.evaluate(call.symbols()) >= 0 for check in checks)

        assert holds(call)
        assert holds(Call.tuned(op, (3, 128)))
        assert not holds(Call.tuned(op, (64, 250)))
        assert not holds(Call.tuned(op, (64, 512)))
        assert not holds(Call(call.sizes, (Placement(2, (256, 1)), *call.tensors[1:])))
        assert not holds(Call(call.sizes, (Placement(0, (512, 1)), *call.tensors[1:])))

    @pytest.mark.parametrize("sizes", [(0, 256), (3, 0), (3, 1), (2, 1500)])
    def test_right_at_any_size(self, sizes):
        assert_right(self.DOCUMENT, sizes=sizes)


def test_no_accumulator_takes_a_long_chain():
    document = spec("y = sum(x)", {"x": "f32[N]"}, sizes={"N": [1000]})
    kernel = warptune.compile(document, schedule_with(document, "streaming_row", lanes=1, down=32, tiles=1, vector=1))
    x = np.broadcast_to(np.float32(0.1), (300_000,))
    assert abs(np.cumsum(x)[-1] / 30_000 - 1) > 1e-3
    assert kernel.emulate(x) == pytest.approx(30_000, rel=2e-5)


@pytest.mark.parametrize("divisor", [1e-44, 1e-39, 3.0, 3e38, 0.0, np.inf])
def test_a_hoisted_reciprocal_survives_extreme_divisors(divisor):
    inputs = {"x": "f32[1, 16]", "d": "f32[1, 16]"}
    kernel = warptune.compile(spec("y = x / max(d, 1, keepdims=True)", inputs, math="fast"))
    d = np.full((1, 16), divisor, np.float32)
    x = np.float32([[0, 1e-44, 1e-38, 1, 3e38, np.inf, np.nan, divisor] * 2])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(kernel.emulate(x, d), x / d, rtol=3e-7, atol=2e-45)


def test_names_do_not_change_the_source_hash():
    programs = [
        tuned_program(space.op, (), space.default, H100)
        for name in ("x", "threadIdx")
        for space in [space_of(spec(f"y = {name} + 1", {name: "f32[64]"}))]
    ]
    assert programs[0].source != programs[1].source
    assert programs[0].source_hash == programs[1].source_hash


def test_a_reduction_over_two_dynamic_sizes_has_code_past_two_to_the_30_elements():
    op = op_of(spec("y = sum(x)", {"x": "f32[T, H]"}, sizes={"T": [1], "H": [512]}))
    variant = select(op, [((1, 512), Space(op, (1, 512), H100).default)], Call.tuned(op, (2**20, 2**12)), H100)
    assert not variant.guard.narrow
    assert max(map(int, re.findall(r"\b\d+\b", generate(op, variant, H100).kernels))) < 2**63


@pytest.mark.parametrize(("typed", "meant"), [("H100", "h100-sxm"), ("4090", "rtx-4090"), ("h20o", "h200")])
def test_an_unknown_target_suggests_the_nearest(typed, meant):
    with pytest.raises(warptune.ScheduleError, match=f"did you mean {meant}"):
        get_target(typed)


@pytest.mark.parametrize(
    ("program", "inputs", "expected"),
    [
        ("y = sum(t[i], 1)", {"t": "f32[100000, 64]", "i": "i32[4096, 20]"}, {"strategy": "column_tile"}),
        ("y = softmax(x, 1)", {"x": "f16[32, 384, 3136]"}, {"strategy": "column_tile", "hold": "input"}),
        ("y = logsumexp(x, 1)", {"x": "bf16[8192, 100000]"}, {"strategy": "streaming_row", "online": True}),
        ("y = softmax(x, 1)", {"x": "bf16[8192, 50001]"}, {"strategy": "held_row", "hold": "shared"}),
    ],
)
def test_the_default_reads_along_memory_and_once(program, inputs, expected):
    [kernel] = space_of(spec(program, inputs)).default.to_json()["kernels"]
    assert kernel.items() >= expected.items()


def test_a_very_long_program_is_not_copied_for_many_vectors():
    columns = ", ".join(f"x[:, {n}]" for n in range(400))
    space = space_of(spec(f"y = stack([{columns}], 1)", {"x": "bf16[4194304, 512]"}))
    [default] = space.default.kernels
    assert default.knobs["tiles"] * default.knobs["rows"] == 1
    assert max(o.knobs.get("tiles", 1) * o.knobs.get("rows", 1) for o in space.options(space.default, 0)) <= 2
