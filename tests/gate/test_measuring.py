from contextlib import closing
from dataclasses import replace

import pytest

from harness.needs import needs_compiler
from tests.gate.fakes import host_bench, scripted, scripted_bench
from tests.gate.support import task_of, workload
from warptune_compiler.core.errors import DeviceError
from warptune_compiler.executable import Program
from warptune_runtime import driver
from warptune_tuner.evaluation import Build
from warptune_tuner.evaluators.measuring import MeasuringEvaluator
from warptune_tuner.gate.gate import memory_needed
from warptune_tuner.gate.structure import touched_bytes


def candidate(behaviour, us=10):
    words = f"{behaviour}:{us}"
    program = Program(words, "", words, words, 90, (), (), frozenset())
    return Build(scripted(behaviour, us), "ok", source_hash=words, program=program, cubin=words.encode())


@pytest.fixture(scope="module")
def evaluator():
    needs_compiler()
    with MeasuringEvaluator(parallelism=1, kernel_seconds=4, bench=scripted_bench) as evaluator:
        yield evaluator


@pytest.fixture
def session(evaluator):
    with closing(evaluator.open(task_of("y = max(x, 1)", x="f32[8, 100]"))) as session:
        yield session


def test_a_right_candidate_is_timed_and_a_wrong_one_is_not(session):
    right, wrong = session.screen(candidate("right", 12)), session.screen(candidate("wrong"))
    assert (right.outcome, right.time_us, right.checked) == ("ok", 12, ("x[8, 100]",))
    assert (wrong.outcome, wrong.time_us) == ("wrong", None) and "y[7]" in wrong.detail
    assert "past the end of its workspace" in session.screen(candidate("overruns workspace")).detail
    failed = replace(candidate("right"), outcome="compile_error", detail="no")
    assert session.screen(failed).outcome == session.confirm([failed])[0].outcome == "compile_error"


@pytest.mark.parametrize(("behaviour", "outcome"), [("fault", "fault"), ("refused", "fault"), ("hang", "timeout")])
def test_the_session_goes_on_after_a_candidate_that_fails(session, behaviour, outcome):
    verdict = session.screen(candidate(behaviour))
    assert (verdict.outcome, verdict.time_us) == (outcome, None) and verdict.detail
    assert session.screen(candidate("right", 7)).time_us == 7


def test_a_clear_loser_runs_once(session):
    session.screen(candidate("right"))
    verdict = session.screen(candidate("slow"))
    assert (verdict.outcome, verdict.samples) == ("ok", 1) and verdict.time_us >= 200_000


def test_finalists_face_every_data_set_and_are_timed_afresh(session):
    assert session.screen(candidate("pads")).outcome == "ok"
    first, pads, second = session.confirm([candidate("right", 20), candidate("pads", 1), candidate("right", 30)])
    assert (pads.outcome, pads.time_us) == ("wrong", None)
    assert 20 < first.time_us < 21 and 30 < second.time_us < 31
    assert first.samples >= 5 and first.spread_us > 0 and first.checked == ("x[8, 100]",)


def test_a_fault_in_the_final_round_is_blamed_on_its_cause(session):
    right, flaky = session.confirm([candidate("right"), candidate("fault when timed")])
    assert (right.outcome, flaky.outcome) == ("ok", "fault") and right.time_us


def test_a_job_too_big_for_the_device_fails_at_once_with_its_sizes(evaluator):
    task = task_of("y = x + 1", more={"sizes": {"T": [4_000_000]}}, x="f32[T, 1024]")
    with pytest.raises(DeviceError, match=r"too big.*T=4000000.*x f32\[4000000, 1024\].*30\.5 GiB.*80\.0 GiB"):
        evaluator.open(task)


@pytest.mark.parametrize("name", ["cross_entropy", "divide_by_norm", "groupnorm", "softmax_long_rows", "kmeans_assign"])
def test_the_biggest_workloads_fit_an_80_gb_card(evaluator, name):
    task = workload(name)
    evaluator.check_fits(task)
    tensors, total = memory_needed(task.op, task.sizes)
    assert tensors < total < 2.1 * tensors + 2**31


def test_a_gather_touches_only_what_it_picks():
    task = task_of("y = table[index]", table="f32[100000, 8]", index="i64[10]")
    assert touched_bytes(task.op, {}) == 2 * 10 * 8 * 4 + 10 * 8


def test_without_a_gpu_the_cause_is_named():
    if driver.devices():
        pytest.skip("this machine has a GPU")
    with MeasuringEvaluator() as evaluator, pytest.raises(DeviceError, match="GPU"):
        _ = evaluator.target


def test_generated_code_passes_through_the_whole_measuring_path():
    from warptune_compiler.backend import Space

    needs_compiler()
    task = task_of(
        "y = x * k", more={"scalars": {"k": 3}, "layouts": {"x": {"strides": [50, 1], "offset": 1}}}, x="bf16[9, 40]"
    )
    with MeasuringEvaluator(parallelism=1, bench=host_bench) as evaluator, closing(evaluator.open(task)) as session:
        build = session.build(Space(task.op, task.sizes, evaluator.target).default).result()
        assert [verdict.outcome for verdict in (session.screen(build), *session.confirm([build]))] == ["ok", "ok"]
        assert session.copy_us(1000) > 0
