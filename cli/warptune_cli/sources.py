"""Where commands find jobs and results, as the routes' JSON: a service, or a database in this process."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol

from warptune import ArgumentError, Client, Job, JobError, Spec
from warptune._kernel.targets import resolve_target, target_or_local
from warptune.progress import progress_bar
from warptune_compiler.targets import TARGETS

Json = dict[str, Any]

PROBE = {"inputs": {"x": "f32[4, 64]"}, "program": "y = sum(x, -1)", "outputs": ["y"]}


class Source(Protocol):
    def tune(self, requests: Sequence[Json]) -> Iterator[Json]:
        """Run these bodies of `POST /v1/jobs` with a progress bar, and yield each job when it has ended."""

    def stale(self, target: str | None) -> list[Json]: ...

    def lookup(self, spec: Spec, target: str | None) -> Json: ...

    def jobs(self, state: str | None, limit: int) -> list[Json]: ...

    def job(self, id: str) -> Json: ...

    def cancel(self, id: str) -> Json: ...

    def entries(self, keys: Collection[str] | None, target: str | None) -> list[Json]:
        """A bundle's entry for each of these ops, or of all, and each target that has results."""


def server_url(server: str | None, db: str | None) -> str | None:
    if server is not None and db is not None:
        raise ArgumentError("give --server or --db, not both")
    if server == "":
        raise ArgumentError("--server needs a URL, such as http://127.0.0.1:8750")
    return None if db is not None else server or os.environ.get("WARPTUNE_URL") or None


@contextlib.contextmanager
def open_source(server: str | None, db: str | None) -> Iterator[Source]:
    if url := server_url(server, db):
        with Client(url) as client:
            yield Remote(client)
    else:
        from warptune_service.service import Service
        from warptune_service.settings import load_settings

        from .local import Local

        with Service(load_settings(db=db)) as service:
            yield Local(service)


def check_target(source: Source, target: str | None) -> None:
    """A misspelt target is bad input, not one with no results. Only the source knows the models of its workers."""
    if target is not None and target not in TARGETS and source.lookup(Spec(PROBE), target).get("profile") is None:
        resolve_target(target)


def lookup_body(spec: Spec, target: str | None) -> Json:
    return {"spec": spec.document, "target": target_or_local(target)}


class Remote:
    def __init__(self, client: Client) -> None:
        self._client = client

    def tune(self, requests: Sequence[Json]) -> Iterator[Json]:
        # All are queued first, so that several workers can share them.
        bodies = [request | {"target": target_or_local(request.get("target"))} for request in requests]
        queued = [Job(self._client, self._client._request("POST", "/v1/jobs", body=b, safe=False)) for b in bodies]
        for position, job in enumerate(queued):
            try:
                with progress_bar() as show, contextlib.suppress(JobError):
                    job.wait(progress=lambda job: show(job._data))
            except KeyboardInterrupt:
                ids = " ".join(job.id for job in queued[position:])
                print(
                    f"The service goes on. To stop it: warptune cancel --server {self._client.url} {ids}",
                    file=sys.stderr,
                )
                raise
            yield job._data

    def stale(self, target: str | None) -> list[Json]:
        return list(self._client._items("/v1/stale", target=target))

    def lookup(self, spec: Spec, target: str | None) -> Json:
        return self._client._request("POST", "/v1/lookup", body=lookup_body(spec, target))

    def jobs(self, state: str | None, limit: int) -> list[Json]:
        return list(itertools.islice(self._client._items("/v1/jobs", state=state), limit))

    def job(self, id: str) -> Json:
        return self._client.job(id)._data

    def cancel(self, id: str) -> Json:
        return self._client.job(id).cancel()._data

    def entries(self, keys: Collection[str] | None, target: str | None) -> list[Json]:
        entries = []
        for key in [item["op"] for item in self._client._items("/v1/ops", limit=1000)]:
            if keys is None or key in keys:
                op = self._client._request("GET", f"/v1/ops/{key}")
                for name in {result["target"] for result in op["results"] if target in (None, result["target"])}:
                    best = self._client._request("GET", f"/v1/ops/{key}/best", params={"target": name})
                    entries.append(best | {"spec": op["spec"]})
        return entries
