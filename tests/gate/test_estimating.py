from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace

import pytest

from harness.fleet import until
from harness.needs import needs_compiler
from tests.gate.fakes import TroubledBuilder, scripted
from tests.gate.support import WORKLOADS, task_of, workload
from warptune_compiler.backend import Space, sample_schedules, tuned_program
from warptune_compiler.core.errors import DeviceError
from warptune_compiler.core.targets import get_target
from warptune_tuner.evaluators.emulation import run_gate
from warptune_tuner.evaluators.estimating import EstimatingEvaluator

TARGET = get_target("h100-sxm")


@pytest.fixture(scope="module")
def evaluator():
    needs_compiler()
    with EstimatingEvaluator(TARGET, parallelism=1, builder=TroubledBuilder) as evaluator:
        yield evaluator


def default_build(session, task):
    return session.build(Space(task.op, task.sizes, TARGET).default).result()


def test_a_big_op_is_compiled_as_it_is_and_checked_at_recorded_smaller_sizes(evaluator):
    task = workload("rmsnorm")
    with closing(evaluator.open(task)) as session:
        build = default_build(session, task)
        [verdict] = session.confirm([build])
        assert session.copy_us(1000) is None
    assert build.resources[0].registers > 0 and build.source_hash
    assert (verdict.outcome, verdict.time_us) == ("ok", None), verdict.detail
    assert verdict.checked[0] == "x[31, 4096], g[4096]" and "first and last blocks" in verdict.checked[-1]


def test_a_block_too_long_to_emulate_is_left_out_and_the_record_says_so(evaluator):
    task = task_of("y = sum(abs(a[:, None] - b))", a="f32[1048576]", b="f32[1048576]")
    with closing(evaluator.open(task)) as session:
        [verdict] = session.confirm([default_build(session, task)])
    assert verdict.outcome == "ok" and "no block at full size" in verdict.checked[-1]


def test_code_that_computes_something_else_is_wrong(evaluator):
    task, other = (task_of(program, x="f32[40, 40]") for program in ("y = x + 1", "y = x + 2"))
    with closing(evaluator.open(other)) as session:
        build = default_build(session, other)
    with closing(evaluator.open(task)) as session:
        [verdict] = session.confirm([build])
    assert verdict.outcome == "wrong" and "at x[40, 40], on normal data, y[0, 0] is" in verdict.detail


def test_a_fault_that_only_the_real_size_has_is_found_in_its_last_block(evaluator):
    task, longer = (task_of("y = x + 1", x=f"f32[{count}]") for count in (2**24, 2**24 + 8))
    with closing(evaluator.open(longer)) as session:
        program = default_build(session, longer).program
    with closing(evaluator.open(task)) as session:
        [verdict] = session.confirm([replace(default_build(session, task), program=program)])
    assert verdict.outcome == "fault" and "out of bounds" in verdict.detail


@pytest.mark.parametrize(
    ("behaviour", "words"), [("syntax error", "NVRTC"), ("crash", "Abort"), ("illegal", "Schedule")]
)
def test_a_compile_that_fails_is_an_outcome(evaluator, behaviour, words):
    task = workload("small_row_sum")
    with closing(evaluator.open(task)) as session:
        build = session.build(scripted(behaviour)).result()
        assert build.outcome == session.screen(build).outcome == "compile_error" and words in build.detail
        assert default_build(session, task).outcome == "ok"


def test_a_compile_that_hangs_is_an_outcome_and_the_next_gets_a_new_process():
    task = workload("small_row_sum")
    evaluator = EstimatingEvaluator(TARGET, parallelism=1, compile_seconds=5, builder=TroubledBuilder)
    with evaluator, closing(evaluator.open(task)) as session:
        hung = session.build(scripted("hang")).result()
        assert (hung.outcome, hung.too_slow) == ("timeout", True) and "limit of 5 s" in hung.detail
        assert default_build(session, task).outcome == "ok"


def test_a_job_too_big_for_the_target_fails_at_once():
    with pytest.raises(DeviceError, match=r"x f32\[8000000000\].*59\.6 GiB.*l4 is 24\.0 GiB"):
        EstimatingEvaluator(get_target("l4")).open(task_of("y = -x", x="f32[8000000000]"))


@pytest.mark.long
@pytest.mark.parametrize("math", ["precise", "fast"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_default_schedule_of_each_workload_passes(evaluator, name, math):
    task = workload(name, math=math)
    with closing(evaluator.open(task)) as session:
        [verdict] = session.confirm([default_build(session, task)])
    assert verdict.outcome == "ok", verdict.detail


@pytest.mark.long
@pytest.mark.parametrize("math", ["precise", "fast"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_gate_accepts_every_strategy(name, math):
    needs_compiler()
    task = workload(name, 2**14, math)
    for schedule in sample_schedules(task.op, 6, 0, TARGET):
        fault, _ = run_gate(task.op, task.sizes, tuned_program(task.op, task.sizes, schedule, TARGET))
        assert fault is None, schedule


def test_a_dropped_build_does_not_hold_up_the_next_session(evaluator):
    task = workload("small_row_sum")
    with closing(evaluator.open(task)) as session:
        hung = session.build(scripted("hang"))
        until(hung.running)
    with closing(evaluator.open(task)) as session:
        assert default_build(session, task).outcome == "ok"
    assert isinstance(hung.exception(), CancelledError)
