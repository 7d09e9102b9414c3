"""The progress display of `Job.wait` and `warptune tune`, on standard error."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn


def printable(text: object) -> str:
    """Others' text, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


class _Display:
    """One job has one bar. Several share one, with a bar for each that is running and a line for each that ends."""

    def __init__(self, jobs: int) -> None:
        name, note = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
        columns = (name, BarColumn(), MofNCompleteColumn(), note, TimeElapsedColumn())
        self.bars = Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=5)
        self._all = self.bars.add_task("all", total=jobs, note="jobs") if jobs > 1 else None
        self._tasks: dict[str, TaskID] = {}
        self._ended: set[str] = set()
        self._reasons: set[str] = set()

    def show(self, job: Mapping[str, Any]) -> None:
        id, state, done = job["id"], printable(job["state"]), job.get("trials_done") or 0
        label = printable(job.get("name") or id).replace("\n", " ")[:40]
        if self._all is None or state == "running":
            if id not in self._tasks:
                self._tasks[id] = self.bars.add_task(label, note="")
            total = done if state == "done" else job.get("trials_total")  # a search may stop before its limit
            self.bars.update(self._tasks[id], description=label, completed=done, total=total, note=f"trials, {state}")
        elif id in self._tasks:
            self.bars.remove_task(self._tasks.pop(id))
        self.bars.start()  # only now, so that a refused job leaves no empty bar
        if self._all is not None and state not in ("queued", "running") and id not in self._ended:
            self._ended.add(id)
            self.bars.advance(self._all)
            self._say(f"{label}: {state} after {done:,} trial{'s' * (done != 1)}")
        if (waiting := job.get("waiting")) and waiting not in self._reasons:
            self._reasons.add(waiting)
            self._say(f"{label}: {printable(waiting)}")

    def _say(self, text: str) -> None:
        self.bars.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(jobs: int = 1) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Gives a function to call with a job's JSON whenever it is fetched. `jobs` is how many there will be."""
    display = _Display(jobs)
    try:
        yield display.show
    finally:
        if display.bars.live.is_started:
            display.bars.stop()
