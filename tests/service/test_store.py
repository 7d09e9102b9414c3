from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.service import samples
from tests.service.samples import claim, finish, result, spec, start, trial
from tests.tuner.scripted import NORM, Scripted, task_of
from warptune.wire import JobRequest, LookupRequest
from warptune_compiler.backend import GENERATOR, Space, tuned_program
from warptune_compiler.core.targets import TARGETS
from warptune_compiler.frontend import parse_spec
from warptune_service import staleness
from warptune_service.engine.heartbeat import Heartbeat
from warptune_service.store.jobs import Fenced
from warptune_tuner.records import Budget
from warptune_tuner.tuning import tune


def figures(results):
    return [found.time_us or found.estimate_us for found in results]


def test_equal_submissions_at_once_make_one_job(service):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: service.submit(JobRequest(spec=spec(f"name {n}"))), range(16)))
    assert len({job.id for job, _ in replies}) == 1
    assert sum(created for _, created in replies) == 1


def test_any_other_term_makes_another_job_and_an_ended_job_is_not_joined(service):
    first, _ = service.submit(JobRequest(spec=spec()))
    for same in (
        {"trials": 60},
        {"mode": "estimate"},
        {"target": "h100-sxm"},
        {"sizes": {"T": [8]}},
        {"priority": 200},
    ):
        assert service.submit(JobRequest(spec=spec(), **same)) == (first, False)
    others = [{"trials": 5}, {"seconds": 9}, {"seed": 1}, {"mode": "measure"}, {"target": "l4"}, {"sampler": "tpe"}]
    for other in [*others, {"sizes": {"T": [9]}}]:
        assert service.submit(JobRequest(spec=spec(), **other))[1], other
    assert service.submit(JobRequest(spec=spec(), priority=5))[0].priority == 5
    service.cancel(first.id)
    assert service.submit(JobRequest(spec=spec()))[1]


def test_a_gpu_that_has_ever_registered_sets_the_defaults_and_its_profile_is_sent(service):
    def settled(**options):
        terms = service.terms(JobRequest(spec=spec(), **options))
        return terms.target, terms.mode

    assert settled() == ("h100-sxm", "estimate")
    assert service.lookup(LookupRequest(spec=spec(), target="new-gpu")).profile is None
    Heartbeat(service, samples.gpu("new-gpu"), listens=True).stop()
    assert settled() == ("new-gpu", "measure")
    assert settled(target="l4") == ("l4", "estimate")
    assert service.lookup(LookupRequest(spec=spec())).profile["sm_count"] == 7
    Heartbeat(service, samples.gpu("l4"), listens=True).stop()
    assert settled() == ("h100-sxm", "estimate")


def test_a_former_owner_and_a_cancelled_job_write_nothing(service):
    job, first = start(service)
    first.record(trial(0))
    second = claim(service, job.id, "second")
    second.record(trial(1))
    assert first.cancelled() and not second.cancelled()
    service.cancel(job.id)
    for ledger in (first, second):
        writes = [(ledger.record, trial(2)), (ledger.reject, trial(0)), (ledger.save, result(job)), (ledger.end, None)]
        for write, value in writes:
            with pytest.raises(Fenced):
                write(value)
    assert [(t.number, t.worker) for t in service.trials(job.id).items] == [(0, "test"), (1, "second")]
    assert (service.job(job.id).state, service.job(job.id).results) == ("cancelled", [])


def test_writes_repeated_after_a_lost_reply_are_not_doubled(service):
    job, ledger = start(service)
    for _ in range(2):
        ledger._number = 0
        ledger.record(trial(0))
        ledger.save(result(job))
    assert service.job(job.id).trials_done == len(service.trials(job.id).items) == 1
    assert len(service.history(job.op).items) == 1


def test_a_rejected_trial_keeps_its_number(service):
    job, ledger = start(service)
    ledger.record(trial(0))
    ledger.record(trial(1))
    ledger.reject(replace(trial(0), outcome="wrong", estimate_us=None, error="element 3 differs"))
    assert [(t.number, t.outcome) for t in service.trials(job.id).items] == [(0, "wrong"), (1, "ok")]


def test_trials_are_reused_only_for_the_same_op_target_sizes_and_evidence(service):
    _, source = start(service, spec(size="N"), mode="measure")
    for made in (trial(0, measured=True), trial(1, (9,), True), trial(2, measured=True, reused=True)):
        source.record(made)
    start(service, mode="estimate")[1].record(trial(3))
    start(service, mode="measure", target="l4")[1].record(trial(4, measured=True))
    start(service, spec(width=32), mode="measure")[1].record(trial(5, measured=True))
    _, ledger = start(service, mode="measure", seed=1)
    ledger.record(trial(6, measured=True))
    assert ledger.earlier_trials((8,), "measured") == [trial(0, measured=True)]
    assert ledger.earlier_trials((8,), "estimated") == [trial(3)]
    assert ledger.job_trials((8,)) == [trial(6, measured=True)]


