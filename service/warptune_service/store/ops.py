"""Ops, the names under which they were submitted, and their tags."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from warptune.wire import MAX_NAME
from warptune_compiler.core.errors import Problem

from ..errors import Refusal, not_found
from ..specs import Submitted
from .database import insert, now
from .paging import Row, Rows, page
from .tables import op_names, op_tags, ops

KEY_LENGTH = 32
_AMBIGUOUS_SHOWN = 5


def lock(connection: sa.Connection, keys: Iterable[str]) -> None:
    """Submitting and deleting one op take turns. SQLite has one writer anyway.

    Locking the op's row could deadlock: a worker locks its job and then the op, and these two need the other order.
    """
    if connection.dialect.name == "postgresql":
        for key in sorted(keys):
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(int(key[:15], 16), sa.BigInteger))))


def register(connection: sa.Connection, spec: Submitted, tags: Iterable[str]) -> None:
    """Note a submission: the op, its name with this spec, and its tags. Locks the op until the transaction ends."""
    lock(connection, [spec.key])
    _check_name(connection, spec)
    described = {"size_names": spec.size_names, "shape": spec.shape, "spec": spec.document}
    first = insert(connection, ops).values(key=spec.key, name=spec.name, created_at=now(connection), **described)
    connection.execute(first.on_conflict_do_nothing())
    name = spec.name[:MAX_NAME]
    named = insert(connection, op_names).values(op=spec.key, name=name, **described)
    connection.execute(named.on_conflict_do_update(index_elements=["op", "name"], set_=described))
    for tag in tags:
        earlier = connection.scalar(sa.select(op_tags.c.combinations).filter_by(tag=tag, op=spec.key)) or []
        values = {"name": name, "combinations": sorted({tuple(sizes) for sizes in (*earlier, *spec.combinations)})}
        tagged = insert(connection, op_tags).values(tag=tag, op=spec.key, **values)
        connection.execute(tagged.on_conflict_do_update(index_elements=["tag", "op"], set_=values))


def _check_name(connection: sa.Connection, spec: Submitted) -> None:
    """A longer name that was stored before there was a limit can still be tuned again."""
    if len(spec.name) > MAX_NAME:
        stored = get_named(connection, spec.key, spec.name)
        if stored is None or stored.spec.get("name") != spec.name:
            detail = f"the name has {len(spec.name):,} characters; the limit is {MAX_NAME}"
            raise Refusal(422, "invalid_spec", detail, [Problem("name", detail)])


def full_key(connection: sa.Connection, prefix: str) -> str | None:
    """The key of the stored op that starts with this. Refuses a prefix that several have."""
    if not re.fullmatch(f"[0-9a-f]{{1,{KEY_LENGTH}}}", prefix := prefix.strip().lower()):
        return None
    starts = ops.c.key.between(prefix.ljust(KEY_LENGTH, "0"), prefix.ljust(KEY_LENGTH, "f"))
    query = sa.select(ops.c.key, ops.c.name).where(starts).order_by(ops.c.key).limit(_AMBIGUOUS_SHOWN + 1)
    found = connection.execute(query).all()
    if len(found) > 1:
        shown = ", ".join(f"{row.key} ({row.name[:40]})" for row in found[:_AMBIGUOUS_SHOWN])
        more = " and more" if len(found) > _AMBIGUOUS_SHOWN else ""
        raise Refusal(409, "ambiguous_op", f"several keys start with {prefix}: {shown}{more}; give more digits")
    return found[0].key if found else None


def get(connection: sa.Connection, key: str) -> Row | None:
    return connection.execute(sa.select(ops).where(ops.c.key == key)).first()


def find(connection: sa.Connection, prefix: str) -> Row:
    """The op that a user's key or prefix means."""
    key = full_key(connection, prefix)
    if key is None or (op := get(connection, key)) is None:
        raise not_found("op", prefix)
    return op


def get_named(connection: sa.Connection, key: str, name: str) -> Row | None:
    """The latest submission of the op under this name."""
    return connection.execute(sa.select(op_names).filter_by(op=key, name=name[:MAX_NAME])).first()


def under_first_name(connection: sa.Connection, keys: Collection[str]) -> dict[str, Row]:
    """By key, the latest submission under the op's first name. Submitting that again changes no name's spec."""
    query = sa.select(op_names).where(op_names.c.op.in_(keys)).order_by(op_names.c.seq.desc())
    return {row.op: row for row in connection.execute(query)}


def listing(
    connection: sa.Connection, limit: int, cursor: str | None, tag: str | None, keys: Collection[str] | None = None
) -> Rows:
    """Newest first. With a tag, each op is described as under the name that it was tagged with, and has the
    `combinations` of sizes that were submitted under the tag."""
    query: sa.Select = sa.select(ops)
    if tag is not None:
        described = [op_names.c[name] for name in ("name", "size_names", "shape", "spec")]
        named = (op_names.c.op == op_tags.c.op) & (op_names.c.name == op_tags.c.name)
        query = sa.select(ops.c.seq, ops.c.key, ops.c.created_at, *described, op_tags.c.combinations)
        query = query.select_from(op_tags.join(ops).join(op_names, named)).where(op_tags.c.tag == tag)
    return page(connection, query if keys is None else query.where(ops.c.key.in_(keys)), ops.c.seq, limit, cursor)


def names_of(connection: sa.Connection, keys: Collection[str]) -> dict[str, list[str]]:
    """By key, oldest first."""
    query = sa.select(op_names.c.op, op_names.c.name).where(op_names.c.op.in_(keys))
    return _grouped(connection, query.order_by(op_names.c.seq))


def tags_of(connection: sa.Connection, keys: Collection[str]) -> dict[str, list[str]]:
    """By key."""
    query = sa.select(op_tags.c.op, op_tags.c.tag).where(op_tags.c.op.in_(keys))
    return _grouped(connection, query.order_by(op_tags.c.tag))


def _grouped(connection: sa.Connection, pairs: sa.Select[str, str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for key, value in connection.execute(pairs):
        found[key].append(value)
    return found


def tagged(tag: str) -> sa.Select[Any]:
    """The keys of a tag's ops, as a subquery."""
    return sa.select(op_tags.c.op).where(op_tags.c.tag == tag)


def tag_sizes(connection: sa.Connection) -> Sequence[Row]:
    """Each `tag`, with its number of `ops`."""
    query = sa.select(op_tags.c.tag, sa.func.count().label("ops")).group_by(op_tags.c.tag)
    return connection.execute(query.order_by(op_tags.c.tag)).all()


def has_tag(connection: sa.Connection, tag: str) -> bool:
    return connection.scalar(tagged(tag).limit(1)) is not None


def untag(connection: sa.Connection, tag: str, keys: Collection[str] | None) -> int:
    """Take the tag off these ops, or off all. Returns how many had it."""
    rows = op_tags.delete().where(op_tags.c.tag == tag)
    return connection.execute(rows if keys is None else rows.where(op_tags.c.op.in_(keys))).rowcount
