from contextlib import closing
from pathlib import Path

import pytest

from harness.memory_store import MemoryStore
from tests.gate.fakes import scripted
from tests.gate.support import task_of, workload
from warptune_compiler.backend import Space
from warptune_compiler.core.index import const
from warptune_compiler.executable import Launch
from warptune_runtime.handwritten import handwritten, tensor
from warptune_runtime.nvrtc import compile_program
from warptune_tuner.evaluation import Build
from warptune_tuner.evaluators.measuring import MeasuringEvaluator
from warptune_tuner.records import Budget


@pytest.fixture(scope="module")
def evaluator():
    with MeasuringEvaluator(parallelism=4, kernel_seconds=2.5) as evaluator:
        yield evaluator


def candidate(name, target):
    launch = Launch(name, const(1), 1024, 1, 0, (tensor(0), tensor(1)))
    program = handwritten(Path(__file__).with_name("misbehaving.cu").read_text(), target.arch, [launch])
    return Build(scripted(name), "ok", program=program, cubin=compile_program(program).image)


def test_a_job_gives_a_measured_result(evaluator):
    from warptune_tuner.tuning import tune

    task = workload("rmsnorm")
    store = MemoryStore(task.op.key, evaluator.target.name)
    result = tune(task, evaluator, store, Budget(trials=12))
    assert [trial.error for trial in store.trials if trial.error] == []
    assert (result.evidence, result.checked) == ("measured", ("x[8192, 4096], g[4096]",))
    assert result.device and result.driver and result.spread_us is not None
    assert 0 < result.time_us <= result.default_us and result.copy_us > 0


def test_the_gate_works_past_two_to_the_31_elements(evaluator):
    task = task_of("y = x + 1\ntop = argmax(x)", "y top", x=f"i8[{2**31 + 48}]")
    with closing(evaluator.open(task)) as session:
        [verdict] = session.confirm([session.build(Space(task.op, task.sizes, evaluator.target).default).result()])
    assert verdict.outcome == "ok", verdict.detail


def test_bad_kernels_become_outcomes_and_the_session_goes_on(evaluator):
    expected = [
        ("writes_half", "wrong", "500 of 1,000"),
        ("writes_past_the_end", "wrong", "past the end"),
        ("writes_its_input", "wrong", "input x"),
        ("right", "ok", ""),
        ("faults", "fault", ""),
        ("hangs", "timeout", ""),
        ("right", "ok", ""),
    ]
    with closing(evaluator.open(task_of("y = x + 1", x="f32[1000]"))) as session:
        for name, outcome, words in expected:
            verdict = session.screen(candidate(name, evaluator.target))
            assert verdict.outcome == outcome and words in verdict.detail, (name, verdict)
            assert (verdict.time_us is not None) == (outcome == "ok")
