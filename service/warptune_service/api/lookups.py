"""The hot path: lookups, batched, with ETags."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from fastapi import Request, Response

from warptune_compiler.targets import Target

from ..service import Service, default_target
from ..staleness import needs_judging
from ..store import results, workers
from ..store.paging import Row
from .blocking import Batcher, blocking

_JUDGING_SECONDS = 30


class Lookups:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.batcher = Batcher(self._load, service.settings.db_timeout_seconds)

    def _load(self, keys: Sequence[str]) -> tuple[Mapping[str, Sequence[Row]], Mapping[str, Target]]:
        by_key = defaultdict(list)
        with self._service.db.read() as connection:
            for row in results.bests(connection, set(keys)):
                by_key[row.key].append(row)
            return by_key, workers.registered_targets(connection)

    async def reply(self, request: Request, key: str, target: str | None, names: Sequence[str] | None) -> Response:
        by_key, registered = await self.batcher.get(key)
        target, rows = target or default_target(registered), by_key.get(key, ())
        arguments = (key, target, names, rows, registered)
        if any(row.target == target and needs_judging(row) for row in rows):
            found = await blocking(_JUDGING_SECONDS, self._service.answer, *arguments)
        else:
            found = self._service.answer(*arguments)
        body = found.model_dump_json().encode()
        etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
        headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
        held = [tag.strip().removeprefix("W/") for tag in request.headers.get("if-none-match", "").split(",")]
        if etag in held or "*" in held:
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type="application/json")
