"""The dashboard's reads: results to search and sort, and all of a job's trials at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from .paging import Row
from .tables import IS_ACTIVE, IS_BEST, jobs, ops, results, trials

_COST = sa.func.nullif(sa.func.coalesce(results.c.time_us, results.c.estimate_us), 0, type_=sa.Double)
_STANDING = sa.case((results.c.stale, "stale"), else_=results.c.evidence)

FIGURES: dict[str, sa.ColumnElement[Any]] = {
    "time": _COST,
    "bandwidth": results.c.least_bytes / _COST,
    "share": results.c.copy_us / _COST,
    "gain": results.c.default_us / _COST,
}
SORTS = {"name": sa.func.lower(ops.c.name), "target": results.c.target, "tuned": results.c.seq, **FIGURES}
STANDINGS = ("measured", "estimated", "stale")


@dataclass(frozen=True)
class Filters:
    text: str = ""  # each word is part of the op's name, shape or strategy, or the start of its key
    target: str = ""
    standing: str = ""


def count_bests(connection: sa.Connection) -> Sequence[Row]:
    """How many best results there are for each target, evidence and staleness."""
    groups = results.c.target, results.c.evidence, results.c.stale
    return connection.execute(sa.select(*groups, sa.func.count().label("total")).where(IS_BEST).group_by(*groups)).all()


def count_active_jobs(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(jobs).where(IS_ACTIVE)).scalar_one()


def count_matches(connection: sa.Connection, filters: Filters) -> int:
    return connection.execute(_matching(filters, sa.func.count())).scalar_one()


def page_of_bests(
    connection: sa.Connection, filters: Filters, sort: str, descending: bool, offset: int, limit: int
) -> list[Row]:
    order: list[Any] = [sa.nulls_last(SORTS[sort].desc() if descending else SORTS[sort].asc()), results.c.seq]
    if sort in FIGURES:  # an estimate is never ranked among measurements
        order = [results.c.stale, results.c.evidence.desc(), *order]
    # Sorting ids alone keeps the sort small.
    ids = connection.scalars(_matching(filters, results.c.seq).order_by(*order).offset(offset).limit(limit)).all()
    columns = [column for column in results.c if column.name != "record"]
    query = sa.select(ops.c.name, ops.c.shape, ops.c.size_names, *columns).join_from(results, ops)
    return sorted(connection.execute(query.where(results.c.seq.in_(ids))), key=lambda row: ids.index(row.seq))


def job_spec(connection: sa.Connection, job: str) -> dict[str, Any]:
    return connection.execute(sa.select(jobs.c.spec).where(jobs.c.id == job)).scalar_one()


def trial_points(connection: sa.Connection, job: str, sizes: str | None) -> Sequence[Row]:
    """Trials in order, without their records: reading 5,000 of those would take most of a page's time."""
    cost = sa.func.coalesce(trials.c.time_us, trials.c.estimate_us).label("cost")
    query = sa.select(trials.c.number, trials.c.sizes, trials.c.outcome, trials.c.strategy, cost).filter_by(job=job)
    query = query if sizes is None else query.where(trials.c.sizes == sizes)
    return connection.execute(query.order_by(trials.c.number)).all()


def trial_records(connection: sa.Connection, job: str, numbers: Iterable[int]) -> dict[int, dict[str, Any]]:
    query = sa.select(trials.c.number, trials.c.record).where(trials.c.job == job, trials.c.number.in_(list(numbers)))
    return {row.number: row.record for row in connection.execute(query.order_by(trials.c.number))}


def latest_sizes(connection: sa.Connection, job: str) -> str | None:
    query = sa.select(trials.c.sizes).where(trials.c.job == job).order_by(trials.c.number.desc()).limit(1)
    return connection.scalar(query)


def _matching(filters: Filters, column: Any) -> sa.Select[Any]:
    query = sa.select(column).select_from(results.join(ops)).where(IS_BEST)
    for word in filters.text.split()[:8]:
        named = ops.c.name.icontains(word, autoescape=True) | ops.c.name.contains(word, autoescape=True)
        other = results.c.op.startswith(word, autoescape=True) if len(word) > 5 else sa.false()
        described = (column.icontains(word, autoescape=True) for column in (ops.c.shape, results.c.strategy))
        query = query.where(sa.or_(named, other, *described))
    if filters.target:
        query = query.where(results.c.target == filters.target)
    if filters.standing:
        query = query.where(_STANDING.in_([filters.standing]))
    return query
