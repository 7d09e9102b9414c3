"""Jobs and their trials.

Each change of owner raises a job's epoch, and a worker's writes hold only while the epoch is the one that it claimed.
That is all that stops a cancelled job, and a worker that wakes to find itself replaced.
"""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from warptune_compiler.graph.op import Sizes
from warptune_tuner.records import Trial

from ..specs import Submitted
from . import ops
from .database import insert, now
from .listing import note_names
from .paging import Row, Rows, page
from .tables import IS_ACTIVE, jobs, sizes_key, trials

_SUMMARY = sa.select(*(column for column in jobs.c if column.name != "spec"))
_REUSABLE_TRIALS = 10_000


class Fenced(Exception):
    """The job is no longer this worker's."""


@dataclass(frozen=True)
class Terms:
    """What, beside the op and its sizes, makes two submissions the same job."""

    target: str
    mode: str
    trials: int
    seconds: float | None
    seed: int
    sampler: str


def find_or_add(
    connection: sa.Connection, spec: Submitted, terms: Terms, priority: int, tags: Iterable[str] = ()
) -> tuple[Row, bool]:
    """The active job for this submission, locked, and whether it is new. A new one has no workflow yet."""
    ops.register(connection, spec, tags)  # its lock keeps an equal submission out until we commit
    fingerprint = hashlib.sha256(json.dumps([spec.key, spec.combinations, asdict(terms)]).encode()).hexdigest()
    if job := connection.execute(
        _SUMMARY.where(jobs.c.fingerprint == fingerprint, IS_ACTIVE).with_for_update()
    ).first():
        note_names(connection, spec.key)
        return job, False
    note_names(connection, spec.key)
    new = jobs.insert().values(
        id=uuid.uuid4().hex,
        fingerprint=fingerprint,
        op=spec.key,
        name=spec.name,
        spec=spec.document,
        size_names=spec.size_names,
        combinations=spec.combinations,
        priority=priority,
        state="queued",
        epoch=0,
        attempts=0,
        trials_done=0,
        created_at=now(connection),
        **asdict(terms),
    )
    return connection.execute(new.returning(*_SUMMARY.selected_columns)).one(), True


def get(connection: sa.Connection, job_id: str, lock: bool = False) -> Row | None:
    query = _SUMMARY.where(jobs.c.id == job_id)
    return connection.execute(query.with_for_update() if lock else query).first()


def listing(
    connection: sa.Connection, limit: int, cursor: str | None, state: str | None, op: str | None, tag: str | None
) -> Rows:
    filters = [column == value for column, value in ((jobs.c.state, state), (jobs.c.op, op)) if value is not None]
    if tag is not None:
        filters.append(jobs.c.op.in_(ops.tagged(tag)))
    return page(connection, _SUMMARY.where(*filters), jobs.c.seq, limit, cursor)


def existing(connection: sa.Connection, ids: Collection[str]) -> set[str]:
    return set(connection.scalars(sa.select(jobs.c.id).where(jobs.c.id.in_(ids))))


def count_queued(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(jobs.c.state == "queued")).scalar_one()


def count_by_state(connection: sa.Connection) -> dict[str, int]:
    return {
        row[0]: row[1] for row in connection.execute(sa.select(jobs.c.state, sa.func.count()).group_by(jobs.c.state))
    }


def longest_wait(connection: sa.Connection) -> float:
    query = sa.select(now(connection) - sa.func.min(jobs.c.created_at)).where(jobs.c.state == "queued")
    return connection.scalar(query) or 0.0


def orphans(connection: sa.Connection, alive: sa.Select[Any], lock: bool = False) -> Sequence[Row]:
    query = _SUMMARY.where(jobs.c.state == "running", jobs.c.worker.not_in(alive))
    return connection.execute(query.with_for_update(skip_locked=True) if lock else query).all()


def held_by(connection: sa.Connection, worker: str) -> Sequence[Row]:
    return connection.execute(
        _SUMMARY.where(jobs.c.state == "running", jobs.c.worker == worker).with_for_update()
    ).all()


def active_with_workflow(connection: sa.Connection, workflows: Sequence[str]) -> Sequence[Row]:
    query = _SUMMARY.where(IS_ACTIVE, jobs.c.workflow.in_(workflows)).order_by(jobs.c.seq)
    return connection.execute(query.with_for_update()).all()