def test_a_real_search_resumes_from_the_database_and_a_second_job_times_nothing_again(service):
    def search(ledger, trials):
        evaluator = Scripted()
        tune(task_of(NORM), evaluator, ledger, Budget(trials, early_stop=False))
        return evaluator.screened

    class Killed(Exception):
        pass

    def die(_):
        raise Killed

    job, ledger = start(service, NORM, mode="measure")
    ledger.save = die
    with pytest.raises(Killed):
        search(ledger, 4)
    heir = claim(service, job.id, "heir")
    assert len(search(heir, 7)) == 3
    heir.end(None)
    again, ledger = start(service, NORM, mode="measure")
    assert search(ledger, 7) == []
    first, second = (service.trials(each.id).items for each in (job, again))
    assert [(t.schedule, t.time_us, True) for t in first] == [(t.schedule, t.time_us, t.reused) for t in second]
    assert [found.job for found in service.history(job.op).items] == [job.id]  # a tie leaves the best in place


def test_warm_starts_come_from_the_same_op_and_the_same_structure(service):
    finish(service, microseconds=9.0, structure="rows")
    finish(service, number=1, microseconds=1.0, structure="rows")
    finish(service, target="l4", microseconds=2.0, sizes=(99,), structure="rows")
    finish(service, spec(width=32), microseconds=3.0, structure="rows")
    finish(service, spec(width=16), microseconds=4.0, structure="columns")
    assert sorted(figures(start(service)[1].related((8,), "rows"))) == [1.0, 2.0, 3.0]


def test_measured_outranks_estimated_and_earlier_bests_stay_as_history(service):
    key = finish(service, microseconds=5.0).op
    finish(service, mode="measure", number=1, microseconds=20.0, spread_us=1.0)
    late = finish(service, number=2, microseconds=1.0)
    finish(service, mode="measure", number=3, microseconds=19.5, spread_us=1.0)  # within the noise
    assert figures(late.results) == [1.0]
    assert [(r.evidence, r.time_us, r.estimate_us) for r in service.best(key).results] == [("measured", 20.0, None)]
    finish(service, mode="measure", number=4, microseconds=15.0, spread_us=1.0)
    assert figures(service.history(key).items) == [15.0, 20.0, 5.0]


def test_jobs_that_end_at_once_leave_the_fastest_as_the_only_best(service):
    running = [start(service, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: running[n][1].save(result(running[n][0], n, 10.0 + n)), range(7, -1, -1)))
    assert figures(service.best(running[0][0].op).results) == [10.0]


def test_results_accumulate_and_take_the_callers_size_names(service):
    key = finish(service, spec(size="T")).op
    finish(service, spec(size="rows", values=[2]), sizes=(2,))
    found = service.lookup(LookupRequest(spec=spec(size="N", values=[500]))).results
    assert [(r.sizes, r.size_values) for r in found] == [({"N": 2}, [2]), ({"N": 8}, [8])]
    assert [r.sizes for r in service.best(key).results] == [{"T": 2}, {"T": 8}]
    assert service.best(key, "l4").results == []
    [entry] = service.bundle_entries([key, "unknown"])
    assert (entry["op"], entry["target"], len(entry["results"])) == (key, "h100-sxm", 2)


def test_a_result_is_stale_only_when_the_generator_now_gives_other_code(service, monkeypatch):
    op, target = parse_spec(spec()).op, TARGETS["h100-sxm"]
    for rows, changed in ((8, False), (64, True)):
        schedule = Space(op, (rows,), target).default
        source_hash = "older" if changed else tuned_program(op, (rows,), schedule, target).source_hash
        finish(service, mode="measure", sizes=(rows,), schedule=schedule, source_hash=source_hash, generator="old")
    finish(service, sizes=(99,), generator="old")  # its schedule is no longer legal
    again = [(request.sizes, request.mode) for request in service.stale().items]
    assert again == [({"T": [99]}, "estimate"), ({"T": [64]}, "measure")]
    assert service.stale("l4").items == []
    monkeypatch.setattr(staleness, "is_stale", None)  # the verdicts were stored
    assert [found.stale for found in service.best(op.key).results] == [False, True, True]
    finish(service, mode="measure", sizes=(64,), rival_hash="older", generator=GENERATOR)
    assert [found.stale for found in service.best(op.key).results] == [False, False, True]
