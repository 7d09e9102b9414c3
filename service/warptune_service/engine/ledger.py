"""One claimed job's view of the database: the tuner's `JobStore`. Writes check the job's epoch and outlast outages."""

from __future__ import annotations

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from warptune_compiler.core.errors import ScheduleError
from warptune_compiler.graph.op import Sizes
from warptune_tuner.records import Evidence, Trial, Winner

from ..errors import Unavailable
from ..store import jobs, results
from ..store.database import Database
from ..store.jobs import Fenced
from ..store.paging import Row
from ..store.tables import sizes_of

log = logging.getLogger(__name__)

Value = TypeVar("Value")
Work = Callable[[sa.Connection], Value]


class Patient:
    """Repeats a transaction while the database is unavailable, for `seconds` at most. Raises `Fenced` on `stop`."""

    def __init__(self, database: Database, stop: threading.Event, seconds: float) -> None:
        self._database, self.stop, self._seconds = database, stop, seconds

    def read(self, work: Work[Value]) -> Value:
        return self._repeat(self._database.read, work)

    def write(self, work: Work[Value]) -> Value:
        return self._repeat(self._database.write, work)

    def _repeat(
        self, begin: Callable[[], contextlib.AbstractContextManager[sa.Connection]], work: Work[Value]
    ) -> Value:
        deadline = time.monotonic() + self._seconds
        for attempt in itertools.count():
            if self.stop.is_set():
                break
            try:
                with begin() as connection:
                    return work(connection)
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise
                if attempt % 60 == 0:
                    log.warning("waiting for the database", extra={"cause": str(error)})
                self.stop.wait(0.5)
        raise Fenced


class JobLedger:
    def __init__(self, database: Patient, job: Row) -> None:
        self._db, self._job = database, job
        self._number: int = job.trials_done
        self.waiting: str | None = None  # why, until the next trial or result

    def _write(self, work: Work[None], waiting: str | None = None) -> None:
        def fenced(connection: sa.Connection) -> None:
            jobs.fence(connection, self._job)
            if waiting != self.waiting:
                jobs.set_waiting(connection, self._job.id, waiting)
            work(connection)

        self._db.write(fenced)
        self.waiting = waiting

    def set_waiting(self, reason: str | None) -> None:
        self._write(lambda connection: None, reason)

    def job_trials(self, sizes: Sizes) -> Sequence[Trial]:
        return _readable(self._db.read(lambda connection: jobs.own_trials(connection, self._job, sizes)))

    def earlier_trials(self, sizes: Sizes, evidence: Evidence) -> Sequence[Trial]:
        mode = "measure" if evidence == "measured" else "estimate"
        return _readable(self._db.read(lambda connection: jobs.others_trials(connection, self._job, sizes, mode)))

    def related(self, sizes: Sizes, structure: str) -> Sequence[Winner]:
        return self._db.read(lambda connection: results.related(connection, self._job.op, structure))

    def best(self, sizes: Sizes) -> Winner | None:
        return self._db.read(lambda connection: results.best(connection, self._job.op, self._job.target, sizes))

    def record(self, trial: Trial) -> None:
        self._write(lambda connection: jobs.add_trial(connection, self._job, self._number, trial))
        self._number += 1

    def reject(self, trial: Trial) -> None:
        self._write(lambda connection: jobs.replace_trial(connection, self._job, trial))

    def save(self, result: Winner) -> None:
        self._write(lambda connection: results.save(connection, self._job.id, result))

    def cancelled(self) -> bool:
        return not self._db.read(lambda connection: jobs.holds(connection, self._job))

    def check(self) -> None:
        if self.cancelled():
            raise Fenced

    def finished_sizes(self) -> set[Sizes]:
        rows = self._db.read(lambda connection: results.of_jobs(connection, [self._job.id]))
        return {sizes_of(row.sizes) for row in rows}

    def end(self, error: str | None) -> None:
        self._write(lambda connection: jobs.end(connection, self._job.id, "failed" if error else "done", error))


def _readable(records: Iterable[Mapping[str, Any]]) -> list[Trial]:
    found = []
    for record in records:
        with contextlib.suppress(ScheduleError):  # written by a newer release
            found.append(Trial.from_json(record))
    return found
