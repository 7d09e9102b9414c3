import importlib.util
import json
from functools import partial

import pytest

from benchmarks.cases import ALL_CASES, CASES, choose
from benchmarks.gpu_bench import report, switches
from benchmarks.gpu_bench.__main__ import main
from benchmarks.gpu_bench.accuracy import NOT_COMPARABLE, Judge
from benchmarks.gpu_bench.peers import COMPILED, CUPY, EAGER, OVERLAPPED, PEERS, PLAIN, Torch
from benchmarks.gpu_bench.results import FOLDER, NOT_WARMED, Results
from benchmarks.trials import read_cases, read_runs
from harness.needs import needs_compiler, require
from warptune_compiler.backend import Space, measured_only
from warptune_compiler.core.targets import TARGETS
from warptune_tuner.gate.gate import Gate
from warptune_tuner.gate.numpy_machine import NumpyMachine

WORKLOADS = {case.workload: case for case in ALL_CASES}
HEADER = {"device": "A card", "driver": "1.0", "commit": "abc"}


def needs(module):
    require(importlib.util.find_spec(module), f"needs {module}")


def record(case, tuned_us=100.0, peer_us=150.0, **more):
    return {
        **{"case": case, "workload": case.partition("-")[0], "sizes": {}, "bytes": 10**8, "commit": "abc"},
        **{"tuned_us": tuned_us, "default_us": 105.0, "precise_us": None, "estimate_us": 90.0, "copy_us": 95.0},
        **{"peers_us": dict.fromkeys(PEERS, peer_us), "tune_seconds": 6.0, "errors": {"tuned": 0.001}, "failures": {}},
        **more,
    }


def test_there_are_27_cases_and_a_workloads_name_picks_all_of_its_own():
    assert len({case.name for case in CASES}) == 27 and choose([]) == list(ALL_CASES)
    assert [case.load().sizes for case in choose(["add_rmsnorm", "add_rmsnorm-64"])] == [(1,), (64,), (8192,)]
    assert all(case.load().op.fast for case in CASES)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_pytorch_peers_compute_the_workload(workload):
    needs("torch")
    from benchmarks.gpu_bench.torch_peers import formula

    task, torch = WORKLOADS[workload].toy(), Torch(None, None, "eager")
    gate, eager = Gate(NumpyMachine(), task.op, task.sizes), torch.function(EAGER, workload, task)
    gate.load_most_informative()
    inputs = [torch.wrap(placed.buffer.memory, placed.buffer.dtype, placed.shape) for placed in gate.inputs]
    judge = Judge(gate)
    for function in (eager, partial(formula(workload), **eager.keywords)):
        gate.restore()
        results = function(*inputs)
        judge.peer_error(workload, torch, results)
    gate.restore()
    if len(NOT_COMPARABLE.get(workload, ())) < len(gate.results):
        with pytest.raises(ValueError, match="wrong"):
            judge.peer_error(workload, torch, [result.new_zeros(result.shape) for result in results])


def rehearse(capsys, *arguments):
    needs("torch")
    needs_compiler()
    before = sorted(FOLDER.glob("*"))
    status = main([*arguments, "--processes", "1", "--tune-seconds", "120"])
    printed = capsys.readouterr().out
    assert status == 0, printed
    assert sorted(FOLDER.glob("*")) == before
    return printed


def test_a_rehearsal_goes_through_every_phase_and_keeps_no_results(capsys):
    printed = rehearse(capsys, "small_row_sum", "--rehearse", "eager", "--trials", "1")
    [line] = [line for line in printed.splitlines() if line.startswith("small_row_sum: ")]
    assert all(name in line for name in ("tuned", "default", "copy", PLAIN, COMPILED, OVERLAPPED, EAGER))
    [line] = [line for line in printed.splitlines() if "one-block mapping" in line]
    assert "no figure" not in line and "time spent" in printed and "\n| overlap | 1 |" in printed


def test_each_measured_only_knob_is_timed_the_other_way():
    task = WORKLOADS["batchnorm"].load()
    space = Space(task.op, task.sizes, TARGETS["h100-sxm"])
    from_default = switches.flipped(space, space.default)
    assert {"overlap", "release", "reverse"} <= from_default.keys()
    assert all(any(knob in measured_only(k) for k in other.kernels) for knob, other in from_default.items())

    released = from_default["release"]
    assert "overlap" not in switches.flipped(space, released)  # `release` holds it on
    times = switches.on_and_off(released, 10.0, {"release": 12.0, "reverse": 11.0})
    assert times == {"release": {"on": 10.0, "off": 12.0}, "reverse": {"on": 11.0, "off": 10.0}}
    text = switches.summary([record("batchnorm", switches_us=times), record("full_sum")])
    assert "| release | 1 | 1 | 0 | 1.200 | 1.20, batchnorm |" in text and "| reverse | 1 | 0 | 1 | 0.909 |" in text


@pytest.mark.long
def test_a_rehearsal_of_every_case(capsys):
    assert f"{len(ALL_CASES)} of {len(ALL_CASES)} cases" in rehearse(capsys, "--rehearse", "eager", "--defaults")


