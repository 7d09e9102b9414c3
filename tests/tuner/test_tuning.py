import json
import time
from dataclasses import replace

import pytest

from harness.memory_store import MemoryStore
from tests.tuner.scripted import NORM, TARGET, TWO_KERNELS, Scripted, rough, task_of
from warptune_compiler import staleness
from warptune_compiler.backend import GENERATOR, Space, check_schedule, tuned_program
from warptune_compiler.core.errors import ArgumentError, JobError, SpecError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.scheduling.schedule import KernelSchedule
from warptune_tuner import code_size
from warptune_tuner.evaluation import Task
from warptune_tuner.records import Budget, Trial, Winner
from warptune_tuner.search.proposals import _thinned
from warptune_tuner.search.warm import nearest_first, structure
from warptune_tuner.store import Cancelled, supersedes
from warptune_tuner.tuning import tune

TASK = task_of()
SPACE = Space(TASK.op, TASK.sizes, TARGET)


def job(evaluator=None, store=None, task=TASK, trials=14, **settings):
    store = store or MemoryStore(task.op.key, TARGET.name)
    return tune(task, evaluator or Scripted(), store, Budget(trials=trials, **settings)), store


def schedules(store):
    return [trial.schedule for trial in store.trials]


@pytest.fixture(scope="module")
def first():
    return job()


def following(first):
    """The next job on a copy of the first one's database."""
    return replace(first[1].next_job(), bests=dict(first[1].bests))


@pytest.mark.parametrize("sampler", ["gp", "tpe", "random"])
def test_a_job_tries_distinct_legal_schedules_and_keeps_the_fastest(sampler):
    result, store = job(evaluator := Scripted(), trials=24, sampler=sampler)
    tried = schedules(store)
    assert tried[0] == SPACE.default and len(set(tried)) == len(tried) == 24
    for schedule in tried:
        check_schedule(TASK.op, schedule, TARGET)
    assert store.trials[-1].origin == "search"
    assert result.schedule == min(tried, key=rough) and store.best(TASK.sizes) == result
    assert evaluator.most_ahead > 1 and evaluator.closed


def test_every_plan_and_strategy_gets_a_try():
    tried = schedules(job(trials=24)[1])
    assert set(SPACE.plans) <= set(tried)
    strategies = {option.strategy for option in SPACE.options(SPACE.default, 0)}
    assert len(strategies) > 1 and strategies <= {schedule.kernels[0].strategy for schedule in tried}


def test_the_kernels_of_a_plan_are_each_improved():
    task = task_of(TWO_KERNELS)
    default = Space(task.op, task.sizes, TARGET).default
    slow = set(default.kernels)
    result, _ = job(Scripted(lambda s: rough(s) + 50 * len(slow & set(s.kernels))), task=task, trials=30)
    assert len(result.schedule.kernels) > 1 and not slow & set(result.schedule.kernels)


def test_a_result_says_how_it_was_obtained(first):
    result, store = first
    assert (result.evidence, result.device, result.driver, result.compiler) == ("measured", "Test GPU", "580.1", "13.0")
    assert (result.default_us, result.copy_us, result.spread_us) == (rough(SPACE.default), 1.0, 0.01)
    assert (result.generator, result.estimate_us, result.trials, result.stop) == (GENERATOR, None, 14, "trials")
    assert Winner.from_json(json.loads(json.dumps(result.to_json()))) == result
    assert [Trial.from_json(json.loads(json.dumps(trial.to_json()))) for trial in store.trials] == store.trials


def test_an_estimate_has_no_time_and_only_the_winner_is_emulated():
    result, store = job(evaluator := Scripted(evidence="estimated"))
    assert (result.evidence, result.time_us, result.device, result.checked) == ("estimated", None, None, ("T=3",))
    assert result.estimate_us == min(trial.estimate_us for trial in store.trials) <= result.default_us
    assert evaluator.rounds == [[result.schedule]] and not any(trial.time_us for trial in store.trials)


