"""Database calls from the event loop, each with a deadline so that a hung database gives 503 and not silence."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import anyio
import sqlalchemy as sa

from .errors import Unavailable
from .settings import Settings
from .store.database import Database

Key = TypeVar("Key")
Value = TypeVar("Value")

_BATCH = 64


async def blocking(
    seconds: float, call: Callable[..., Value], *arguments: Any, limiter: anyio.CapacityLimiter | None = None
) -> Value:
    with anyio.move_on_after(seconds):
        return await anyio.to_thread.run_sync(call, *arguments, abandon_on_cancel=True, limiter=limiter)
    raise Unavailable(f"no answer in {seconds:g} s")


class Batcher(Generic[Key, Value]):
    """Answers all waiting callers with one query at a time.

    A caller is only ever answered by a query that began after it asked, so nothing is out of date, as it could be
    with a cache; yet the cost of a query is shared the more widely the busier the server is. It has a connection
    and a thread to itself, so slow requests cannot starve it.
    """

    def __init__(self, load: Callable[[sa.Connection, Sequence[Key]], Value], settings: Settings) -> None:
        self._load, self._seconds = load, settings.db_timeout_seconds
        self._database, self._thread = Database(settings), anyio.CapacityLimiter(1)
        self._waiting: list[tuple[Key, asyncio.Future[Value]]] = []
        self._serving: asyncio.Task[None] | None = None

    def get(self, key: Key) -> asyncio.Future[Value]:
        future: asyncio.Future[Value] = asyncio.get_running_loop().create_future()
        self._waiting.append((key, future))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())  # starts after the other requests that are ready
        return future

    async def _serve(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_BATCH], self._waiting[_BATCH:]
            try:
                value = await self._answer([key for key, _ in batch])
            except Exception as error:
                failed, self._waiting = batch + self._waiting, []  # the rest would only wait as long again
                for _, future in failed:
                    if not future.done():
                        future.set_exception(error)
            else:
                for _, future in batch:
                    if not future.done():
                        future.set_result(value)

    async def _answer(self, keys: Sequence[Key]) -> Value:
        def query() -> Value:
            with self._database.read() as connection:
                return self._load(connection, keys)

        if self._database.is_sqlite:  # its readers wait for no writer, and take less time than waking a thread
            return query()
        return await blocking(self._seconds, query, limiter=self._thread)

    def close(self) -> None:
        self._database.close()
