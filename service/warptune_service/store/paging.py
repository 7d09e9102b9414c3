"""Keyset paging: a page costs the same wherever it lies, and rows that arrive meanwhile shift nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from warptune.wire import MAX_PAGE

from ..errors import Refusal

CURSOR_PATTERN = r"^[0-9]{1,18}$"

Row = sa.Row
Rows = tuple[Sequence[Row], str | None]
"""A page, and the cursor of the next."""


def position(limit: int, cursor: str | None) -> int | None:
    if not 1 <= limit <= MAX_PAGE:
        raise Refusal(422, "invalid_request", f"limit is {limit}; it must be from 1 to {MAX_PAGE:,}")
    if cursor is not None and not re.fullmatch(CURSOR_PATTERN, cursor):
        raise Refusal(422, "invalid_request", "cursor must be the `next` of an earlier page")
    return None if cursor is None else int(cursor)


def slice_of(rows: Sequence[Row], limit: int, cursor: str | None) -> Rows:
    """A page of a list that is short enough to read whole."""
    start = position(limit, cursor) or 0
    return rows[start : start + limit], str(start + limit) if start + limit < len(rows) else None


def page(
    connection: sa.Connection,
    query: sa.Select[Any],
    column: sa.Column[int],
    limit: int,
    cursor: str | None,
    newest_first: bool = True,
) -> Rows:
    if (last := position(limit, cursor)) is not None:
        bound = sa.literal(last, sa.BigInteger)
        query = query.where(column < bound if newest_first else column > bound)
    rows = connection.execute(query.order_by(column.desc() if newest_first else column).limit(limit + 1)).all()
    return rows[:limit], str(getattr(rows[limit - 1], column.name)) if len(rows) > limit else None
