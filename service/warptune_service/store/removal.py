"""Deleting ops and pruning jobs. A dry run only counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from warptune.wire import ENDED

from . import ops
from .paging import Row
from .tables import IS_UNUSED, jobs, op_names, op_tags, results, trials
from .tables import ops as ops_table

_BATCH = 5000  # values in one IN list; both databases limit a statement's parameters


@dataclass(frozen=True)
class Removed:
    jobs: int
    active_jobs: int
    trials: int
    results: int


def delete_ops(connection: sa.Connection, keys: Sequence[str], dry_run: bool) -> Removed:
    """Active jobs go too. Once their rows are locked no worker is in mid-write, and its next write is fenced."""
    if not dry_run:
        ops.lock(connection, keys)
    doomed = _jobs(connection, jobs.c.op.in_(keys), dry_run)
    ids = [job.id for job in doomed]
    removed = Removed(
        trials=_remove(connection, trials.c.job, ids, dry_run),
        results=_remove(connection, results.c.op, keys, dry_run),
        jobs=_remove(connection, jobs.c.id, ids, dry_run),
        active_jobs=sum(job.state not in ENDED for job in doomed),
    )
    for column in (op_tags.c.op, op_names.c.op, ops_table.c.key):
        _remove(connection, column, keys, dry_run)
    return removed


def prune_jobs(connection: sa.Connection, before: float, dry_run: bool) -> Removed:
    """Jobs that ended before this time, their trials, and those of their results that never were the best."""
    old = jobs.c.ended_at < before  # an active job has none
    if dry_run:  # from indexes alone, since a page shows it
        totals = sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(jobs.c.trials_done), 0)).where(old)
        job_count, trial_count = connection.execute(totals).one()
        of_old_job = sa.exists().where(jobs.c.id == results.c.job, old)
        unused = sa.select(sa.func.count()).select_from(results).where(IS_UNUSED, of_old_job)
        return Removed(job_count, 0, trial_count, connection.execute(unused).scalar_one())
    ids = [job.id for job in _jobs(connection, old, dry_run)]
    return Removed(
        trials=_remove(connection, trials.c.job, ids, dry_run),
        results=_remove(connection, results.c.job, ids, dry_run, IS_UNUSED),
        jobs=_remove(connection, jobs.c.id, ids, dry_run),
        active_jobs=0,
    )


def _jobs(connection: sa.Connection, condition: sa.ColumnElement[bool], dry_run: bool) -> Sequence[Row]:
    query = sa.select(jobs.c.id, jobs.c.state).where(condition).order_by(jobs.c.seq)
    return connection.execute(query if dry_run else query.with_for_update()).all()


def _remove(
    connection: sa.Connection, column: sa.Column[Any], values: Sequence[str], dry_run: bool, *conditions: Any
) -> int:
    total = 0
    for start in range(0, len(values), _BATCH):
        chosen = sa.and_(column.in_(values[start : start + _BATCH]), *conditions)
        if dry_run:
            total += connection.execute(sa.select(sa.func.count()).where(chosen)).scalar_one()
        else:
            total += connection.execute(column.table.delete().where(chosen)).rowcount
    return total
