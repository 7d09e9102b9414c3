"""A pytest plugin that keeps each test's outcome in a file as it ends, so that a run that was cut short can resume."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest

from warptune_runtime.paths import write_atomically

OUT_OF_TIME = 75  # the exit code of a run that left work for a later one: EX_TEMPFAIL

Entries = dict[str, dict[str, str]]  # by test: its latest outcome, and the commit of that


def read(path: Path) -> Entries:
    return json.loads(path.read_text()) if path.exists() else {}


def choose(tests: list[str], entries: Entries, commit: str, smoke: bool) -> list[str]:
    """Those with no outcome at this commit; first, one case of each test function that has never passed.

    A smoke test is those first ones alone.
    """
    passed = {test.partition("[")[0] for test, entry in entries.items() if entry["outcome"] == "passed"}
    waiting = [test for test in tests if entries.get(test, {}).get("commit") != commit]
    firsts = {test.partition("[")[0]: test for test in reversed(tests)}
    new = [test for test in waiting if (function := test.partition("[")[0]) not in passed and firsts[function] == test]
    return new if smoke else list(dict.fromkeys(new + waiting))


class Journal:
    def __init__(self, config: pytest.Config) -> None:
        self._path, self._commit, self._smoke = config.option.journal, config.option.commit, config.option.smoke
        self._is_worker = hasattr(config, "workerinput")
        # A worker that replaces a crashed one must choose the same tests as the others did.
        self._before: Entries = config.workerinput["journal"] if self._is_worker else read(self._path)
        self._entries = dict(self._before)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["journal"] = self._before

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_name = {item.nodeid: item for item in items}
        items[:] = [by_name[test] for test in choose(list(by_name), self._before, self._commit, self._smoke)]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self._is_worker and (report.when == "call" or not report.passed):
            self._entries[report.nodeid] = {"commit": self._commit, "outcome": report.outcome}
            if not write_atomically(self._path, json.dumps(self._entries, indent=0, sort_keys=True).encode()):
                raise OSError(f"cannot write {self._path}")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=Path, help="keep outcomes in this file, and leave out what it has at --commit")
    parser.addoption("--commit", help="what to record as the commit")
    parser.addoption("--smoke", action="store_true", help="run one case of each test that has never passed")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.journal:
        config.pluginmanager.register(Journal(config))
