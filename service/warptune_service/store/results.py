"""Results. Each job's winners are kept; one for each op, target and sizes stands as the best."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from warptune_compiler.core.errors import ScheduleError
from warptune_compiler.graph.op import Sizes
from warptune_tuner.records import Winner
from warptune_tuner.store import supersedes

from . import listing
from .database import now
from .ops import tagged
from .paging import Row, Rows, page, position
from .tables import IS_BEST, ops, results, sizes_key

_RELATED = 300
_COLUMNS = [
    results.c[name] for name in ["seq", "job", "op", "target", "sizes", "stale", "stale_for", "created_at", "record"]
]
_RESULTS = sa.select(*_COLUMNS)


def bests(connection: sa.Connection, keys: Collection[str]) -> Sequence[Row]:
    """A row for each best result of these ops, with the op's `key` and `size_names`. An op with none has one row of
    nulls, so a single query also tells a miss from an unknown key."""
    count = 1 << (len(keys) - 1).bit_length()  # few distinct statements, so that they stay prepared
    padded = [*keys, *[""] * (count - len(keys))]
    return connection.execute(_bests_query(count), {f"key{n}": key for n, key in enumerate(padded)}).all()


@functools.cache
def _bests_query(count: int) -> sa.Select[Any]:
    joined = ops.outerjoin(results, sa.and_(results.c.op == ops.c.key, IS_BEST))
    wanted = ops.c.key.in_([sa.bindparam(f"key{n}", type_=ops.c.key.type) for n in range(count)])
    return sa.select(ops.c.key, ops.c.size_names, *_COLUMNS).select_from(joined).where(wanted)


def count_bests(connection: sa.Connection, keys: Collection[str]) -> dict[tuple[str, str], int]:
    """By key and evidence."""
    groups = results.c.op, results.c.evidence
    query = sa.select(*groups, sa.func.count()).where(results.c.op.in_(keys), IS_BEST).group_by(*groups)
    return {(key, evidence): count for key, evidence, count in connection.execute(query)}


def history(connection: sa.Connection, key: str, target: str | None, limit: int, cursor: str | None) -> Rows:
    query = _RESULTS.where(results.c.op == key, results.c.standing != "unused")
    return page(connection, query.where(results.c.target == target) if target else query, results.c.seq, limit, cursor)


def of_jobs(connection: sa.Connection, job_ids: Sequence[str]) -> Sequence[Row]:
    return connection.execute(_RESULTS.where(results.c.job.in_(job_ids)).order_by(results.c.seq)).all()


def _slot(key: str, target: str, sizes: Sizes) -> sa.ColumnElement[bool]:
    return sa.and_(results.c.op == key, results.c.target == target, results.c.sizes == sizes_key(sizes), IS_BEST)


def best(connection: sa.Connection, key: str, target: str, sizes: Sizes) -> Winner | None:
    found = readable(connection.scalars(sa.select(results.c.record).where(_slot(key, target, sizes))).all())
    return found[0] if found else None


def related(connection: sa.Connection, key: str, structure: str) -> list[Winner]:
    latest = sa.select(results.c.record).where(IS_BEST).order_by(results.c.seq.desc()).limit(_RELATED)
    own = connection.scalars(latest.where(results.c.op == key)).all()
    alike = connection.scalars(latest.where(results.c.structure == structure, results.c.op != key)).all()
    return readable([*own, *alike])


def readable(stored: Iterable[Mapping[str, Any]]) -> list[Winner]:
    """Leaves out records in a format that this release does not know."""
    found = []
    for record in stored:
        try:
            found.append(Winner.from_json(record))
        except ScheduleError:
            continue
    return found


def save(connection: sa.Connection, job_id: str, result: Winner) -> None:
    """Safe to repeat, for when a commit's reply is lost."""
    # Two jobs of one op take turns here. The weaker lock lets foreign-key checks through.
    connection.execute(sa.select(ops.c.seq).where(ops.c.key == result.op).with_for_update(key_share=True))
    if connection.scalar(sa.select(results.c.seq).filter_by(job=job_id, sizes=sizes_key(result.sizes))):
        return
    slot = _slot(result.op, result.target, result.sizes)
    outranked = (
        result.evidence == "estimated" and connection.scalar(sa.select(results.c.evidence).where(slot)) == "measured"
    )
    wins = not outranked and supersedes(result, best(connection, result.op, result.target, result.sizes))
    if wins:
        connection.execute(results.update().where(slot).values(standing="former"))
    created_at = connection.execute(sa.select(now(connection))).scalar_one()
    connection.execute(results.insert().values(row_values(job_id, result, "best" if wins else "unused", created_at)))
    if wins:
        listing.note_best(connection, result.op, result.target, sizes_key(result.sizes))


def row_values(job_id: str, result: Winner, standing: str, created_at: float) -> dict[str, Any]:
    copied = ("op", "target", "structure", "evidence", "strategy", "time_us", "estimate_us", "default_us", "copy_us")
    return {
        **{name: getattr(result, name) for name in copied},
        "job": job_id,
        "sizes": sizes_key(result.sizes),
        "standing": standing,
        "stale": False,
        "stale_for": result.generator,
        "least_bytes": result.least_bytes,
        "created_at": created_at,
        "record": result.to_json(),
    }


def unjudged(connection: sa.Connection, generator: str, limit: int, cursor: str | None) -> Rows:
    """Results whose `stale` was worked out for another generator, newest first."""
    return page(connection, _RESULTS.where(results.c.stale_for != generator), results.c.seq, limit, cursor)


def maybe_stale(
    connection: sa.Connection, generator: str, target: str | None, tag: str | None, limit: int, cursor: str | None
) -> Rows:
    """Bests that are stale, or that have no verdict for this generator, newest first."""
    filters: list[Any] = [results.c.standing == "best"]
    if target:
        filters.append(results.c.target == target)
    if tag is not None:
        filters.append(results.c.op.in_(tagged(tag)))
    # Three ranges of `ix_results_verdict`. Sorting by the bare `seq` would tempt the planner to walk the whole table.
    seq, judged = (results.c.seq + 0).label("seq"), results.c.stale_for
    if (last := position(limit, cursor)) is not None:
        filters.append(seq < sa.literal(last, sa.BigInteger))
    ranges = judged < generator, judged > generator, (judged == generator) & (results.c.stale == sa.true())
    found = sa.union_all(*(sa.select(seq).where(part, *filters) for part in ranges)).subquery()
    newest = connection.scalars(sa.select(found.c.seq).order_by(found.c.seq.desc()).limit(limit + 1)).all()
    return page(connection, _RESULTS.where(results.c.seq.in_(newest)), results.c.seq, limit, None)


def set_stale(connection: sa.Connection, rows: Iterable[Row], verdicts: Mapping[int, bool], generator: str) -> None:
    """`verdicts` are by `seq`. SQLite may give a deleted row's `seq` to a new one, so the job must match too."""
    for row in sorted(rows, key=lambda row: row.seq):
        if row.seq in verdicts:
            same = (results.c.seq == row.seq) & (results.c.job == row.job)
            connection.execute(results.update().where(same).values(stale=verdicts[row.seq], stale_for=generator))
            listing.note_verdict(connection, row.seq)
