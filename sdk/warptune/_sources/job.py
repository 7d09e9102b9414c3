"""A tuning job on the service."""

from __future__ import annotations

import contextlib
import math
import numbers
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from warptune_compiler.core.errors import ArgumentError, JobError, ServiceError

from .._results import Result
from .refusals import Unreachable

if TYPE_CHECKING:
    from .http import Connection

LONGEST_PAUSE = 0.5
LONGEST_OUTAGE = 60.0
_LEAST_REQUEST_TIME = 0.5


def job_path(id: str) -> str:
    if not str(id).strip("."):
        raise ArgumentError(f"{id!r} is not a job's id")
    return f"/v1/jobs/{quote(str(id), safe='', errors='replace')}"


class Job:
    """A job as it was when last fetched; `refresh`, `wait` and `cancel` bring it up to date."""

    id: str
    op: str
    name: str
    state: str
    mode: str
    target: str
    worker: str | None
    trials_done: int
    results: list[Result]
    error: str | None

    def __init__(self, connection: Connection, data: Any, joined: bool = False) -> None:
        self._connection = connection
        self.joined = joined  # `submit` found this job already queued or running
        self._update(data)

    def _update(self, data: Any) -> Self:
        if not isinstance(data, dict) or not all(isinstance(data.get(name), str) for name in ("id", "state")):
            raise ServiceError(f"the reply from {self._connection.url} is not a job")
        self._data = data
        for name in Job.__annotations__:
            setattr(self, name, data.get(name))
        self.results = [Result(result) for result in data.get("results") or () if isinstance(result, dict)]
        return self

    def json(self) -> dict[str, Any]:
        """Every field, as the service sent it."""
        return self._data

    def refresh(self) -> Self:
        return self._update(self._connection.fetch("GET", job_path(self.id)))

    def cancel(self) -> Self:
        """Stop the job. One that has ended stays as it is."""
        return self._update(self._connection.fetch("POST", f"{job_path(self.id)}/cancel"))

    def trials(self) -> Iterator[dict[str, Any]]:
        return self._connection.items(f"{job_path(self.id)}/trials")

    def wait(self, timeout: float | None = None, progress: bool | Callable[[Self], object] | None = None) -> Self:
        """Block until the job is done. Raises JobError if it failed or was cancelled, and TimeoutError.

        `progress` shows a bar (by default, on a terminal or in a notebook), or is called after each poll.
        The job goes on after a timeout, and the wait outlasts a minute without the service.
        """
        if timeout is not None and (not isinstance(timeout, numbers.Real) or math.isnan(timeout)):
            raise ArgumentError(f"timeout= must be a number of seconds or None, but is {timeout!r:.60}")
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with contextlib.ExitStack() as stack:
            if progress is True or (progress is None and _is_watched()):
                from ..progress import progress_bar

                show = stack.enter_context(progress_bar())
                self._follow(deadline, lambda job: show(job._data))
            else:
                self._follow(deadline, progress or (lambda job: None))
        if self.state == "failed":
            raise JobError(f"job {self.id} failed: {self.error}")
        if self.state == "cancelled":
            raise JobError(f"job {self.id} was cancelled")
        return self

    def _follow(self, deadline: float, report: Callable[[Self], object]) -> None:
        pause, heard = 0.05, time.monotonic()
        while not self._ended:
            why, asked = None, 0.0
            patience = min(max(deadline - time.monotonic(), _LEAST_REQUEST_TIME), self._connection.patience)
            try:
                self._update(self._connection.fetch("GET", job_path(self.id), patience))
                why, heard = self._data.get("waiting"), time.monotonic()
            except Unreachable as error:
                if time.monotonic() - heard > LONGEST_OUTAGE:
                    raise
                why, asked = str(error), min(error.retry_after, LONGEST_OUTAGE)
            if self._ended:
                break
            report(self)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {self.id} is still {self.state}" + (f": {why}" if why else ""))
            time.sleep(max(0.0, min(max(pause, asked), deadline - time.monotonic())))
            pause = min(pause * 1.5, LONGEST_PAUSE)
        report(self)

    @property
    def _ended(self) -> bool:
        return self.state in ("done", "failed", "cancelled")

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.state}, {self.trials_done} trials>"


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
