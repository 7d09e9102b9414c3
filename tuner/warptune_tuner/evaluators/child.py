"""An object that lives in a child process, so that a hang or a crash costs one call and not the job."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import IO, Any

from warptune_compiler.errors import DeviceError, WarptuneError

from ..evaluation import Outcome

START_SECONDS = 120


class ChildFailure(Exception):
    """The call hung, or ruined the child, which is now gone."""

    def __init__(self, outcome: Outcome, detail: str) -> None:
        super().__init__(detail)
        self.outcome, self.detail = outcome, detail


class Child:
    """Starts on demand, and again after a failure. `factory` is picklable, and makes the object in the child."""

    def __init__(self, factory: Callable[[], object]) -> None:
        self._factory = factory
        self._running: tuple[subprocess.Popen[bytes], Connection, IO[bytes]] | None = None
        self._ready = False
        self._lock = threading.Lock()

    @property
    def running(self) -> bool:
        return self._running is not None

    def start(self) -> None:
        """Returns at once; the first call waits."""
        with self._lock:
            if self._running is not None:
                return
            near, far = socket.socketpair()
            log = tempfile.TemporaryFile()  # noqa: SIM115
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            environment["OPENBLAS_NUM_THREADS"] = "1"
            with far:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve({far.fileno()})"],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[far.fileno()],
                    env=environment,
                    start_new_session=True,
                )
            connection = Connection(near.detach())
            connection.send(self._factory)
            self._running, self._ready = (process, connection, log), False

    def call(self, method: str, *args: object, timeout: float) -> Any:
        """Raises the method's own `WarptuneError`. Any other exception there is a `ChildFailure` here."""
        self.start()
        try:
            if not self._ready:
                self._await_start()
            return self._exchange((method, args), timeout)
        except BaseException as error:
            if not isinstance(error, WarptuneError) or not self._ready:
                self.stop()
            raise

    def _await_start(self) -> None:
        try:
            self._exchange(None, START_SECONDS)
        except ChildFailure as failure:
            raise DeviceError(f"the process that evaluates candidates could not start: {failure}") from None
        self._ready = True

    def _exchange(self, request: object, timeout: float) -> Any:
        if (running := self._running) is None:
            raise ChildFailure("fault", "the process was stopped")
        process, connection, log = running
        try:
            if request is not None:
                connection.send(request)
            if not connection.poll(timeout):
                raise ChildFailure("timeout", f"no answer after {timeout:.3g} s")
            kind, value = connection.recv()
        except (EOFError, OSError):
            raise ChildFailure("fault", _last_words(process, log)) from None
        if kind == "crash":
            raise ChildFailure("fault", value)
        if kind == "error":
            raise value
        return value

    def interrupt(self) -> None:
        """Make a call that another thread waits in fail now."""
        with self._lock:
            if self._running is not None:
                _kill(self._running[0])

    def stop(self) -> None:
        with self._lock:
            running, self._running = self._running, None
        if running is not None:
            process, connection, log = running
            _kill(process)
            # The driver may take a while to tear down a context whose kernel still runs.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=60)
            connection.close()
            log.close()


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The whole group, which holds any compiler or emulator that the child started."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _last_words(process: subprocess.Popen[bytes], log: IO[bytes]) -> str:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)
    status = process.returncode
    cause = signal.strsignal(-status) if status is not None and status < 0 else f"exit status {status}"
    log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
    return f"the process ended ({cause}) {log.read().decode(errors='replace')}".strip()


def _die_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def serve(descriptor: int) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    os.set_inheritable(descriptor, False)
    connection, served = Connection(descriptor), None
    while True:
        try:
            request = connection.recv()
            if served is None:
                served, result = request(), None
            else:
                result = getattr(served, request[0])(*request[1])
            connection.send(("result", result))
        except EOFError:
            return
        except WarptuneError as error:
            # As a base class: subclasses with other arguments do not survive pickling.
            base = next(kind for kind in type(error).__mro__ if kind.__module__ == WarptuneError.__module__)
            connection.send(("error", base(str(error))))
        except ChildFailure as failure:
            connection.send(("crash", failure.detail))
        except Exception:
            connection.send(("crash", traceback.format_exc(limit=-4)))
