"""`warptune serve`: the API under uvicorn, with its workers."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn
from fastapi import FastAPI

from warptune_runtime.driver import Device, devices

from .access import is_loopback
from .api.app import create_app
from .engine.supervisor import Supervisor
from .errors import Refusal
from .logs import configure_logs
from .service import Service
from .settings import Settings

log = logging.getLogger(__name__)

HEADER_SECONDS = 10  # for a request's headers, from the connection's opening or the previous reply


class _Server(uvicorn.Server):
    """Tells us of a stop as it begins, since uvicorn then waits for open streams; and exits with 0 after a signal."""

    def __init__(self, config: uvicorn.Config, stopping: list[Callable[[], None]]) -> None:
        super().__init__(config)
        self._stopping = stopping
        self._idle_since: dict[tuple[Any, Any], float] = {}  # by connection and its latest request

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:  # once a second
            self._close_idle_connections()
        return await super().on_tick(counter)

    def _close_idle_connections(self) -> None:
        """Uvicorn's own timeout starts only after a reply, and any byte cancels it."""
        now = time.monotonic()
        connections: set[Any] = self.server_state.connections
        idle = [(each, each.cycle) for each in connections if each.cycle is None or each.cycle.response_complete]
        self._idle_since = {key: self._idle_since.get(key, now) for key in idle}
        for (connection, _), since in self._idle_since.items():
            if now - since >= HEADER_SECONDS:
                connection.transport.close()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True
        for notify in self._stopping:
            notify()


def serve(settings: Settings, workers: bool = True, build: Callable[[Service], FastAPI] = create_app) -> None:
    """Serve until SIGTERM or SIGINT. The process must then exit."""
    configure_logs(settings)
    gpus = devices() if workers else ()
    wanted: list[Device | None] = (list(gpus) or [None]) if workers else []
    with Service(settings) as service:
        if not is_loopback(settings.host) and not any(token.revoked_at is None for token in service.tokens()):
            detail = f"will not listen on {settings.host} without a token: make one with `warptune token create`"
            raise Refusal(409, "token_required", detail)
        # Workers take seconds to start, and an `auto` job sent meanwhile must not settle on estimates.
        for gpu in gpus:
            service.register_target(gpu.target)
        with listen(settings) as listener, contextlib.closing(Supervisor(service, wanted)) as supervisor:
            app = build(service)
            config = uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,  # or a local client could claim any address, and so escape the rate limit
                ws="none",
                timeout_graceful_shutdown=5,
            )
            server = _Server(config, [app.state.closing.set, supervisor.ask_to_stop])
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, server.handle_exit)
            sys.setswitchinterval(0.001)  # a thread that is reading a spec soon yields to the event loop
            gc.freeze()  # full collections then skip the libraries' objects, and take far less than a request
            gc.set_threshold(10_000)  # or each batch of requests is walked several times while it is in flight
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            url = f"http://{host}:{listener.getsockname()[1]}"
            log.info("serving", extra={"url": url, "database": str(service.db), "workers": len(wanted)})
            print(f"warptune is serving at {url}", flush=True)
            server.run([listener])
    log.info("stopped")
    leave = threading.Timer(2, os._exit, [0])  # the interpreter would wait for threads stuck on a hung database
    leave.daemon = True
    leave.start()


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        detail = f"cannot listen on {settings.host} port {settings.port}: {cause}; choose another --host or --port"
        raise Refusal(409, "cannot_listen", detail) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited; asyncio sets it only on its own sockets
    return listener
