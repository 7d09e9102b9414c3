"""A worker's registration and its heartbeat."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import threading
import time
import uuid
from pathlib import Path

import psutil

from warptune_runtime.driver import Device

from ..errors import Unavailable
from ..service import Service
from ..store import workers

log = logging.getLogger(__name__)


def pid_space() -> str:
    """Names this boot of this machine and its pid namespace; unique to this call where Linux will not say."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return uuid.uuid4().hex


def new_worker_id() -> str:
    return uuid.uuid4().hex[:16]


def identity(worker_id: str, pid: int, device: Device | None, listens: bool) -> dict[str, object]:
    """The fixed part of the row of a worker on this machine."""
    return {
        "id": worker_id,
        "pid": pid,
        "host": socket.gethostname(),
        "pid_space": pid_space(),
        "mode": "measure" if device else "estimate",
        "target": device.target.name if device else None,
        "gpu": f"{device.name} (device {device.ordinal})" if device else None,
        "listens": listens,
    }


class Heartbeat:
    """Registers a worker, and keeps it registered from a thread until `stop`."""

    def __init__(self, service: Service, device: Device | None, listens: bool, worker_id: str | None = None) -> None:
        self.id = worker_id or new_worker_id()
        self._db, self._settings = service.db, service.settings
        self._identity = identity(self.id, os.getpid(), device, listens)
        with self._db.write() as connection:
            if device:
                workers.register_target(connection, device.target)
            workers.forget_old(connection)
            workers.beat(connection, self._identity, self._settings.expiry_seconds)
        self._steady_since = self._last = time.monotonic()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)
        self._thread.start()

    @property
    def steady(self) -> bool:
        """Whether the database has been reachable for a whole expiry period. Until then, another's silence proves
        nothing: after an outage everyone looks dead."""
        now = time.monotonic()
        return not self._missed(now) and now - self._steady_since >= self._settings.expiry_seconds

    def _missed(self, now: float) -> bool:
        return now - self._last > self._settings.expiry_seconds / 2

    def _run(self) -> None:
        while not self._stop.wait(self._settings.heartbeat_seconds):
            try:
                with self._db.write() as connection:
                    workers.beat(connection, self._identity, self._settings.expiry_seconds)
            except Exception as error:
                self._steady_since = time.monotonic()
                log.warning("heartbeat failed", extra={"worker": self.id, "cause": str(error)})
                continue
            now = time.monotonic()
            if self._missed(now):
                self._steady_since = now
            self._last = now

    def reap_local_workers(self) -> None:
        """Mark as stopped this machine's workers whose process has gone, without waiting for their expiry."""
        with self._db.read() as connection:
            gone = [
                row.id for row in workers.neighbours(connection, str(self._identity["pid_space"])) if _gone(row.pid)
            ]
        if gone:
            with self._db.write() as connection:
                workers.mark_stopped(connection, gone)

    def stop(self) -> None:
        self._stop.set()
        self._thread.join(self._settings.db_timeout_seconds)
        with contextlib.suppress(Unavailable), self._db.write() as connection:  # else it expires
            workers.mark_stopped(connection, [self.id])


def _gone(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # unlike /proc, this sees other users' processes wherever they are hidden
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE  # some containers never wait for orphans
    except (OSError, psutil.Error) as error:
        return isinstance(error, ProcessLookupError)
