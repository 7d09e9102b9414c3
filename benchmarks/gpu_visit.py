"""Spend a short time on a GPU well. Every test and case is saved as it ends, and a later visit resumes.

1. A smoke test of what has never run on a GPU, while the peers compile.
2. Every case's default schedule, beside torch.compile and eager PyTorch.
3. Every case tuned, beside all the peers.
4. The rest of the GPU tests.
"""

from __future__ import annotations

import argparse
import fcntl
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.gpu_bench.results import FOLDER, current_commit
from harness import journal
from harness.journal import OUT_OF_TIME

JOURNAL = "checks.json"
SMOKE_SHARE = 0.25  # of the visit, at most
SHORTEST_STEP = 20  # seconds; a guess at what a step needs to get anything done


class Visit:
    def __init__(self, options: argparse.Namespace, out: Path) -> None:
        self._options, self._out = options, out
        self._commit = options.commit or ("a rehearsal" if options.rehearse else current_commit())
        self._deadline = time.monotonic() + options.seconds
        self.statuses: dict[str, int] = {}

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _start(self, module: str, *arguments: object) -> subprocess.Popen[bytes]:
        return subprocess.Popen([sys.executable, "-m", module, *map(str, arguments), f"--commit={self._commit}"])

    def _tests(self, seconds: float, *more: str) -> subprocess.Popen[bytes]:
        resuming = ["-p", journal.__name__, f"--journal={self._out / JOURNAL}", *more]
        if self._options.rehearse:
            return self._start("pytest", "tests/gpu", "-m", "gpu", "--collect-only", "-qq", *resuming)
        return self._start("tests.gpu.check", f"--seconds={seconds}", *resuming)

    def _bench(self, *more: object) -> subprocess.Popen[bytes]:
        rehearsal = [f"--rehearse={self._options.rehearse}"] if self._options.rehearse else []
        limits = ["--seconds", self._left, "--tune-seconds", self._options.tune_seconds]
        return self._start("benchmarks.gpu_bench", *self._options.cases, "--out", self._out, *limits, *rehearsal, *more)

    def run(self) -> None:
        self._out.mkdir(parents=True, exist_ok=True)
        if (FOLDER / JOURNAL).exists() and not (self._out / JOURNAL).exists():
            shutil.copy(FOLDER / JOURNAL, self._out)
        with tempfile.NamedTemporaryFile() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            smoke = self._tests(SMOKE_SHARE * self._options.seconds, "--smoke")
            defaults = self._bench("--defaults", "--lock", lock.name)
            self.statuses["smoke test"] = smoke.wait()
            fcntl.flock(lock, fcntl.LOCK_UN)
            self.statuses["default schedules"] = defaults.wait()
        for step, start in {"tuning": self._bench, "the other tests": lambda: self._tests(self._left)}.items():
            self.statuses[step] = start().wait() if self._left >= SHORTEST_STEP else OUT_OF_TIME

    def report(self) -> bool:
        """Says how far it came. True if nothing failed."""
        words = {0: "done", pytest.ExitCode.NO_TESTS_COLLECTED: "done", OUT_OF_TIME: "not finished; visit again"}
        for step, status in self.statuses.items():
            print(f"{step}: {words.get(status, 'FAILED')}")
        entries = journal.read(self._out / JOURNAL)
        outcomes = {test: entry["outcome"] for test, entry in entries.items() if entry["commit"] == self._commit}
        print(f"tests at {self._commit}: {dict(Counter(outcomes.values()))}")
        failed = [test for test, outcome in outcomes.items() if outcome == "failed"]
        for test in failed:
            print(f"FAILED {test}")
        return not failed and set(self.statuses.values()) <= set(words)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("cases", nargs="*", help="names of cases or workloads; all by default")
    add("--seconds", type=float, default=240, help="time limit of the visit")
    add("--tune-seconds", type=float, default=5, help="budget of the search, for each case")
    add("--out", type=Path, default=FOLDER, help="folder for the results; a visit resumes from it and from the default")
    add("--commit", help="what to record as the commit; by default git is asked")
    add("--rehearse", nargs="?", const="inductor", metavar="BACKEND", help="on the CPU: toy sizes, tests only listed")
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            visit = Visit(options, Path(scratch) if options.rehearse else options.out)
        except ValueError as error:
            parser.error(str(error))
        visit.run()
        return int(not visit.report())


if __name__ == "__main__":
    sys.exit(main())