def test_a_budget_of_one_trial_gives_the_default():
    result, store = job(trials=1)
    assert [result.schedule] == schedules(store) == [SPACE.default]


def test_a_space_of_one_candidate_ends_at_once(monkeypatch):
    class Single(Space):
        plans = (SPACE.default,)

        def switches(self, schedule):
            return {}

        def neighbours(self, schedule, kernel):
            return []

        def options(self, schedule, kernel):
            return [schedule.kernels[kernel]]

        starts = options

    monkeypatch.setattr("warptune_tuner.tuning.Space", Single)
    result, _ = job()
    assert (result.schedule, result.trials, result.stop) == (SPACE.default, 1, "exhausted")


def test_schedules_that_give_the_same_code_are_one_trial():
    result, store = job(evaluator := Scripted(code=lambda schedule: str(int(rough(schedule)) % 5)))
    assert result.trials == len({trial.source_hash for trial in store.trials}) == len(evaluator.screened) == 5
    assert result.stop == "exhausted"


def test_a_budget_in_seconds_ends_the_search_but_the_default_is_always_tried():
    result, _ = job(Scripted(lambda schedule: time.sleep(0.002) or 5.0), trials=None, seconds=1e-3)
    assert (result.trials, result.stop) == (1, "seconds")


def test_the_search_stops_at_the_copy_limit_or_when_progress_ends():
    at_limit, _ = job(Scripted(lambda schedule: 5.0, copy_us=5.0), trials=60)
    stalled, _ = job(Scripted(lambda schedule: 5.0), trials=60)
    assert (at_limit.stop, stalled.stop) == ("limit", "stalled") and at_limit.trials < stalled.trials < 60
    assert job(Scripted(lambda schedule: 5.0, copy_us=5.0), trials=50, early_stop=False)[0].trials == 50


def test_failing_candidates_are_recorded_and_the_job_goes_on(first):
    bad = dict(zip(schedules(first[1]), ["wrong", "fault", "timeout"], strict=False))
    broken = {schedules(first[1])[3]: "compile_error"}
    result, store = job(Scripted(screen=bad.get, build=broken.get))
    failures = {trial.schedule: (trial.outcome, trial.error) for trial in store.trials if trial.outcome != "ok"}
    assert failures.items() >= {(s, (outcome, f"scripted {outcome}")) for s, outcome in bad.items()}
    assert result.trials == 14 and result.schedule not in {**bad, **broken} and result.default_us is None


@pytest.mark.parametrize("evidence", ["measured", "estimated"])
def test_a_favourite_that_fails_the_whole_gate_is_marked_and_never_stored(evidence):
    ranked = sorted(job(Scripted(evidence=evidence))[1].trials, key=lambda trial: trial.cost_us)
    bad = {trial.schedule: "wrong" for trial in ranked[:5]}
    result, store = job(Scripted(evidence=evidence, confirm=bad.get))
    assert result.schedule == ranked[5].schedule
    assert {trial.schedule for trial in store.trials if trial.outcome == "wrong"} == set(bad)


@pytest.mark.parametrize("evidence", ["measured", "estimated"])
@pytest.mark.parametrize("step", ["build", "confirm"])
def test_a_job_with_no_right_candidate_fails_with_the_cause(evidence, step):
    store = MemoryStore(TASK.op.key, TARGET.name)
    with pytest.raises(JobError, match=r"passed the correctness gate.*scripted timeout"):
        job(Scripted(evidence=evidence, **{step: lambda schedule: "timeout"}), store)
    assert not store.bests


