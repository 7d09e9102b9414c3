"""The `Client` that a command uses: of a service, or of a database that it opens itself."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import warptune
from warptune import ArgumentError, Client
from warptune_compiler.core.targets import TARGETS

if TYPE_CHECKING:
    from warptune_service.service import Service

PROBE = {"inputs": {"x": "f32[4, 64]"}, "program": "y = sum(x, -1)", "outputs": ["y"]}
_LOCAL_SECONDS = 86_400  # in effect no deadline: there is no network to lose a reply


def server_url(server: str | None, db: str | None) -> str | None:
    if server is not None and db is not None:
        raise ArgumentError("give --server or --db, not both")
    if server == "":
        raise ArgumentError("--server needs a URL, such as http://127.0.0.1:8750")
    return None if db is not None else server or os.environ.get("WARPTUNE_URL") or None


def open_service(db: str | None) -> Service:
    from warptune_service.service import Service
    from warptune_service.settings import load_settings

    return Service(load_settings(db=db))


@contextlib.contextmanager
def connect(server: str | None, db: str | None) -> Iterator[tuple[Client, Service | None]]:
    """The client, and the service behind it if that is in this process."""
    if url := server_url(server, db):
        with Client(url) as client:
            yield client, None
    else:
        from warptune_service.api.in_process import InProcess

        with (
            open_service(db) as service,
            Client("http://localhost", "", timeout=_LOCAL_SECONDS, transport=InProcess(service)) as client,
        ):
            yield client, service


@contextlib.contextmanager
def open_client(server: str | None, db: str | None, target: str | None = None) -> Iterator[Client]:
    with connect(server, db) as (client, _):
        check_target(client, target)
        yield client


def check_target(client: Client, target: str | None) -> None:
    """A misspelt target is bad input, not one with no results. Only the service knows the models of its workers."""
    if target is not None and target not in TARGETS and client.best(PROBE, target).get("profile") is None:
        warptune.compile(PROBE, target=target)  # raises, with the known names, unless it is a GPU of this machine


def check_tag(client: Client, tag: str) -> None:
    """Likewise, a misspelt tag must not pass for one whose ops are all in order."""
    if next(client.ops(tag), None) is None:
        raise ArgumentError(f"no op has the tag {tag[:100]!r}; `warptune ops` shows the tags")
