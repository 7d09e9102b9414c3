"""Keeps the `listing` table, which the dashboard searches and sorts, in step with the results and the ops' names.

A search for part of a word must read every best result. These rows are a tenth of the size of those in `results`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ..figures import TRUST, figures
from .tables import IS_BEST, listing, op_names, ops, results, sizes_of

_BATCH = 1000  # ops
_BESTS = sa.select(*(column for column in results.c if column.name != "record")).where(IS_BEST)


def note_best(connection: sa.Connection, key: str, target: str, sizes: str) -> None:
    """After a new best was stored, with its op's row locked."""
    slot = sa.and_(results.c.op == key, results.c.target == target, results.c.sizes == sizes)
    connection.execute(listing.delete().where(listing.c.seq.in_(sa.select(results.c.seq).where(slot))))
    connection.execute(listing.insert(), _rows(connection, [key], slot))


def note_names(connection: sa.Connection, key: str) -> None:
    """After a submission, which may have named the op anew. Call it after locking a job: workers lock in that order."""
    connection.execute(sa.select(ops.c.seq).where(ops.c.key == key).with_for_update(key_share=True))
    stored = {row.seq: row.words for row in connection.execute(sa.select(listing).where(listing.c.op == key))}
    for row in _rows(connection, [key]):
        if stored.get(row["seq"]) != row["words"]:
            connection.execute(listing.update().where(listing.c.seq == row["seq"]).values(words=row["words"]))


def note_verdict(connection: sa.Connection, seq: int) -> None:
    """After a result's `stale` was written."""
    trust = sa.case((results.c.stale, "stale"), else_=results.c.evidence)
    rank = sa.select(sa.case({word: rank for rank, word in enumerate(TRUST)}, value=trust)).where(results.c.seq == seq)
    connection.execute(listing.update().where(listing.c.seq == seq).values(trust=rank.scalar_subquery()))


def rebuild(connection: sa.Connection) -> None:
    """After a migration, or anything else that writes results by itself."""
    connection.execute(listing.delete())
    keys = connection.scalars(sa.select(ops.c.key).order_by(ops.c.seq)).all()
    for start in range(0, len(keys), _BATCH):
        if rows := _rows(connection, keys[start : start + _BATCH]):
            connection.execute(listing.insert(), rows)


def words_of(named: Any, sizes: Sequence[int]) -> str:
    """What the table shows of an op under one of its names (a row of `op_names`), in the form that is searched."""
    values = (f"{name}={value}" for name, value in zip(named.size_names, sizes, strict=True))
    return " ".join(" ".join([named.name, named.shape, *values]).casefold().split())


def _rows(connection: sa.Connection, keys: Sequence[str], *conditions: Any) -> list[dict[str, Any]]:
    names = defaultdict(list)
    described = sa.select(op_names.c.op, op_names.c.name, op_names.c.shape, op_names.c.size_names)
    for named in connection.execute(described.where(op_names.c.op.in_(keys)).order_by(op_names.c.seq)):
        names[named.op].append(named)
    rows = []
    for row in connection.execute(_BESTS.where(results.c.op.in_(keys), *conditions).order_by(results.c.seq)):
        sizes = sizes_of(row.sizes)
        shown = figures(row, sizes)
        words = " ".join([*(words_of(named, sizes) for named in names[row.op]), row.target, row.strategy]).split()
        rows.append(
            {
                "seq": row.seq,
                "op": row.op,
                "target": row.target,
                "sizes": row.sizes,
                "trust": TRUST.index(shown.trust),
                **{name: getattr(shown, name) for name in ("time_us", "gbps", "share", "gain")},
                "name": names[row.op][0].name.casefold(),
                "words": f" {' '.join(dict.fromkeys(words))} ",
            }
        )
    return rows
