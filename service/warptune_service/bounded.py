"""Running the compiler for a request. Slow work moves to a child process, where it cannot stall other requests."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from warptune_runtime.errors import MachineError
from warptune_tuner import deadline
from warptune_tuner.evaluators.child import Child, ChildFailure, retrying

from .errors import Refusal

Value = TypeVar("Value")

INLINE_SECONDS = 0.25  # of CPU; meant to be near the cost of starting a child, but not measured
MAX_WAITING = 16

_inline = threading.Lock()
_children = threading.Semaphore(2)
_waiting = threading.Semaphore(MAX_WAITING)
_refused: deque[bytes] = deque(maxlen=256)  # digests of the latest calls that passed the limit


def bounded(doing: str, function: Callable[..., Value], *arguments: Any, apart: bool = False) -> Value:
    """`function(*arguments)`, or `TooSlow` past the compiler's time limit. `doing` names the work in that error.

    The function is a module's own and only computes. Its arguments and result must pickle, so pass documents and not
    ops. `apart` skips the first try in this process.
    """
    digest = hashlib.sha256(pickle.dumps((function, arguments))).digest()
    if not apart and digest not in _refused:
        # One at a time: more threads would be no faster, and would crowd out the event loop.
        with _inline, contextlib.suppress(deadline.TooSlow):
            return deadline.limited(doing, lambda: function(*arguments), seconds=INLINE_SECONDS)
    if not _waiting.acquire(blocking=False):
        detail = f"{MAX_WAITING} long specs are already being read; try again shortly"
        raise Refusal(429, "too_many_long_specs", detail, retry_after=1)
    try:
        if digest not in _refused:
            with _children:
                return _in_child(function, arguments)
    except ChildFailure as failure:
        if failure.outcome != "timeout":
            raise
        _refused.append(digest)
    except MachineError as error:
        raise Refusal(503, "overloaded", f"{doing} failed on the server: {error}", retry_after=5) from None
    finally:
        _waiting.release()
    raise deadline.too_slow(doing, deadline.COMPILER_SECONDS)


def _in_child(function: Callable[..., Value], arguments: tuple[Any, ...]) -> Value:
    child = Child(_Caller)
    try:
        return retrying(lambda: child.call("call", function, arguments, timeout=deadline.COMPILER_SECONDS))
    finally:
        child.stop()


class _Caller:
    def call(self, function: Callable[..., Value], arguments: tuple[Any, ...]) -> Value:
        os.nice(5)
        return function(*arguments)