def _move(job_id: str, **values: Any) -> sa.Update:
    values = {"epoch": jobs.c.epoch + 1, "error": None, **values}
    return jobs.update().where(jobs.c.id == job_id, IS_ACTIVE).values(**values)


def requeue(connection: sa.Connection, job_id: str, workflow: str, priority: int) -> None:
    connection.execute(_move(job_id, state="queued", worker=None, workflow=workflow, priority=priority))


def claim(connection: sa.Connection, job_id: str, worker: str, workflow: str | None) -> Row:
    """Take an active job that the caller has locked. The row comes back whole, with the new epoch."""
    started = sa.func.coalesce(jobs.c.started_at, now(connection))
    values = {"worker": worker, "workflow": workflow, "attempts": jobs.c.attempts + 1, "started_at": started}
    return connection.execute(_move(job_id, state="running", **values).returning(jobs)).one()


def end(connection: sa.Connection, job_id: str, state: str, error: str | None = None) -> None:
    """Leaves a job that has already ended as it is."""
    connection.execute(_move(job_id, state=state, error=error, ended_at=now(connection)))


def set_waiting(connection: sa.Connection, job_id: str, reason: str | None) -> None:
    """Why a running job makes no progress. Until the job ends, `error` has no other use."""
    connection.execute(jobs.update().where(jobs.c.id == job_id).values(error=reason))


def holds(connection: sa.Connection, job: Row, lock: bool = False) -> bool:
    query = sa.select(jobs.c.epoch).where(jobs.c.id == job.id)
    return bool(connection.scalar(query.with_for_update() if lock else query) == job.epoch)


def fence(connection: sa.Connection, job: Row) -> None:
    """Begin each of a worker's transactions with this: the job cannot change hands until the transaction ends."""
    if not holds(connection, job, lock=True):
        raise Fenced


def add_trial(connection: sa.Connection, job: Row, number: int, trial: Trial) -> None:
    """Safe to repeat, for when a commit's reply is lost."""
    row = insert(connection, trials).values(
        job=job.id, number=number, worker=job.worker, created_at=now(connection), **trial_values(trial)
    )
    connection.execute(row.on_conflict_do_nothing())
    connection.execute(jobs.update().where(jobs.c.id == job.id).values(trials_done=number + 1))


def replace_trial(connection: sa.Connection, job: Row, trial: Trial) -> None:
    """Overwrite the job's trial of the same sizes and schedule, which keeps its number."""
    own = sa.select(trials.c.number, trials.c.record).filter_by(job=job.id, sizes=sizes_key(trial.sizes))
    schedule = trial.schedule.to_json()
    numbers = [row.number for row in connection.execute(own) if row.record["schedule"] == schedule]
    same = (trials.c.job == job.id) & trials.c.number.in_(numbers)
    connection.execute(trials.update().where(same).values(**trial_values(trial)))


def trial_values(trial: Trial) -> dict[str, Any]:
    copied = {name: getattr(trial, name) for name in ("reused", "outcome", "strategy", "time_us", "estimate_us")}
    return {**copied, "sizes": sizes_key(trial.sizes), "record": trial.to_json()}


def trial_page(connection: sa.Connection, job_id: str, limit: int, cursor: str | None) -> Rows:
    query = sa.select(trials).where(trials.c.job == job_id)
    return page(connection, query, trials.c.number, limit, cursor, newest_first=False)


def own_trials(connection: sa.Connection, job: Row, sizes: Sizes) -> Sequence[dict[str, Any]]:
    query = sa.select(trials.c.record).where(trials.c.job == job.id, trials.c.sizes == sizes_key(sizes))
    return connection.scalars(query.order_by(trials.c.number)).all()


def others_trials(connection: sa.Connection, job: Row, sizes: Sizes, mode: str) -> Sequence[dict[str, Any]]:
    """The latest trials of the same op, target and sizes, oldest first, without those that only repeat a figure."""
    query = (
        sa.select(trials.c.record)
        .join(jobs, jobs.c.id == trials.c.job)
        .where(jobs.c.op == job.op, jobs.c.target == job.target, jobs.c.mode == mode, jobs.c.id != job.id)
        .where(trials.c.sizes == sizes_key(sizes), ~trials.c.reused | (trials.c.outcome != "ok"))
        .order_by(jobs.c.seq.desc(), trials.c.number.desc())
    )
    return connection.scalars(query.limit(_REUSABLE_TRIALS)).all()[::-1]
