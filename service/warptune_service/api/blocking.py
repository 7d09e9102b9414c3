"""Database calls from the event loop, each with a deadline so that a hung database gives 503 and not silence."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import anyio

from ..errors import Unavailable

Key = TypeVar("Key")
Value = TypeVar("Value")

_BATCH = 64


async def blocking(seconds: float, call: Callable[..., Value], *arguments: Any) -> Value:
    with anyio.move_on_after(seconds):
        return await anyio.to_thread.run_sync(functools.partial(call, *arguments), abandon_on_cancel=True)
    raise Unavailable(f"no answer in {seconds:g} s")


class Batcher(Generic[Key, Value]):
    """Answers all waiting callers with one query on one thread.

    A caller is only ever answered by a query that began after it asked, so nothing is out of date, as it could be
    with a cache; yet the cost of a query is shared the more widely the busier the server is.
    """

    def __init__(self, load: Callable[[Sequence[Key]], Value], seconds: float) -> None:
        self._load, self._seconds = load, seconds
        self._waiting: queue.SimpleQueue[tuple[Key, asyncio.Future[Value]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="batcher", daemon=True).start()

    async def get(self, key: Key) -> Value:
        future: asyncio.Future[Value] = asyncio.get_running_loop().create_future()
        self._waiting.put((key, future))
        try:
            async with asyncio.timeout(self._seconds):
                return await future
        except TimeoutError:
            raise Unavailable(f"no answer in {self._seconds:g} s") from None

    def _serve(self) -> None:
        while first := self._waiting.get():
            batch = [first]
            while len(batch) < _BATCH and not self._waiting.empty():
                if (following := self._waiting.get()) is None:
                    return
                batch.append(following)
            outcome: Value | Exception
            try:
                outcome = self._load([key for key, _ in batch])
            except Exception as error:
                outcome = error
            for loop in {future.get_loop() for _, future in batch}:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(_settle, [f for _, f in batch if f.get_loop() is loop], outcome)

    def close(self) -> None:
        self._waiting.put(None)


def _settle(futures: Sequence[asyncio.Future[Any]], outcome: object) -> None:
    for future in futures:
        if future.done():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
