"""The progress display of `Job.wait` and `warptune tune`, on standard error."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


def printable(text: object) -> str:
    """Others' text, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


class _Lines:
    """A line for each job that ends, if there are several, and for each reason to wait."""

    def __init__(self, jobs: int) -> None:
        self._several = jobs > 1
        self._ended: set[str] = set()
        self._reasons: set[str] = set()

    def show(self, job: Mapping[str, Any]) -> None:
        id, state, done = job["id"], printable(job["state"]), job.get("trials_done") or 0
        if self._several and state not in ("queued", "running") and id not in self._ended:
            self._ended.add(id)
            self._say(f"{_label(job)}: {state} after {done:,} trial{'s' * (done != 1)}")
        if (waiting := job.get("waiting")) and waiting not in self._reasons:
            self._reasons.add(waiting)
            self._say(f"{_label(job)}: {printable(waiting)}")

    def close(self) -> None:
        pass

    def _say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


class _Bars(_Lines):
    """Below those lines, one job has one bar. Several share one, with another for each that is running."""

    def __init__(self, jobs: int) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

        super().__init__(jobs)
        name, note = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
        columns = (name, BarColumn(), MofNCompleteColumn(), note, TimeElapsedColumn())
        self._bars = Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=5)
        self._all = self._bars.add_task("all", total=jobs, note="jobs") if jobs > 1 else None
        self._tasks: dict[str, TaskID] = {}

    def show(self, job: Mapping[str, Any]) -> None:
        id, label, state, done = job["id"], _label(job), printable(job["state"]), job.get("trials_done") or 0
        if self._all is None or state == "running":
            if id not in self._tasks:
                self._tasks[id] = self._bars.add_task(label, note="")
            total = done if state == "done" else job.get("trials_total")  # a search may stop before its limit
            self._bars.update(self._tasks[id], description=label, completed=done, total=total, note=f"trials, {state}")
        elif id in self._tasks:
            self._bars.remove_task(self._tasks.pop(id))
        self._bars.start()  # only now, so that a refused job leaves no empty bar
        super().show(job)
        if self._all is not None:
            self._bars.update(self._all, completed=len(self._ended))

    def close(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()

    def _say(self, text: str) -> None:
        self._bars.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _label(job: Mapping[str, Any]) -> str:
    return printable(job.get("name") or job["id"]).replace("\n", " ")[:40]


@contextmanager
def progress_bar(jobs: int = 1) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Gives a function to call with a job's JSON whenever it is fetched. `jobs` is how many there will be."""
    display = _Bars(jobs) if importlib.util.find_spec("rich") else _Lines(jobs)  # warptune-client does without rich
    try:
        yield display.show
    finally:
        display.close()
