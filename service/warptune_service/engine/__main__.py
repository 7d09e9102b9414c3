"""A worker of `warptune serve`: `python -m warptune_service.engine ID [DEVICE]`. It stops when its stdin closes."""

import logging
import os
import signal
import sys
import threading

from warptune_compiler.core.errors import WarptuneError

from ..settings import load_settings
from .worker import run_worker


def _follow_parent() -> None:
    os.read(0, 1)  # nothing is ever written, so this returns when the server has gone, however it went
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_follow_parent, daemon=True).start()
    device = int(sys.argv[2]) if sys.argv[2:] else None
    try:
        run_worker(load_settings(), device, estimate=device is None, worker_id=sys.argv[1])
    except WarptuneError as error:
        logging.getLogger("warptune_service").error("worker cannot start", extra={"cause": str(error)})
        sys.exit(1)
