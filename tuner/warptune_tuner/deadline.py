"""A limit on the CPU time that the compiler may spend on a user's spec, whichever of its steps turns out to be slow."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from warptune_compiler.core.errors import SpecError
from warptune_runtime.errors import MachineError

Value = TypeVar("Value")

Check = Callable[[], None]
"""Called a few times a second during long work. It ends the work by raising, and the caller gets that exception."""

COMPILER_SECONDS = 12.0  # not measured: chosen so that a refusal arrives within 20 s
POLL_SECONDS = 0.25
SPLIT_IT = "split the program into smaller ops"


class TooSlow(SpecError):
    """The compiler passed its time limit."""


class _Interrupt(BaseException):
    """Not an `Exception`, so that the interrupted code does not catch it."""


def too_slow(doing: str, seconds: float) -> TooSlow:
    return TooSlow(f"{doing} took more than the limit of {seconds:g} s of CPU time; {SPLIT_IT}")


def carry_on() -> None:
    """The `Check` that never ends the work."""


def limited(doing: str, work: Callable[[], Value], check: Check = carry_on, seconds: float | None = None) -> Value:
    """Run `work` in this thread. Interrupt it if `check` raises, or with `TooSlow` after `seconds` of CPU time.

    The interruption can come between any two bytecodes, as Ctrl-C does, so `work` must only compute: no I/O.
    `check` is called from another thread.
    """
    watchdog = _Watchdog(doing, check, seconds or COMPILER_SECONDS)
    try:
        try:
            watchdog.start()
            return work()
        finally:
            with watchdog.lock:
                watchdog.armed = False
            watchdog.finished.set()  # entering a function delivers an interruption that is still pending
    except _Interrupt:
        watchdog.finished.set()
    assert watchdog.reason is not None
    raise watchdog.reason


class _Watchdog(threading.Thread):
    """Watches the thread that made it. A signal could only interrupt the main thread."""

    def __init__(self, doing: str, check: Check, seconds: float) -> None:
        super().__init__(name="watchdog", daemon=True)
        self.lock, self.finished, self.armed = threading.Lock(), threading.Event(), True
        self.reason: Exception | None = None
        self._doing, self._check, self._seconds = doing, check, seconds
        self._watched = threading.get_ident()
        self._clock = time.pthread_getcpuclockid(self._watched)
        self._began = time.clock_gettime(self._clock)

    def start(self) -> None:
        try:
            super().start()
        except RuntimeError as error:
            raise MachineError(f"out of memory or of threads: {error}") from None

    def run(self) -> None:
        while not self.finished.wait(POLL_SECONDS):
            try:
                self._check()
                if time.clock_gettime(self._clock) - self._began > self._seconds:
                    raise too_slow(self._doing, self._seconds)
            except Exception as error:
                self.reason = error
                break
        # Repeated, since Python discards an exception that is raised inside a finaliser.
        while self.reason and self._interrupt() and not self.finished.wait(1):
            pass

    def _interrupt(self) -> bool:
        with self.lock:
            if self.armed:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._watched), ctypes.py_object(_Interrupt))
            return self.armed
