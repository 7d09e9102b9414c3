"""Which settings a job may choose, and that a measuring job can reach them all."""

import math
from collections import Counter
from dataclasses import replace

import pytest

from harness.memory_store import MemoryStore
from tests.tuner.scripted import TARGET, Scripted, task_of
from warptune_compiler.backend import Space, measured_only, needs_measuring
from warptune_compiler.knobs import MOST_LISTED
from warptune_compiler.scheduling.schedule import KernelSchedule
from warptune_compiler.scheduling.strategies import STRATEGIES
from warptune_tuner.records import Budget
from warptune_tuner.search import proposals
from warptune_tuner.tuning import tune

ALL_KNOBS = {name: knob for strategy in STRATEGIES.values() for name, knob in strategy.knobs.items()}
BACKWARD = "y = x - mean(x, -1, keepdims=True)\nw = sum(x, 0)"


def task(program, outputs="y", **inputs):
    return task_of({"inputs": inputs, "program": program, "outputs": outputs.split()})


def job(task, evaluator, store=None, **settings):
    store = store or MemoryStore(task.op.key, TARGET.name)
    return tune(task, evaluator, store, Budget(**settings)), store


def as_first_release(record):
    """It said `overlap`, and had no word for what it always did."""
    kernels = [
        KernelSchedule.of(
            k.strategy, {n: v for n, v in k.settings if n not in ("release", "chain", "reverse")} | {"overlap": True}
        )
        for k in record.schedule.kernels
    ]
    return replace(record, schedule=replace(record.schedule, kernels=tuple(kernels)), generator="old", source_hash="0")


def test_a_measuring_job_of_the_usual_length_keeps_the_settings_that_gain_and_no_other():
    def time(schedule):
        chosen = measured_only(schedule.kernels[0])
        gains = {"overlap", "release", "ahead", "evict"}
        return 100 + 50 * len(schedule.kernels) - 2 * len(gains & set(chosen)) + 2 * len(set(chosen) - gains)

    result, store = job(task(BACKWARD, "y w", x="f32[8192, 1024]"), Scripted(time), sampler="random")
    assert set(measured_only(result.schedule.kernels[0])) == {"overlap", "release", "ahead", "evict"}
    tried = {name for trial in store.trials for kernel in trial.schedule.kernels for name in measured_only(kernel)}
    assert tried == {name for name, knob in ALL_KNOBS.items() if knob.measured_only}


@pytest.mark.parametrize("past", ["none", "old estimate", "measurement", "spent budget"])
def test_an_estimating_job_neither_tries_nor_keeps_a_measured_only_setting(past):
    small = task("y = x / sum(x)", x="f32[70000]")
    first, earlier = job(small, Scripted(evidence="estimated"), trials=8)
    old, store = as_first_release(first), MemoryStore(small.op.key, TARGET.name)
    if past == "old estimate":
        store.save(old)
    elif past == "measurement":
        store.save(replace(old, sizes=(1,), evidence="measured", time_us=1.0))
    elif past == "spent budget":
        store.trials = [as_first_release(trial) for trial in earlier.trials]
    result, _ = job(small, evaluator := Scripted(evidence="estimated"), store, trials=8)
    assert not any(map(needs_measuring, [result.schedule, *evaluator.built]))
    assert store.best(small.sizes) == result


def test_the_kernels_shares_of_the_trials_follow_their_time():
    two = task("y = x / sum(x * x)\nz = w * 2", "y z", x="f32[4000000]", w="f32[100]")
    space = Space(two.op, two.sizes, TARGET)
    _, store = job(two, Scripted(evidence="estimated"), trials=60, sampler="random", early_stop=False)
    sizes = Counter(space.facts(t.schedule.plan)[t.kernel].bytes < 4096 for t in store.trials)
    assert sizes[True] <= 12 and sizes[False] >= 48


@pytest.fixture
def eager_climbing(monkeypatch):
    """Half of each turn in place of a fifth, which reaches the same moves in fewer trials."""
    monkeypatch.setattr(proposals, "CLIMB_SHARE", 2)


def favouring(strategy):
    """All schedules of that strategy take the same time, so the search stays with one and tries every move from it."""
    return Scripted(lambda schedule: 5.0 if schedule.kernels[0].strategy == strategy else 9.0)


@pytest.mark.long
def test_a_measuring_job_can_reach_every_value_of_every_knob(eager_climbing):
    reached = set()
    for strategy, each, trials in [
        ("pointwise", task("y = x + b", x="f32[6, 9]", b="f32[9]"), 280),
        ("transpose", task("y = x.T", x="f32[256, 256]"), 170),
        ("short_rows", task("y = softmax(x, -1)", x="f32[5, 13, 4]"), 300),
        ("cluster_row", task("y = softmax(x, -1)", x="f32[2, 4096]"), 120),
        ("row_and_column", task(BACKWARD, "y w", x="f32[8192, 1024]"), 220),
        ("packed", task("y = x[..., ::2] + x[..., 1::2]", x="f32[2, 2, 2, 2, 2, 2, 2, 6]"), 160),
        ("packed", task("y = moveaxis(x, -1, 0)", x="f32[2, 2, 2, 2, 2, 2, 5, 3]"), 160),
        ("shared_tile", task("y = softmax(x, -1)", x="f32[4000, 3]"), 260),
    ]:
        _, store = job(each, favouring(strategy), trials=trials, sampler="random", early_stop=False)
        reached |= {
            setting for trial in store.trials for kernel in trial.schedule.kernels for setting in kernel.settings
        }
    # From one step, sixteen look hopeless; the way there is by gains.
    stepping = Scripted(lambda schedule: 5.0 - 0.1 * schedule.kernels[0].knobs["steps"])
    result, _ = job(task("y = x + 1", x="f32[54]"), stepping, trials=60, sampler="random", early_stop=False)
    reached |= set(result.schedule.kernels[0].settings)
    listed = [knob for knob in ALL_KNOBS.values() if len(knob.values) <= MOST_LISTED]
    assert [(knob.name, v) for knob in listed for v in knob.values if (knob.name, v) not in reached] == []
    assert {knob.name for knob in ALL_KNOBS.values() if knob not in listed} == {"splits", "blocks"}


@pytest.mark.long
@pytest.mark.parametrize(("knob", "strategy"), [("splits", "split"), ("blocks", "row_and_column")])
def test_a_measuring_job_climbs_to_a_count_that_no_option_has(knob, strategy, eager_climbing):
    each = task("y = sum(x)", x="f32[16000000]") if knob == "splits" else task(BACKWARD, "y w", x="f32[8192, 256]")

    def time(schedule):
        kernel = schedule.kernels[0]
        return 1 + 100 * abs(math.log(kernel.knobs[knob] / 700)) if kernel.strategy == strategy else 9999.0

    result, _ = job(each, Scripted(time, copy_us=0.1), trials=100, sampler="random", early_stop=False)
    space = Space(each.op, each.sizes, TARGET)
    listed = [result.schedule.with_kernel(0, option) for option in space.options(result.schedule, 0)]
    assert result.time_us < min(map(time, listed))


@pytest.mark.parametrize("goal", [1, 2, 777, 40_001, 65_536])
def test_the_moves_of_a_count_lead_to_any_value(goal):
    value = 132
    for _ in range(30):
        value = min([value, *ALL_KNOBS["splits"].moves(value)], key=lambda other: abs(other - goal))
    assert value == goal