def test_a_cancelled_job_stops_within_a_trial_and_can_resume():
    store = MemoryStore(TASK.op.key, TARGET.name)
    store.cancelled = lambda: len(store.trials) == 11
    with pytest.raises(Cancelled):
        job(stopped := Scripted(), store, trials=20)
    before = list(store.trials)
    assert len(before) == 11 and stopped.closed and not store.bests
    store.cancelled = lambda: False
    job(resumed := Scripted(), store, trials=20)
    assert store.trials[:11] == before and len(set(schedules(store))) == 20 and len(resumed.screened) == 9


def test_the_same_job_again_times_only_its_final_round(first):
    result, store = job(evaluator := Scripted(), following(first))
    assert schedules(store) == schedules(first[1]) and all(trial.reused for trial in store.trials)
    assert not evaluator.screened and len(evaluator.rounds) == 1 and result.schedule == first[0].schedule


def test_another_seed_tries_new_candidates_and_keeps_a_best_that_was_never_stored(first):
    result, store = job(store=replace(first[1].next_job(), bests={}), seed=1)
    assert len(store.trials) == 14 and result.time_us <= first[0].time_us
    assert set(schedules(store)) & set(schedules(first[1])) == {SPACE.default, first[0].schedule}


def test_the_same_estimate_again_compiles_nothing():
    result, store = job(Scripted(evidence="estimated"), trials=60)
    again, _ = job(evaluator := Scripted(evidence="estimated"), store.next_job(), trials=60)
    assert not evaluator.built and (again.schedule, again.trials) == (result.schedule, result.trials)


def test_another_generator_reuses_measurements_only_of_the_same_code(first):
    store = following(first)
    store.earlier = [replace(trial, generator="old") for trial in store.earlier[:2]]
    store.earlier[1] = replace(store.earlier[1], source_hash="other code")
    job(store=store)
    assert [trial.schedule for trial in store.trials if trial.reused] == [SPACE.default]


@pytest.mark.parametrize(("gain_us", "replaced"), [(0.2, False), (0.5, True)])
def test_the_stored_best_gives_way_only_by_more_than_the_noise(first, gain_us, replaced):
    stored = first[0]
    evaluator = Scripted(lambda s: stored.time_us - gain_us * (s != stored.schedule), spread_us=0.2)
    store = following(first)
    store.earlier = []
    result, _ = job(evaluator, store, seed=1)
    assert {stored.schedule, SPACE.default} <= set(evaluator.rounds[0])
    assert (result.schedule != stored.schedule) == (store.best(TASK.sizes) != stored) == replaced


def test_a_stale_best_is_replaced_even_by_a_slower_result(first):
    store = following(first)
    store.earlier = []
    store.bests = {key: replace(r, generator="old", source_hash="old", time_us=0.1) for key, r in store.bests.items()}
    assert job(store=store)[0] == store.best(TASK.sizes)


def test_a_measurement_outranks_any_estimate(first):
    measured = first[0]
    estimate = replace(measured, evidence="estimated", time_us=None, estimate_us=0.1, source_hash="other")
    assert supersedes(measured, estimate)
    assert not supersedes(replace(estimate, rival_hash=measured.source_hash), measured)


def test_results_that_never_met_are_compared_by_their_times(first):
    stored = replace(first[0], time_us=10.0, spread_us=0.1)
    assert supersedes(replace(stored, source_hash="new", time_us=9.5), stored)
    assert not supersedes(replace(stored, source_hash="new", time_us=9.95), stored)


@pytest.mark.parametrize("task", [task_of(combination=0), task_of(H=896)], ids=["other size", "other op"])
def test_a_job_starts_warm_from_a_related_result(first, task):
    _, store = job(store=MemoryStore(task.op.key, TARGET.name, bests=dict(first[1].bests)), task=task, trials=2)
    assert (store.trials[1].origin, store.trials[1].strategy) == ("warm", first[0].strategy)
    check_schedule(task.op, store.trials[1].schedule, TARGET)