@pytest.mark.long
def test_inductor_takes_each_peers_options(capsys):
    assert (
        f"{OVERLAPPED} "
        in rehearse(capsys, "odd_width_add", "--rehearse", "--trials", "1").split("odd_width_add: tuned")[1]
    )


def test_results_are_saved_after_each_case_and_a_later_run_resumes_from_them(tmp_path):
    first = Results(tmp_path / "a", "h200", HEADER, [tmp_path / "a"])
    first.add(record("rope-8192"))
    first.add(record("full_sum", peers_us={EAGER: 1.0}))
    first.add_trials({"case": "rope-8192", "trials": []})
    saved = json.loads((tmp_path / "a/h200.json").read_text())
    assert saved["device"] == "A card" and [case["case"] for case in saved["cases"]] == ["full_sum", "rope-8192"]

    resumed = Results(tmp_path / "b", "h200", HEADER, [tmp_path / "b", tmp_path / "a"])
    assert resumed.is_done("rope-8192", PEERS) and resumed.is_done("full_sum", [EAGER])
    assert not resumed.is_done("full_sum", PEERS) and not resumed.is_done("batchnorm", [])

    later = Results(tmp_path / "a", "h200", {**HEADER, "commit": "def"}, [tmp_path / "a"])
    assert not later.is_done("rope-8192", PEERS)
    later.add(record("full_sum"))
    assert [case["commit"] for case in later.document()["cases"]] == ["def", "abc"]
    assert [run["case"] for run in read_runs(tmp_path / "a/h200.trials.jsonl.gz")] == ["rope-8192"]


def test_a_new_run_adds_to_the_stored_trials_of_its_case(tmp_path):
    stored = read_cases(FOLDER / "h200.trials.jsonl.gz")
    for time_us in (1.0, 2.0):
        run = {**stored["full_sum"], "trials": [{"time_us": time_us}]}
        Results(tmp_path, "h200", HEADER, [FOLDER]).add_trials(run)
    stored["full_sum"]["trials"] += [{"time_us": 1.0}, {"time_us": 2.0}]
    assert read_cases(tmp_path / "h200.trials.jsonl.gz") == stored


def test_a_resumed_run_repeats_a_case_only_for_what_it_could_still_get(tmp_path):
    results = Results(tmp_path, "h200", HEADER, [])
    results.add(record("full_sum", peers_us={}, failures={CUPY: "wrong", COMPILED: NOT_WARMED}))
    results.add(record("batchnorm", tuned_us=None))
    assert results.is_done("full_sum", [CUPY]) and not results.is_done("full_sum", [COMPILED])
    assert results.is_done("batchnorm", PEERS, tuned=False) and not results.is_done("batchnorm", PEERS)


@pytest.mark.long
def test_default_schedules_are_timed_beside_the_peers_that_are_not_tuned(capsys):
    printed = rehearse(capsys, "odd_width_add", "--rehearse", "eager", "--defaults")
    [line] = [line for line in printed.splitlines() if line.startswith("odd_width_add: ")]
    assert PLAIN in line and EAGER in line and "tuned" not in line and OVERLAPPED not in line


def test_the_report_holds_each_target_against_the_figures():
    good = [record("rope-8192"), record("batchnorm", 140.0, 200.0, default_us=140.0, model_pick_ratio=1.05)]
    assert [goal.met for goal in report.goals(good)] == [True, True, True, True, None, None, None, True, True, True]
    akg = {"akg_us": {"one_block": 3000.0, "outer_blocks": 200.0}, "default_us": 200.0, "tune_seconds": 21.0}
    bad = report.goals([record("small_row_sum", 125.0, 120.0, model_pick_ratio=1.2, **akg)])
    assert [goal.met for goal in bad] == [False, False, False, False, None, True, False, False, False, False]
    assert bad[0].found == "0 of 1; not small_row_sum (0.96)"
    real = record("unit_vectors", peers_us={EAGER: 50.0, PLAIN: 150.0, OVERLAPPED: 140.0})
    assert [(goal.found, goal.met) for goal in report.goals([real]) if goal.met is not None] == [("1.40", True)]
    assert report.goals([record("rope-8192", 2.25, 2.0)])[0].met


def test_the_report_and_the_chart_can_be_made_again_from_a_results_file(tmp_path):
    needs("matplotlib")
    path = tmp_path / "h200.json"
    path.write_text(json.dumps({**HEADER, "cases": [record("rope-8192", failures={"cupy": "out of\nmemory"})]}))
    assert main(["--report", str(path)]) == 0
    text = path.with_suffix(".md").read_text()
    assert f"| rope-8192 | 100.0 | 105.0 | - | 95.0 |{' 150.0 |' * len(PEERS)} 0.95 | 1.50 | 6.0 |" in text
    assert "rope-8192, cupy: out of" in text and "Not measured: small_row_sum" in text
    assert "rope-8192" in path.with_suffix(".svg").read_text()


def test_an_unknown_case_is_refused_by_name(capsys):
    assert main(["rmsnrom", "--commit", "abc"]) == 2
    assert "no case is called 'rmsnrom'" in capsys.readouterr().err
