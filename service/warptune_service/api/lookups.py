"""The hot path: lookups, batched, with ETags."""

from __future__ import annotations

import hashlib
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from fastapi import Request, Response

from warptune_compiler.core.targets import Target

from ..blocking import Batcher, blocking
from ..service import Service, default_target
from ..staleness import needs_judging
from ..store import results, workers
from ..store.paging import Row
from .first_client import json_for

_JUDGING_SECONDS = 30
_TARGETS_SECONDS = 0.1  # how long a GPU model that has just registered may go unnoticed; results are never held


class Lookups:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._targets: Mapping[str, Target] = {}
        self._targets_at = float("-inf")
        self.batcher = Batcher(self._load, service.settings)

    def _load(self, connection: sa.Connection, keys: Sequence[str]) -> Mapping[str, Sequence[Row]]:
        if (now := time.monotonic()) - self._targets_at > _TARGETS_SECONDS:
            self._targets, self._targets_at = workers.registered_targets(connection), now
        by_key = defaultdict(list)
        for row in results.bests(connection, set(keys)):
            by_key[row.key].append(row)
        return by_key

    async def reply(self, request: Request, key: str, target: str | None, names: Sequence[str] | None) -> Response:
        by_key, registered = await self.batcher.get(key), self._targets
        target, rows = target or default_target(registered), by_key.get(key, ())
        arguments = (key, target, names, rows, registered)
        if any(row.target == target and needs_judging(row) for row in rows):
            answer = await blocking(_JUDGING_SECONDS, self._service.answer, *arguments)
        else:
            answer = self._service.answer(*arguments)
        body = await json_for(request, answer)
        etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
        headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
        held = [tag.strip().removeprefix("W/") for tag in request.headers.get("if-none-match", "").split(",")]
        if etag in held or "*" in held:
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type="application/json")