def test_schedules_stored_before_a_knob_existed_still_resume_and_start_warm(first):
    def aged(record):
        kernels = [
            replace(k, settings=tuple(s for s in k.settings if s[0] != "evict")) for k in record.schedule.kernels
        ]
        return replace(record, schedule=replace(record.schedule, kernels=tuple(kernels)), generator="old")

    old, bests = [aged(trial) for trial in first[1].trials], {key: aged(r) for key, r in first[1].bests.items()}
    assert old[0].schedule != SPACE.default
    result, store = job(store=MemoryStore(TASK.op.key, TARGET.name, list(old), bests=dict(bests)), trials=24)
    assert store.trials[:14] == old and result.trials == 24 and result.generator == GENERATOR
    warm = job(store=MemoryStore(TASK.op.key, TARGET.name, bests=bests), trials=2)[1].trials[1]
    assert warm.origin == "warm" and aged(warm).schedule == aged(first[0]).schedule


def test_a_short_turn_weighs_a_sample_of_the_options_and_the_best_ones_neighbours():
    options, best = SPACE.options(SPACE.default, 0), SPACE.default.kernels[0]
    kept = _thinned(options, best, [options[-1]], 50, seed=0)
    neighbours = [o for o in options if o.strategy == best.strategy and len(set(o.settings) - set(best.settings)) == 1]
    assert neighbours and {options[-1], *neighbours} <= set(kept) and 50 < len(kept) <= 51 + len(neighbours)
    assert _thinned(options, best, [], len(options), seed=0) == options


def test_nearer_results_come_first(first):
    near = replace(first[0], extents=(4096, 1024) * 2)
    others = [replace(near, op="other"), replace(near, target="l4"), replace(near, extents=(1, 1024) * 2)]
    assert nearest_first([*reversed(others), near], TASK.op, TASK.sizes, TARGET.name) == [near, *others]


def test_structure_ignores_extents_and_arithmetic_but_not_axes():
    def of(program):
        return structure(task_of({**NORM, "program": program}, H=77).op)

    assert structure(TASK.op) == of("y = x / max(abs(x), 1, keepdims=True)") != of("y = x / max(x, 0)")


def is_stale(op, result, target):
    return staleness.is_stale(op, result.sizes, result.schedule, target, result.generator, result.source_hash)


def test_a_result_is_stale_only_if_its_code_has_changed(first):
    digest = tuned_program(TASK.op, TASK.sizes, first[0].schedule, TARGET).source_hash
    old = replace(first[0], generator="old", source_hash=digest)
    gone = old.schedule.with_kernel(0, KernelSchedule.of("retired", {}))
    assert not is_stale(TASK.op, old, TARGET)
    assert is_stale(TASK.op, replace(old, source_hash="other"), TARGET)
    assert is_stale(TASK.op, replace(old, schedule=gone), TARGET)


@pytest.mark.parametrize("bad", [{"trials": 0}, {"trials": 5001}, {"seconds": float("nan")}, {"sampler": "grid"}])
def test_bad_settings_are_refused_by_name(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        Budget(**bad)


def test_a_job_with_too_much_code_in_all_is_refused_before_its_first_trial(monkeypatch):
    parsed = parse_spec(
        {"inputs": {"x": "f32[T, 64]"}, "program": "y = x + 1", "outputs": ["y"], "sizes": {"T": [1, 2, 3]}}
    )
    task, store = Task(parsed.document, parsed.op, (1,)), MemoryStore(parsed.op.key, TARGET.name)
    each = len(tuned_program(task.op, (1,), Space(task.op, (1,), TARGET).default, TARGET).kernels)
    monkeypatch.setattr(code_size, "MAX_CODE_BYTES", 3 * each - 1)
    with pytest.raises(SpecError, match=r"each of 3 size combinations, over the limit .* list fewer sizes"):
        job(store=store, task=task, trials=1)
    assert not store.trials
    monkeypatch.setattr(code_size, "MAX_CODE_BYTES", 3 * each)
    assert job(store=store, task=task, trials=1)[0].sizes == (1,)
