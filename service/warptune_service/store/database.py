"""Connections and transactions that behave alike on SQLite and PostgreSQL, and bringing a schema up to date."""

from __future__ import annotations

import contextlib
import json
import select
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic_core
import sqlalchemy as sa

import warptune_migrations

from ..errors import Refusal, Unavailable
from ..settings import Settings
from . import listing

_MIGRATION_LOCK = int.from_bytes(b"warptune", "big")
_MIGRATION_WAIT_SECONDS = 60


class Database:
    """`read` and `write` raise `Unavailable` for every fault that waiting might cure."""

    def __init__(self, settings: Settings) -> None:
        self.url = settings.url
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # A process frozen inside a transaction must lose its locks by the time that it is given up for dead.
        self.idle_seconds = max(settings.expiry_seconds, 5.0)
        timeout = settings.db_timeout_seconds
        self.connect_args: dict[str, Any] = {}
        if not self.is_sqlite:
            defaults = {
                "connect_timeout": max(2, round(timeout)),
                "tcp_user_timeout": 15_000,
                "keepalives_idle": 5,
                "keepalives_interval": 5,
                "application_name": "warptune",
            }
            self.connect_args = {name: value for name, value in defaults.items() if name not in self.url.query}
        self.engine = sa.create_engine(
            self.url,
            isolation_level="AUTOCOMMIT",  # a read is then one round trip; `write` opens its own transaction
            connect_args={"timeout": timeout} if self.is_sqlite else self.connect_args,
            pool_size=5,
            max_overflow=10,
            pool_timeout=timeout,
            pool_use_lifo=True,
            hide_parameters=True,
            json_deserializer=_from_json,
        )
        sa.event.listen(self.engine, "connect", self._prepare)
        if not self.is_sqlite:
            sa.event.listen(self.engine, "checkout", _drop_if_closed)

    def __str__(self) -> str:
        return str(self.url.database) if self.is_sqlite else self.url.set(query={}).render_as_string()

    def _prepare(self, connection: Any, _record: object) -> None:
        if self.is_sqlite:
            connection.execute("PRAGMA foreign_keys = ON")
        else:
            connection.execute(f"SET idle_in_transaction_session_timeout = {round(self.idle_seconds * 1000)}")
            connection.commit()

    @contextlib.contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.TimeoutError:
            raise Unavailable("every connection is in use") from None
        except sa.exc.DBAPIError as error:
            damaged = type(error.orig) is sqlite3.DatabaseError
            if not (isinstance(error, sa.exc.OperationalError) or error.connection_invalidated or damaged):
                raise
            code = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None) or ""
            cause = str(error.orig).strip().partition("\n")[0]
            raise Unavailable(f"{self}: {cause}", code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "53100"))) from None

    @contextlib.contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.read() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="READ COMMITTED")
            with connection.begin():
                if self.is_sqlite:  # upgrading a read lock later would fail without waiting
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    def revision(self) -> str | None:
        """The schema's revision, or None for an empty database. Refuses one from a newer release."""
        with self.read() as connection:
            return self._revision(connection)

    def _revision(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table("alembic_version"):
            return None
        revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if revision not in (None, warptune_migrations.HEAD) and revision not in warptune_migrations.revisions():
            detail = (
                f"the database {self} has schema revision {revision}, which is from a newer release (this one knows "
                f"up to {warptune_migrations.HEAD}); it was left untouched: upgrade warptune"
            )
            raise Refusal(409, "newer_database", detail)
        return revision

    def upgrade(self) -> None:
        """Safe from several processes at once: the first to get the lock does the work, in one transaction."""
        if self.is_sqlite:
            folder = Path(str(self.url.database)).parent
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise Unavailable(f"cannot make {folder}: {error.strerror}") from None
        deadline = time.monotonic() + _MIGRATION_WAIT_SECONDS
        while True:
            try:
                return self._upgrade()
            except Unavailable as error:  # SQLite does not wait for the lock that a change of journal mode needs
                if "database is locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _upgrade(self) -> None:
        current = self.revision() == warptune_migrations.HEAD
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        if current:
            return
        try:
            with self.write() as connection:
                if not self.is_sqlite:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '2min'")
                self._revision(connection)
                warptune_migrations.upgrade(connection)
                listing.rebuild(connection)
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise Refusal(409, "migration_failed", f"cannot set up {self}, which is unchanged: {cause}") from None

    def close(self) -> None:
        self.engine.dispose()


def _from_json(text: str | bytes) -> Any:
    try:
        return pydantic_core.from_json(text)
    except ValueError:  # twice as fast as the standard library, but it refuses half a surrogate pair
        return json.loads(text)


def _drop_if_closed(connection: Any, _record: object, _proxy: object) -> None:
    """An idle connection has something to read only if the server has closed it. Cheaper than a ping."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    if poll.poll(0):
        raise sa.exc.DisconnectionError


def now(connection: sa.Connection) -> sa.ColumnElement[float]:
    """The database's clock, the only one that all machines share."""
    if connection.dialect.name == "sqlite":
        return sa.literal_column("((julianday('now') - 2440587.5) * 86400.0)", sa.Double)
    return sa.literal_column("date_part('epoch', clock_timestamp())", sa.Double)


def insert(connection: sa.Connection, table: sa.Table) -> Any:
    """An INSERT that takes ON CONFLICT."""
    return getattr(sa.dialects, connection.dialect.name).insert(table)


def describe(settings: Settings) -> str:
    """The database and its state, without creating or changing it."""
    with contextlib.closing(Database(settings)) as database:
        if database.is_sqlite and not Path(str(database.url.database)).exists():
            return f"{database} (made on first use)"
        revision = database.revision()
        pending = "" if revision == warptune_migrations.HEAD else "; upgraded on next use"
        return f"{database} ({f'schema revision {revision}' if revision else 'empty'}{pending})"
