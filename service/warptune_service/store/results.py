"""Ops and their results. Each job's winners are kept; one for each op, target and sizes stands as the best."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from warptune import wire
from warptune_compiler.errors import ScheduleError
from warptune_compiler.op import Sizes
from warptune_tuner.records import Result
from warptune_tuner.store import supersedes

from .database import now
from .jobs import sizes_key
from .paging import Row, Rows, page
from .tables import IS_BEST, ops, results

_RELATED = 300
_COLUMNS = [results.c[name] for name in ("seq", "op", "target", "sizes", "stale", "stale_for", "reply")]
_RESULTS = sa.select(*_COLUMNS, results.c.job, results.c.evidence)


def get_op(connection: sa.Connection, key: str) -> Row | None:
    return connection.execute(sa.select(ops).where(ops.c.key == key)).first()


def op_keys(connection: sa.Connection, among: Collection[str] | None) -> Sequence[str]:
    query = sa.select(ops.c.key).order_by(ops.c.seq)
    return connection.scalars(query if among is None else query.where(ops.c.key.in_(among))).all()


def op_page(connection: sa.Connection, limit: int, cursor: str | None) -> Rows:
    return page(connection, sa.select(ops.c.seq, ops.c.key, ops.c.name, ops.c.created_at), ops.c.seq, limit, cursor)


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


def history(connection: sa.Connection, key: str, target: str | None, limit: int, cursor: str | None) -> Rows:
    query = _RESULTS.where(results.c.op == key, results.c.standing != "unused")
    return page(connection, query.where(results.c.target == target) if target else query, results.c.seq, limit, cursor)


def of_jobs(connection: sa.Connection, job_ids: Sequence[str]) -> Sequence[Row]:
    return connection.execute(_RESULTS.where(results.c.job.in_(job_ids)).order_by(results.c.seq)).all()


def _slot(key: str, target: str, sizes: Sizes) -> sa.ColumnElement[bool]:
    return sa.and_(results.c.op == key, results.c.target == target, results.c.sizes == sizes_key(sizes), IS_BEST)


def best(connection: sa.Connection, key: str, target: str, sizes: Sizes) -> Result | None:
    found = readable(connection.scalars(sa.select(results.c.record).where(_slot(key, target, sizes))).all())
    return found[0] if found else None


def related(connection: sa.Connection, key: str, structure: str) -> list[Result]:
    latest = sa.select(results.c.record).where(IS_BEST).order_by(results.c.seq.desc()).limit(_RELATED)
    own = connection.scalars(latest.where(results.c.op == key)).all()
    alike = connection.scalars(latest.where(results.c.structure == structure, results.c.op != key)).all()
    return readable([*own, *alike])


def readable(stored: Iterable[Mapping[str, Any]]) -> list[Result]:
    """Leaves out records in a format that this release does not know."""
    found = []
    for record in stored:
        try:
            found.append(Result.from_json(record))
        except ScheduleError:
            continue
    return found


def save(connection: sa.Connection, job_id: str, result: Result) -> None:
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


def row_values(job_id: str, result: Result, standing: str, created_at: float) -> dict[str, Any]:
    record, moment = result.to_json(), datetime.fromtimestamp(created_at, UTC)
    own = {"sizes": {}, "size_values": result.sizes, "stale": False, "job": job_id, "created_at": moment}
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
        "reply": wire.ResultReply.model_validate(record | own).model_dump_json(exclude={"sizes", "stale"}),
        "record": record,
    }


def records(connection: sa.Connection, seqs: Collection[int]) -> dict[int, dict[str, Any]]:
    query = sa.select(results.c.seq, results.c.record).where(results.c.seq.in_(seqs))
    return {row.seq: row.record for row in connection.execute(query)}


def unjudged(connection: sa.Connection, generator: str, limit: int, cursor: str | None) -> Rows:
    """Results whose `stale` was worked out for another generator, newest first."""
    return page(connection, _RESULTS.where(results.c.stale_for != generator), results.c.seq, limit, cursor)


def maybe_stale(connection: sa.Connection, generator: str, target: str | None, limit: int, cursor: str | None) -> Rows:
    query = _RESULTS.where(IS_BEST, results.c.stale | (results.c.stale_for != generator))
    return page(connection, query.where(results.c.target == target) if target else query, results.c.seq, limit, cursor)


def set_stale(connection: sa.Connection, verdicts: Mapping[int, bool], generator: str) -> None:
    for seq, stale in sorted(verdicts.items()):
        connection.execute(results.update().where(results.c.seq == seq).values(stale=stale, stale_for=generator))
