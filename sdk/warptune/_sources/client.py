"""The service's client."""

from __future__ import annotations

import copy
import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import quote

from warptune_compiler.core.errors import ArgumentError, NotTunedError, ServiceError
from warptune_runtime.paths import cache_dir, write_atomically

from .._kernel import Kernel
from .._kernel.targets import resolve_target, target_or_local
from .._results import Evidence
from .._spec import Spec, SpecLike
from .bundle import Bundle, is_answer
from .job import Job, job_path
from .lookup import Answer, check_require, make_kernel, read_answer
from .refusals import Refused, SpecRefused

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = "http://127.0.0.1:8750"
CACHE_FORMAT = 1
PATIENCE = 30.0  # seconds, for requests that have no fallback
REMOVAL_PATIENCE = 610.0  # seconds; a little over the service's own deadline for a delete or a prune
PROFILE_PATIENCE = 100.0  # seconds; likewise for a profile
BUNDLE_PAGE = 25  # ops; after an upgrade the service generates code for each of their results before it answers

Json = dict[str, Any]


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
        from .http import Connection

        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise ArgumentError(f"timeout= must be a positive number of seconds, but is {timeout!r}")
        url = str(url or os.environ.get("WARPTUNE_URL") or DEFAULT_URL).strip()
        token = os.environ.get("WARPTUNE_TOKEN", "") if token is None else token
        if not isinstance(token, str):
            raise ArgumentError(f"token= must be text, but is a {type(token).__name__}")
        self._connect = partial(Connection, url, token.strip(), transport, max(timeout, PATIENCE))
        self._connection = self._connect()
        self._timeout = timeout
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
        tags: Iterable[str] | str | None = None,
    ) -> Job:
        """Queue a tuning job, or join an equal one that is queued or running. Budgets are for each listed size."""
        options: Json = {"target": target_or_local(target), "mode": mode, "trials": trials, "seconds": seconds}
        options |= {"priority": priority, "seed": seed, "sampler": sampler, "tags": _listed(tags) or None}
        body = {"spec": Spec.load(spec, sizes).document} | {k: v for k, v in options.items() if v is not None}
        reply = self._connection.request("POST", "/v1/jobs", self._connection.patience, body=body, safe=False)
        return Job(self._connection, reply.body, joined=reply.status == 200)

    def job(self, id: str) -> Job:
        return Job(self._connection, self._connection.fetch("GET", job_path(id)))

    def jobs(self, state: str | None = None, *, tag: str | None = None, op: str | None = None) -> Iterator[Job]:
        """Newest first; pages are fetched as needed."""
        return (Job(self._connection, item) for item in self._connection.items("/v1/jobs", state=state, tag=tag, op=op))

    def diff(self, old: Job | str, new: Job | str) -> list[Json]:
        """Each size at which two jobs' results differ: its `change`, `before`, `after` and changed `knobs`."""
        ids = [job.id if isinstance(job, Job) else job for job in (old, new)]
        return list(self._connection.items("/v1/diff", old=ids[0], new=ids[1]))

    def workers(self) -> Iterator[Json]:
        return self._connection.items("/v1/workers")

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
        kernel = make_kernel(spec, answer or Answer(resolve_target(target)), require, trouble, using)
        kernel._lookup = partial(self._lookup_later, target=target or kernel.target, strict=strict, require=require)
        return kernel

    def _lookup_later(self, spec: Spec, **options: Any) -> Kernel:
        """For a kernel's backward op, which may be wanted after the `with` block that looked the kernel up."""
        if not self._connection.is_closed:
            return self.lookup(spec, **options)
        reopened = copy.copy(self)
        reopened._connection = self._connect()
        with reopened:
            return reopened.lookup(spec, **options)

    def best(self, spec: SpecLike, target: str | None = None) -> Json:
        """The service's own answer to a lookup, with no cache and no fallback. `results` is empty on a miss."""
        body = {"spec": Spec.load(spec).document, "target": target_or_local(target)}
        if not is_answer(reply := self._connection.fetch("POST", "/v1/lookup", body=body)):
            raise ServiceError(f"the reply from {self.url} is not an answer to a lookup; is that a warptune service?")
        return reply

    def profile(
        self, spec: SpecLike, target: str | None = None, *, tuned: bool = False, sizes: Mapping[str, Any] | None = None
    ) -> Json:
        """What the kernels will do: `launches`, `traffic`, `instructions` and more. These are counts, not times.

        With `tuned`, of the stored best schedules. `combinations` has each listed size; the top level, the largest.
        """
        body = {"spec": Spec.load(spec, sizes).document, "target": target_or_local(target), "tuned": bool(tuned)}
        return self._connection.fetch(
            "POST", "/v1/profile", max(self._connection.patience, PROFILE_PATIENCE), body=body
        )

    def bundle(self, *specs: SpecLike, tag: str | None = None, target: str | None = None) -> Bundle:
        """The results of these specs and of the tag's ops; with neither, of every op. Untuned ops are left out."""
        wanted = {spec.key: spec for spec in map(Spec.load, specs)}
        keys = list(wanted)
        queries: list[Json] = [{"op": keys[at : at + BUNDLE_PAGE]} for at in range(0, len(keys), BUNDLE_PAGE)]
        if tag is not None or not specs:
            queries.append({"tag": tag})
        entries = [
            e
            for query in queries
            for e in self._connection.items("/v1/bundle", target=target, limit=BUNDLE_PAGE, **query)
        ]
        if not all(map(is_answer, entries)):
            raise ServiceError(f"the reply from {self.url} is not a bundle; is that a warptune service?")
        for entry in entries:
            if spec := wanted.get(entry["op"]):  # `warm` then compiles the very source that this spec gives
                entry["spec"] = spec.document
                entry["results"] = [r | {"sizes": spec.op.named(r["size_values"])} for r in entry["results"]]
        return Bundle(entries, self.url)

    def stale(self, target: str | None = None, *, tag: str | None = None) -> Iterator[Json]:
        """For each stale result, the arguments of `submit` that would tune it again."""
        pages = self._connection.items("/v1/stale", target=target, tag=tag)
        return ({name: request[name] for name in ("spec", "sizes", "target", "mode")} for request in pages)

    def ops(self, tag: str | None = None) -> Iterator[Json]:
        """The stored ops, newest first."""
        return self._connection.items("/v1/ops", tag=tag)

    def op(self, key: str, name: str | None = None) -> Json:
        """A stored op with its spec and best results. Here and below, a unique prefix will do for a key."""
        if not str(key).strip("."):
            raise ArgumentError(f"{key!r} is not an op's key")
        return self._connection.fetch(
            "GET", f"/v1/ops/{quote(str(key), safe='', errors='replace')}", params={"name": name}
        )

    def untag(self, tag: str, *keys: str) -> int:
        """Take a tag off these ops, or off all. Returns how many lost it."""
        return int(
            self._connection.fetch("POST", "/v1/untag", body={"tag": tag, "ops": keys or None}, safe=False)["ops"]
        )

    def delete(self, *keys: str, dry_run: bool = False) -> Json:
        """Remove ops with their names, tags, jobs, trials and results: all, or none. Returns what that was."""
        return self._remove("/v1/delete", {"ops": keys, "dry_run": dry_run})

    def prune(self, older_than: str | timedelta, *, dry_run: bool = False, before: str | None = None) -> Json:
        """Remove jobs that ended longer ago than, say, "30d", and their trials. Returns what that was.

        Given a dry run's `before`, it removes no more than that run said.
        """
        age = f"{older_than.total_seconds():f}s" if isinstance(older_than, timedelta) else str(older_than)
        return self._remove("/v1/prune", {"older_than": age, "dry_run": dry_run, "before": before})

    def _remove(self, path: str, body: Json) -> Json:
        return self._connection.fetch(
            "POST", path, max(self._connection.patience, REMOVAL_PATIENCE), body=body, safe=body["dry_run"]
        )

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


def _listed(tags: Iterable[str] | str | None) -> Any:
    """What is not a list of text is left for the service to refuse."""
    return [tags] if isinstance(tags, str) else list(tags) if isinstance(tags, Iterable) else tags


def _read_cached(path: Path, spec: Spec) -> dict[str, Any] | None:
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return data if is_answer(data) and data["op"] == spec.key else None
