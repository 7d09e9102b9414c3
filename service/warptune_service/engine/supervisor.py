"""The worker processes of `warptune serve`."""

from __future__ import annotations

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from warptune_runtime.driver import Device

from ..errors import Unavailable
from ..service import Service
from ..store import workers
from .heartbeat import identity, new_worker_id

log = logging.getLogger(__name__)


class Supervisor:
    """Keeps a worker running for each device (None estimates), and starts another when one ends."""

    def __init__(self, service: Service, devices: Sequence[Device | None]) -> None:
        self._service = service
        self._environment = {**os.environ, **service.settings.as_environment()}
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._keep, args=(device,), daemon=True) for device in devices]
        for thread in self._threads:
            thread.start()

    def _keep(self, device: Device | None) -> None:
        ordinal = device.ordinal if device else None
        pause = 0.5
        while not self._stop.is_set():
            began, worker_id = time.monotonic(), new_worker_id()
            command = [sys.executable, "-P", "-m", __package__, worker_id, *([str(ordinal)] if device else [])]
            with subprocess.Popen(command, stdin=subprocess.PIPE, env=self._environment) as child:
                # It takes seconds to start, and a job sent meanwhile must not be told that there is no worker.
                with contextlib.suppress(Unavailable), self._service.db.write() as connection:
                    row = identity(worker_id, child.pid, device, listens=True)
                    workers.beat(connection, row, self._service.settings.expiry_seconds)
                while child.poll() is None and not self._stop.wait(0.1):
                    pass
                child.terminate()
                try:
                    child.wait(9)
                except subprocess.TimeoutExpired:
                    child.kill()
            if child.returncode:  # otherwise it has said so itself
                with contextlib.suppress(Unavailable), self._service.db.write() as connection:
                    workers.mark_stopped(connection, [worker_id])
            pause = 1.0 if child.returncode < 0 or time.monotonic() - began > 60 else min(2 * pause, 30)
            if not self._stop.wait(pause):
                log.warning("worker ended; starting another", extra={"status": child.returncode, "device": ordinal})

    def ask_to_stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
