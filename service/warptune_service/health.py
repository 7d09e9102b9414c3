"""Health checks for containers: `python -m warptune_service.health api|worker` exits with 0 or says what is wrong."""

from __future__ import annotations

import contextlib
import http.client
import socket
import sys

from .errors import Refusal
from .settings import Settings, load_settings
from .store import workers
from .store.database import Database


def api(settings: Settings) -> str | None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    with contextlib.closing(http.client.HTTPConnection(host, settings.port, timeout=10)) as connection:
        connection.request("GET", "/healthz")
        status = connection.getresponse().status
    return None if status == 200 else f"/healthz answers {status}"


def worker(settings: Settings) -> str | None:
    with contextlib.closing(Database(settings)) as database, database.read() as connection:
        hosts = {row.host for row in workers.live(connection) if row.listens}
    return None if socket.gethostname() in hosts else "no worker of this host has a recent heartbeat"


if __name__ == "__main__":
    check = {"api": api, "worker": worker}.get("".join(sys.argv[1:]))
    try:
        sys.exit(check(load_settings()) if check else __doc__)
    except (Refusal, OSError) as error:
        sys.exit(str(error))
