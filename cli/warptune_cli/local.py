"""The source that works on a database in this process."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from warptune import Spec, wire
from warptune.progress import progress_bar
from warptune_service.errors import checked
from warptune_service.service import Service

from .sources import Json, lookup_body


class Local:
    def __init__(self, service: Service) -> None:
        self._service = service

    def tune(self, requests: Sequence[Json]) -> Iterator[Json]:
        from warptune_service.engine.local import LocalTuner

        valid = [checked(wire.JobRequest, **request) for request in requests]
        with LocalTuner(self._service) as tuner:
            for request in valid:
                with progress_bar() as show:
                    job = tuner.run(request, lambda job: show(job.model_dump(exclude={"results"})))
                yield job.model_dump(mode="json")

    def stale(self, target: str | None) -> list[Json]:
        return [request.model_dump(mode="json") for request in self._service.stale(target, 1000).items]

    def lookup(self, spec: Spec, target: str | None) -> Json:
        return self._service.lookup(checked(wire.LookupRequest, **lookup_body(spec, target))).model_dump(mode="json")

    def jobs(self, state: str | None, limit: int) -> list[Json]:
        return [job.model_dump(mode="json") for job in self._service.jobs(limit, state=state).items]

    def job(self, id: str) -> Json:
        return self._service.job(id).model_dump(mode="json")

    def cancel(self, id: str) -> Json:
        return self._service.cancel(id).model_dump(mode="json")

    def entries(self, keys: Collection[str] | None, target: str | None) -> list[Json]:
        return self._service.bundle_entries(keys, target)
