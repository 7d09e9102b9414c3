import importlib.util
import subprocess
import sys

import pytest

from benchmarks import gpu_visit
from benchmarks.cases import Case
from benchmarks.gpu_bench.__main__ import main as bench
from benchmarks.gpu_bench.ahead import programs_of
from harness import journal
from harness.fleet import ROOT
from harness.needs import require
from warptune_compiler.core.targets import TARGETS
from warptune_runtime import nvrtc

SUITE = """
import os, pytest

@pytest.mark.parametrize("n", range(3))
def test_many(n):
    assert n != 1

def test_crash():
    os._exit(1)

def test_last():
    pass
"""


def test_tests_resume_from_their_journal_even_past_a_crashed_worker(tmp_path):
    (tmp_path / "test_it.py").write_text(SUITE)
    path = tmp_path / "checks.json"

    def run(*options):
        before = journal.read(path)
        command = [
            sys.executable,
            "-m",
            "pytest",
            tmp_path,
            "--rootdir",
            tmp_path,
            "--disable-plugin-autoload",
            "-p",
            "xdist.plugin",
            "-n1",
            "-p",
            journal.__name__,
        ]
        subprocess.run([*command, f"--journal={path}", "--commit=a", *options], cwd=ROOT, capture_output=True)
        return {
            test.split("::")[1]: entry["outcome"] for test, entry in journal.read(path).items() if test not in before
        }

    assert run("--smoke") == {"test_many[0]": "passed", "test_crash": "failed", "test_last": "passed"}
    assert run() == {"test_many[1]": "failed", "test_many[2]": "passed"}


def test_after_a_change_what_never_passed_runs_first():
    tests = ["old[0]", "old[1]", "broken", "new[0]", "new[1]"]
    entries = {"old[1]": {"commit": "a", "outcome": "passed"}, "broken": {"commit": "a", "outcome": "failed"}}
    assert journal.choose(tests, entries, "b", smoke=True) == ["broken", "new[0]"]
    assert journal.choose(tests, entries, "b", smoke=False) == ["broken", "new[0]", "old[0]", "old[1]", "new[1]"]
    assert journal.choose(tests, entries, "a", smoke=False) == ["new[0]", "old[0]", "new[1]"]


def test_what_was_compiled_ahead_needs_no_compiler(monkeypatch):
    assert bench(["odd_width_add", "--ahead", "h200"]) == 0
    monkeypatch.setattr(nvrtc, "_compile", lambda *arguments: pytest.fail("it was not in the cache"))
    programs = programs_of(Case("odd_width_add"), TARGETS["h200"])
    assert {launch.name[:9] for program in programs for launch in program.launches} == {"gate_pass", "warptune_"}
    assert all(nvrtc.compile_program(program).image for program in programs)


@pytest.mark.long
def test_a_rehearsed_visit_takes_every_step(capfd):
    require(importlib.util.find_spec("torch"), "needs PyTorch")
    assert gpu_visit.main(["odd_width_add", "--rehearse", "eager", "--seconds", "1200"]) == 0
    printed = capfd.readouterr().out
    assert "smoke test: done\ndefault schedules: done\ntuning: done\nthe other tests: done\n" in printed
    assert "odd_width_add: default" in printed and "odd_width_add: tuned" in printed
