import itertools
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from harness.memory_store import MemoryStore
from tests.tuner.scripted import TARGET, Scripted, task_of
from warptune_compiler.backend import Space
from warptune_compiler.core.errors import JobError
from warptune_runtime.errors import MachineError
from warptune_tuner import deadline
from warptune_tuner.deadline import TooSlow, limited
from warptune_tuner.evaluation import Build
from warptune_tuner.records import Budget
from warptune_tuner.store import Cancelled
from warptune_tuner.tuning import MOST_TIMEOUTS, tune

TASK = task_of()
spinning = threading.Event()


def spin(*_):
    """Compiler work that never ends, and survives any ordinary exception."""
    spinning.set()
    while True:
        try:
            for _ in itertools.count():
                pass
        except Exception:
            pass


@pytest.fixture
def store():
    spinning.clear()
    return MemoryStore(TASK.op.key, TARGET.name)


def test_endless_work_is_refused_in_any_thread_and_the_thread_goes_on():
    with ThreadPoolExecutor(1) as thread:
        with pytest.raises(TooSlow, match=r"planning took more than the limit of 0\.05 s of CPU"):
            thread.submit(limited, "planning", spin, seconds=0.05).result()
        assert thread.submit(limited, "planning", lambda: 7).result() == 7


def test_time_without_a_cpu_does_not_count():
    assert limited("planning", lambda: time.sleep(0.6) or 7, seconds=0.05) == 7


def test_an_op_that_cannot_be_planned_is_refused_before_any_trial(store, monkeypatch):
    monkeypatch.setattr(deadline, "COMPILER_SECONDS", 0.05)
    monkeypatch.setattr(Space, "facts", spin)
    with pytest.raises(TooSlow, match="planning the op"):
        tune(TASK, evaluator := Scripted(), store)
    assert not evaluator.built and evaluator.closed


def test_an_op_whose_default_cannot_be_generated_is_refused(store):
    class Slow(Scripted):
        def build(self, schedule):
            future = Future()
            future.set_result(Build(schedule, "timeout", "generating took too long", too_slow=True))
            return future

    with pytest.raises(TooSlow, match="generating took too long"):
        tune(TASK, Slow(), store)


@pytest.mark.parametrize("stage", ["facts", "options"])
def test_a_cancel_ends_planning_and_listing(store, monkeypatch, stage):
    monkeypatch.setattr(deadline, "COMPILER_SECONDS", 1e6)
    monkeypatch.setattr(Space, stage, spin)
    store.cancelled = spinning.is_set
    with pytest.raises(Cancelled):
        tune(TASK, Scripted(), store)


def test_seconds_ends_a_listing_that_does_not_end(store, monkeypatch):
    monkeypatch.setattr(deadline, "COMPILER_SECONDS", 1e6)
    monkeypatch.setattr(Space, "starts", spin)
    result = tune(TASK, Scripted(), store, Budget(seconds=0.5))
    assert result.stop == "seconds" and result.trials >= 1


def test_a_listing_past_the_limit_leaves_the_trials_so_far(store, monkeypatch):
    monkeypatch.setattr(deadline, "COMPILER_SECONDS", 0.3)
    monkeypatch.setattr(Space, "starts", spin)
    result = tune(TASK, Scripted(), store)
    assert result.stop == "exhausted" and result.trials == len(store.trials) >= 1


def test_seconds_ends_the_wait_for_a_build(store):
    default = Space(TASK.op, TASK.sizes, TARGET).default

    class Stuck(Scripted):
        def build(self, schedule):
            return super().build(schedule) if schedule == default else Future()

    result = tune(TASK, Stuck(), store, Budget(seconds=0.5))
    assert (result.schedule, result.stop) == (default, "seconds")


def test_an_op_that_only_times_out_does_not_spend_its_budget(store):
    with pytest.raises(JobError, match="timeout"):
        tune(TASK, Scripted(build=lambda schedule: "timeout"), store)
    assert len(store.trials) == MOST_TIMEOUTS


def test_after_one_emulation_times_out_only_the_default_is_tried(store):
    evaluator = Scripted(evidence="estimated", confirm=lambda schedule: "timeout")
    with pytest.raises(JobError, match="timeout"):
        tune(TASK, evaluator, store, Budget(trials=8))
    assert len(evaluator.rounds) <= 2 and evaluator.rounds[-1] == [store.trials[0].schedule]


def test_the_machines_trouble_in_the_final_round_costs_no_candidate(store):
    def full_disk(schedule):
        raise MachineError("no space left")

    with pytest.raises(MachineError):
        tune(TASK, Scripted(evidence="estimated", confirm=full_disk), store, Budget(trials=6))
    result = tune(TASK, Scripted(evidence="estimated"), store, Budget(trials=6))
    assert [trial.outcome for trial in store.trials] == ["ok"] * 6
    assert result.estimate_us == min(trial.estimate_us for trial in store.trials)
