"""Workers, their heartbeats, and the GPU models that they have brought."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import sqlalchemy as sa

from warptune_compiler.core.targets import Target

from .database import insert, now
from .paging import Row
from .tables import jobs, targets, workers

_KEEP_SECONDS = 86_400
_TARGETS = sa.select(targets)
_PROFILE_FIELDS = {field.name for field in fields(Target)}


def register_target(connection: sa.Connection, target: Target) -> None:
    statement = insert(connection, targets).values(name=target.name, profile=asdict(target))
    connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"profile": asdict(target)}))


def registered_targets(connection: sa.Connection) -> dict[str, Target]:
    return {
        row.name: Target(**{name: value for name, value in row.profile.items() if name in _PROFILE_FIELDS})
        for row in connection.execute(_TARGETS)
    }


def beat(connection: sa.Connection, identity: Mapping[str, Any], expiry: float) -> None:
    times = {"heartbeat_at": now(connection), "expires_at": now(connection) + expiry}
    statement = insert(connection, workers).values(**identity, **times, started_at=now(connection))
    connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=times))


def mark_stopped(connection: sa.Connection, ids: Sequence[str]) -> None:
    connection.execute(workers.update().where(workers.c.id.in_(ids)).values(expires_at=0))


def live(connection: sa.Connection) -> Sequence[Row]:
    """Oldest first, each with the `job` that it is running."""
    job = sa.select(jobs.c.id).where(jobs.c.state == "running", jobs.c.worker == workers.c.id).limit(1)
    query = sa.select(workers, job.scalar_subquery().label("job")).where(workers.c.expires_at > now(connection))
    return connection.execute(query.order_by(workers.c.started_at, workers.c.id)).all()


def presumed_alive(connection: sa.Connection, trust_expiry: bool) -> sa.Select[Any]:
    """Their ids. Without `trust_expiry`, only a worker that is known to have stopped counts as dead."""
    return sa.select(workers.c.id).where(workers.c.expires_at > (now(connection) if trust_expiry else 0))


def neighbours(connection: sa.Connection, pid_space: str) -> Sequence[Row]:
    query = sa.select(workers.c.id, workers.c.pid).where(workers.c.pid_space == pid_space, workers.c.expires_at > 0)
    return connection.execute(query).all()


def forget_old(connection: sa.Connection) -> None:
    connection.execute(workers.delete().where(workers.c.heartbeat_at < now(connection) - _KEEP_SECONDS))
