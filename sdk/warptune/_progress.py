"""A job's progress bar, on standard error."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


def printable(text: object) -> str:
    """Others' text, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


@contextmanager
def progress_bar() -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Gives a function to call with the job's JSON whenever it is fetched."""
    name, state = (
        TextColumn("{task.description}", markup=False),
        TextColumn("trials, {task.fields[state]}", markup=False),
    )
    columns = (name, BarColumn(), MofNCompleteColumn(), state, TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=5)
    task = bar.add_task("", total=None)
    said: set[str] = set()

    def show(job: Mapping[str, Any]) -> None:
        done = job.get("trials_done") or 0
        # The total is a limit, and a search may stop before it.
        total = done if job["state"] == "done" else job.get("trials_total")
        label = printable(job.get("name") or job["id"]).replace("\n", " ")[:40]
        bar.update(task, description=label, completed=done, total=total, state=printable(job["state"]))
        bar.start()  # only now, so that a refused job leaves no empty bar
        if (waiting := job.get("waiting")) and waiting not in said:
            said.add(waiting)
            bar.console.print(f"{label}: {printable(waiting)}", markup=False, highlight=False, emoji=False)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
