"""An object that lives in a child process, so that a hang or a crash costs one call and not the job."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import psutil

from warptune_compiler.core.errors import WarptuneError
from warptune_runtime.errors import SENT_SIGNALS, MachineError, names_a_shortage

from ..deadline import POLL_SECONDS, Check, carry_on
from . import child_main
from .child_main import CLEAN_UP_SECONDS, ChildFailure

__all__ = ["Child", "ChildFailure", "ChildLost", "retrying"]

Value = TypeVar("Value")

START_SECONDS = 120
ATTEMPTS = 3  # for a call whose child keeps being killed


class ChildLost(MachineError):
    """The child was killed or stopped from outside, so the call proves nothing."""


def retrying(call: Callable[[], Value]) -> Value:
    """Repeat a call whose child was lost; the next call starts a new one."""
    for _ in range(ATTEMPTS - 1):
        with contextlib.suppress(ChildLost):
            return call()
    return call()


class Child:
    """Starts on demand, and again after a failure. `factory` is picklable, and makes the object in the child."""

    def __init__(self, factory: Callable[[], object]) -> None:
        self._factory = factory
        self._process: _ProcessGroup | None = None
        self._lock = threading.Lock()

    @property
    def running(self) -> bool:
        return self._process is not None

    def start(self) -> _ProcessGroup:
        """Returns at once; the first call waits."""
        with self._lock:
            try:
                self._process = self._process or _ProcessGroup()
            except OSError as error:
                raise MachineError(f"cannot start a child process: {error}") from None
            return self._process

    def call(self, method: str, *args: object, timeout: float, check: Check = carry_on) -> Any:
        """Raises the method's own `WarptuneError`, a `MachineError` for the machine's trouble, or `ChildFailure`.

        Time spent waiting for a CPU does not count towards `timeout`. If `check` raises, the child is stopped.
        """
        process = self.start()
        try:
            if not process.ready:
                self._prepare(process, check)
            error, value = process.exchange((method, args), timeout, check)
        except BaseException:
            self.stop()
            raise
        if error is None:
            return value
        if isinstance(error, MachineError):
            self.stop()  # it may have run out of memory half-way through changing its state
        raise error

    def _prepare(self, process: _ProcessGroup, check: Check) -> None:
        try:
            error, _ = process.exchange(self._factory, START_SECONDS, check)
        except ChildFailure as failure:
            raise MachineError(f"a child process could not start: {failure}") from None
        if error is not None:
            raise error
        process.ready = True

    def stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process is not None:
            process.end()


class _ProcessGroup:
    """The leader of a process group, which also holds any compiler or emulator that it starts."""

    def __init__(self) -> None:
        self.ready = False
        self._log = open(os.memfd_create("log"), "r+b")  # noqa: SIM115  # in memory, since the disk may be full
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        environment["OPENBLAS_NUM_THREADS"] = "1"
        near, far = socket.socketpair()
        with near, far:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {child_main.__name__} as m; m.serve({far.fileno()})"],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[far.fileno()],
                env=environment,
                start_new_session=True,
            )
            self._connection = Connection(near.detach())

    def exchange(self, request: object, timeout: float, check: Check) -> tuple[WarptuneError | None, Any]:
        # A stopped child would block a long request in `send`.
        if self._popen.poll() is not None or _is_stopped(self._popen.pid):
            raise ChildLost("a child process was killed or stopped while it was idle")
        with self._reporting_death():
            self._connection.send(request)
        clock = _FairClock(self._popen.pid)
        while True:
            with self._reporting_death():
                if self._connection.poll(min(POLL_SECONDS, timeout)):
                    kind, value = self._connection.recv()
                    break
            check()
            if clock.read() >= timeout:
                raise ChildFailure("timeout", f"no answer after {timeout:.3g} s")
        if kind == "crash":
            raise ChildFailure("fault", value)
        return (value, None) if kind == "error" else (None, value)

    @contextlib.contextmanager
    def _reporting_death(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            raise self._cause_of_death() from None

    def _cause_of_death(self) -> Exception:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(2)
        status = self._popen.returncode
        if status is not None and -status in SENT_SIGNALS:
            hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
            return ChildLost(f"a child process was killed by {signal.Signals(-status).name}{hint}")
        cause = signal.strsignal(-status) if status is not None and status < 0 else f"exit status {status}"
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 1000))
        detail = f"the process ended ({cause}) {self._log.read().decode(errors='replace')}".strip()
        return MachineError(detail) if names_a_shortage(detail) else ChildFailure("fault", detail)

    def end(self) -> None:
        # The driver may take a while to tear down a context whose kernel still runs.
        for number, seconds in ((signal.SIGTERM, CLEAN_UP_SECONDS), (signal.SIGKILL, 60)):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._popen.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._popen.wait(seconds)
        assert self._popen.stdin is not None
        for file in (self._popen.stdin, self._connection, self._log):
            file.close()


def _is_stopped(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


class _FairClock:
    """Seconds that a process and its descendants have spent computing or asleep, not waiting for a CPU or a disk."""

    def __init__(self, pid: int) -> None:
        self._pid, self._seconds, self._read_at = pid, 0.0, time.monotonic()
        self._cpu: float | None = None

    def read(self) -> float:
        now = time.monotonic()
        elapsed = min(now - self._read_at, 2 * POLL_SECONDS)  # a longer gap means that we were frozen too
        self._read_at = now
        try:
            leader = psutil.Process(self._pid)
            # Finding descendants scans every process, and the leader sleeps whenever it has any.
            family = [leader, *(leader.children(recursive=True) if leader.status() == psutil.STATUS_SLEEPING else ())]
            states = {member.status() for member in family}
            cpu = sum(sum(member.cpu_times()[:4]) for member in family)
        except psutil.Error:  # one of them ended meanwhile
            return self._seconds
        if psutil.STATUS_STOPPED in states:
            raise ChildLost("a child process was stopped by a signal")
        if states & {psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP}:
            elapsed = 0.0 if self._cpu is None else min(elapsed, max(0.0, cpu - self._cpu))
        self._cpu = cpu
        self._seconds += elapsed
        return self._seconds
