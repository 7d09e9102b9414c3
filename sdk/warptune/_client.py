"""The service's client."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from warptune_compiler.errors import ArgumentError, NotTunedError, ServiceError
from warptune_runtime.paths import cache_dir, write_atomically

from ._bundle import is_answer
from ._job import Job, job_path
from ._kernel import Kernel
from ._lookup import Answer, check_require, make_kernel, read_answer
from ._refusals import Refused, SpecRefused
from ._results import Evidence
from ._spec import Spec, SpecLike
from ._targets import resolve_target, target_or_local

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = "http://127.0.0.1:8750"
CACHE_FORMAT = 1
PATIENCE = 30.0  # seconds, for requests that have no fallback


class Client:
    """`url` and `token` default to WARPTUNE_URL and WARPTUNE_TOKEN. A lookup falls back after `timeout` seconds."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 3.0,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        from ._http import Connection

        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise ArgumentError(f"timeout= must be a positive number of seconds, but is {timeout!r}")
        url = str(url or os.environ.get("WARPTUNE_URL") or DEFAULT_URL).strip()
        token = os.environ.get("WARPTUNE_TOKEN", "") if token is None else token
        if not isinstance(token, str):
            raise ArgumentError(f"token= must be text, but is a {type(token).__name__}")
        self._connection = Connection(url, token.strip(), transport)
        self._timeout, self._patience = timeout, max(timeout, PATIENCE)
        self.url = self._connection.url

    def submit(
        self,
        spec: SpecLike,
        *,
        sizes: Mapping[str, Any] | None = None,
        target: str | None = None,
        mode: Literal["auto", "measure", "estimate"] | None = None,
        trials: int | None = None,
        seconds: float | None = None,
        priority: int | None = None,
        seed: int | None = None,
        sampler: Literal["gp", "tpe", "random"] | None = None,
    ) -> Job:
        """Queue a tuning job, or join an equal one that is queued or running. Budgets are for each listed size."""
        options = {"target": target_or_local(target), "mode": mode, "trials": trials, "seconds": seconds}
        options |= {"priority": priority, "seed": seed, "sampler": sampler}
        body = {"spec": Spec.load(spec, sizes).document} | {k: v for k, v in options.items() if v is not None}
        return Job(self, self._request("POST", "/v1/jobs", body=body, safe=False))

    def job(self, id: str) -> Job:
        return Job(self, self._request("GET", job_path(id)))

    def jobs(self, state: str | None = None) -> Iterator[Job]:
        """Newest first; pages are fetched as needed."""
        return (Job(self, item) for item in self._items("/v1/jobs", state=state))

    def lookup(
        self,
        spec: SpecLike,
        target: str | None = None,
        strict: bool = False,
        require: Evidence | None = None,
        *,
        sizes: Mapping[str, Any] | None = None,
    ) -> Kernel:
        """The best stored kernel. Never tunes, and never waits for a job.

        On a miss, or with the service down, warns once and gives the last cached answer, else the default kernel.
        `strict` raises NotTunedError or ServiceError instead. An unmet `require`, 401, 403 and 422 always raise.
        """
        check_require(require)
        spec, target = Spec.load(spec, sizes), target_or_local(target)
        cached, answer = _read_cached(self._cache_path(spec, target), spec), None
        try:
            reply = self._ask(spec, target, cached)
        except ServiceError as error:
            if strict or isinstance(error, SpecRefused) or (isinstance(error, Refused) and error.status in (401, 403)):
                raise
            trouble: str | None = f"{spec.name} could not be looked up: {error}"
        else:
            answer = read_answer(spec, reply)
            trouble = answer.miss and f"{spec.name} {answer.miss}"
            if trouble and strict:
                raise NotTunedError(trouble)
            if answer.results and not trouble and reply is not cached:
                kept = json.dumps(reply | {"results": list(answer.results.values())}).encode()
                for name in {target, reply["target"]}:  # the service may have chosen the target
                    write_atomically(self._cache_path(spec, name), kept)
        using = "its other results"
        if cached and not (answer and answer.results):
            answer, using = read_answer(spec, cached), "the last cached answer"
        return make_kernel(spec, answer or Answer(resolve_target(target)), require, trouble, using)

    def close(self) -> None:
        """Kernels stay usable."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

    def _cache_path(self, spec: Spec, target: str | None) -> Path:
        name = hashlib.sha256(json.dumps([self.url, spec.key, target]).encode()).hexdigest()[:32]
        return cache_dir() / f"lookups-v{CACHE_FORMAT}" / f"{name}.json"

    def _ask(self, spec: Spec, target: str | None, cached: dict[str, Any] | None) -> dict[str, Any]:
        body = {"spec": spec.document} | ({"target": target} if target else {})
        etag = cached and cached.get("etag")
        etag = etag if isinstance(etag, str) and re.fullmatch(r"[!-~]{1,200}", etag) else None
        reply = self._connection.request("POST", "/v1/lookup", self._timeout, body=body, etag=etag)
        if reply.status == 304 and cached:
            return cached
        if not is_answer(reply.body) or reply.body["op"] != spec.key or target not in (None, reply.body["target"]):
            raise ServiceError(f"the reply from {self.url} is not an answer to this lookup")
        return {**reply.body, "etag": reply.headers.get("ETag")}

    def _request(self, method: str, path: str, timeout: float | None = None, **options: Any) -> dict[str, Any]:
        body = self._connection.request(method, path, timeout or self._patience, **options).body
        if not isinstance(body, dict):
            raise ServiceError(f"the reply from {self.url} is not a JSON object; is that a warptune service?")
        return body

    def _items(self, path: str, **params: Any) -> Iterator[dict[str, Any]]:
        cursor = None
        while True:
            page = self._request("GET", path, params={**params, "cursor": cursor})
            if not isinstance(page.get("items"), list):
                raise ServiceError(f"the reply from {self.url} is not a list; is that a warptune service?")
            yield from page["items"]
            if not (cursor := page.get("next")):
                return


def _read_cached(path: Path, spec: Spec) -> dict[str, Any] | None:
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return data if is_answer(data) and data["op"] == spec.key else None
