"""The worker processes of `warptune serve`."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from ..settings import Settings

log = logging.getLogger(__name__)


class Supervisor:
    """Keeps a worker running for each device (None estimates), and starts another when one ends."""

    def __init__(self, settings: Settings, devices: Sequence[int | None]) -> None:
        self._environment = {**os.environ, **settings.as_environment()}
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._keep, args=(device,), daemon=True) for device in devices]
        for thread in self._threads:
            thread.start()

    def _keep(self, device: int | None) -> None:
        command = [sys.executable, "-P", "-m", __package__, *([] if device is None else [str(device)])]
        pause = 0.5
        while not self._stop.is_set():
            began = time.monotonic()
            with subprocess.Popen(command, stdin=subprocess.PIPE, env=self._environment) as child:
                while child.poll() is None and not self._stop.wait(0.1):
                    pass
                child.terminate()
                try:
                    child.wait(9)
                except subprocess.TimeoutExpired:
                    child.kill()
            pause = 1.0 if child.returncode < 0 or time.monotonic() - began > 60 else min(2 * pause, 30)
            if not self._stop.wait(pause):
                log.warning("worker ended; starting another", extra={"status": child.returncode, "device": device})

    def ask_to_stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
