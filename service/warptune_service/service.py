"""Everything that the routes, the dashboard and the commands can ask of a database. Every call blocks."""

from __future__ import annotations

import difflib
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import sqlalchemy as sa

from warptune import wire
from warptune_compiler.backend import GENERATOR
from warptune_compiler.errors import Problem
from warptune_compiler.targets import DEFAULT_TARGET, TARGETS, Target
from warptune_tuner.records import Settings as Budget

from . import specs, staleness, views
from .errors import Refusal, checked, not_found
from .settings import Settings
from .store import jobs, paging, results, tokens, workers
from .store.database import Database
from .store.jobs import Terms
from .store.paging import Row
from .store.tokens import Token

if TYPE_CHECKING:
    from .engine.queue import Queue


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings)
        self._queue: Queue | None = None
        self._queue_lock = threading.Lock()
        try:
            self.db.upgrade()
        except BaseException:
            self.db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._queue:
            self._queue.close()
        self.db.close()

    def queue(self) -> Queue:
        """Made on first need, since DBOS is slow to import. It migrates, so never call this inside a transaction."""
        with self._queue_lock:
            if self._queue is None:
                from .engine.queue import Queue

                self._queue = Queue(self.db)
            return self._queue

    # Jobs

    def read_spec(self, request: wire.LookupRequest) -> specs.Submitted:
        try:
            return specs.read_spec(request.spec, request.sizes)
        except specs.TooManyLongSpecs as error:
            raise Refusal(429, "too_many_long_specs", str(error), retry_after=1) from None

    def terms(self, request: wire.JobRequest) -> Terms:
        """Settle what the request left open."""
        with self.db.read() as connection:
            registered = workers.registered_targets(connection)
        target = request.target or default_target(registered)
        if target not in (known := TARGETS | registered):
            close = [name for name in known if target in name] or difflib.get_close_matches(target, known, 1, 0.5)
            hint = f"did you mean {close[0]}? " if close else ""
            detail = f"unknown target {target!r}; {hint}choose from {', '.join(known)}, or start a worker on that GPU"
            raise Refusal(422, "unknown_target", detail, [Problem("target", detail)])
        mode = request.mode if request.mode != "auto" else "measure" if target in registered else "estimate"
        trials = Budget(request.trials, request.seconds).trial_limit
        seconds = request.seconds and float(request.seconds)
        return Terms(target, mode, trials, seconds, request.seed, request.sampler)

    def submit(self, request: wire.JobRequest, spec: specs.Submitted | None = None) -> tuple[wire.JobReply, bool]:
        """The job, and whether it is new. An equal submission can make a queued job more urgent, never less."""
        spec, terms, queue = spec or self.read_spec(request), self.terms(request), self.queue()
        with self.db.write() as connection:
            job, created = jobs.find_or_add(connection, spec, terms, request.priority)
            if created and jobs.count_queued(connection) > (limit := self.settings.max_queued_jobs):
                raise Refusal(429, "queue_full", f"the queue is full: the limit is {limit:,} jobs", retry_after=10)
            if created or (job.state == "queued" and request.priority < job.priority):
                queue.enqueue(connection, job, request.priority)
            reply = self._job_views(connection, [self._job_row(connection, job.id)])[0]
        return reply, created

    def job(self, job_id: str) -> wire.JobReply:
        with self.db.read() as connection:
            job = self._job_row(connection, job_id)
            rows = results.of_jobs(connection, [job_id])
            live = [] if job.state in wire.ENDED else workers.live(connection)
        return views.job(job, views.sorted_results(rows, job.size_names, staleness.judge(self.db, rows)), live)

    def jobs(
        self, limit: int = 100, cursor: str | None = None, state: str | None = None, op: str | None = None
    ) -> wire.Page[wire.JobReply]:
        with self.db.read() as connection:
            rows, following = jobs.listing(connection, limit, cursor, state, op)
            return wire.Page[wire.JobReply](items=self._job_views(connection, rows), next=following)

    def trials(self, job_id: str, limit: int = 100, cursor: str | None = None) -> wire.Page[wire.TrialReply]:
        with self.db.read() as connection:
            names = self._job_row(connection, job_id).size_names
            rows, following = jobs.trial_page(connection, job_id, limit, cursor)
        return wire.Page[wire.TrialReply](items=[views.trial(row, names) for row in rows], next=following)

    def cancel(self, job_id: str) -> wire.JobReply:
        with self.db.write() as connection:
            before = self._job_row(connection, job_id)
            jobs.end(connection, job_id, "cancelled")
        if before.state == "queued" and before.workflow:
            self.queue().withdraw(before.workflow)
        return self.job(job_id)

    @staticmethod
    def _job_row(connection: sa.Connection, job_id: str) -> Row:
        if (job := jobs.get(connection, job_id)) is None:
            raise not_found("job", job_id)
        return job

    @staticmethod
    def _job_views(connection: sa.Connection, rows: Sequence[Row]) -> list[wire.JobReply]:
        found = defaultdict(list)
        for result in results.of_jobs(connection, [row.id for row in rows]):
            found[result.job].append(result)
        live = workers.live(connection)
        return [views.job(row, views.sorted_results(found[row.id], row.size_names, {}), live) for row in rows]

    # Results

    def lookup(self, request: wire.LookupRequest) -> wire.Lookup:
        spec = self.read_spec(request)
        return self._lookup(spec.key, request.target, spec.size_names)

    def best(self, key: str, target: str | None = None) -> wire.Lookup:
        return self._lookup(key, target, None)

    def _lookup(self, key: str, target: str | None, names: Sequence[str] | None) -> wire.Lookup:
        with self.db.read() as connection:
            rows, registered = results.bests(connection, [key]), workers.registered_targets(connection)
        return wire.Lookup.model_validate_json(
            self.answer(key, target or default_target(registered), names, rows, registered)
        )

    def answer(
        self, key: str, target: str, names: Sequence[str] | None, rows: Sequence[Row], registered: Mapping[str, Target]
    ) -> bytes:
        """A lookup's JSON, from the op's rows of `results.bests`. Blocks only if one of them `needs_judging`."""
        if names is None:
            if not rows:
                raise not_found("op", key)
            names = rows[0].size_names
        found = [row for row in rows if row.target == target]
        profile = registered.get(target) or TARGETS.get(target)
        return views.lookup_json(key, target, profile, found, names, staleness.judge(self.db, found))

    def ops(self, limit: int = 100, cursor: str | None = None) -> wire.Page[wire.OpReply]:
        with self.db.read() as connection:
            rows, following = results.op_page(connection, limit, cursor)
        items = [wire.OpReply(op=row.key, name=row.name, created_at=views.moment(row.created_at)) for row in rows]
        return wire.Page[wire.OpReply](items=items, next=following)

    def op(self, key: str) -> wire.OpDetail:
        with self.db.read() as connection:
            op = self._op_row(connection, key)
            rows = [row for row in results.bests(connection, [key]) if row.seq is not None]
        found = views.sorted_results(rows, op.size_names, staleness.judge(self.db, rows))
        return wire.OpDetail(op=key, name=op.name, created_at=views.moment(op.created_at), spec=op.spec, results=found)

    def history(
        self, key: str, target: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> wire.Page[wire.ResultReply]:
        with self.db.read() as connection:
            names = self._op_row(connection, key).size_names
            rows, following = results.history(connection, key, target, limit, cursor)
        stale = staleness.judge(self.db, rows)
        return wire.Page[wire.ResultReply](items=[views.result(row, names, stale) for row in rows], next=following)

    @staticmethod
    def _op_row(connection: sa.Connection, key: str) -> Row:
        if (op := results.get_op(connection, key)) is None:
            raise not_found("op", key)
        return op

    def bundle_entries(self, keys: Collection[str] | None = None, target: str | None = None) -> list[dict[str, Any]]:
        """An entry for each op and target that has results. Unknown keys are left out."""
        with self.db.read() as connection:
            known = results.op_keys(connection, keys)
        profiles, entries = self.targets(), []
        for op in map(self.op, known):
            for name in sorted({result.target for result in op.results if target in (None, result.target)}):
                found = [result.model_dump(mode="json") for result in op.results if result.target == name]
                profile = asdict(profiles[name]) if name in profiles else None
                entries.append({"op": op.op, "spec": op.spec, "target": name, "results": found, "profile": profile})
        return entries

    def stale(
        self, target: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> wire.Page[wire.JobRequest]:
        """A request that would tune each stale best again. A page may be short, or empty, and still have a next."""
        with self.db.read() as connection:
            rows, following = results.maybe_stale(connection, GENERATOR, target, limit, cursor)
            ops = {key: self._op_row(connection, key) for key in {row.op for row in rows}}
        verdicts = staleness.judge(self.db, rows)
        requests = [
            checked(
                wire.JobRequest,
                spec=ops[row.op].spec,
                sizes={
                    name: [value] for name, value in zip(ops[row.op].size_names, jobs.sizes_of(row.sizes), strict=True)
                },
                target=row.target,
                mode="measure" if row.evidence == "measured" else "estimate",
            )
            for row in rows
            if verdicts.get(row.seq, row.stale)
        ]
        return wire.Page[wire.JobRequest](items=requests, next=following)

    def stale_requests(self, target: str | None = None) -> list[wire.JobRequest]:
        page = self.stale(target)
        requests = page.items
        while page.next:
            page = self.stale(target, cursor=page.next)
            requests += page.items
        return requests

    # The fleet

    def workers(self, limit: int = 100, cursor: str | None = None) -> wire.Page[wire.WorkerReply]:
        start = paging.position(limit, cursor) or 0
        with self.db.read() as connection:
            rows = workers.live(connection)
        items = [views.worker(row) for row in rows[start : start + limit]]
        return wire.Page[wire.WorkerReply](items=items, next=str(start + limit) if start + limit < len(rows) else None)

    def targets(self) -> dict[str, Target]:
        with self.db.read() as connection:
            return TARGETS | workers.registered_targets(connection)

    def register_target(self, target: Target) -> None:
        with self.db.write() as connection:
            workers.register_target(connection, target)

    # Tokens. A change waits out the servers' caches, so it is in force everywhere when the call returns.

    def create_token(self, scope: str, name: str = "") -> tuple[Token, str]:
        if scope not in tokens.SCOPES:
            raise Refusal(422, "invalid_request", f"a token's scope is read or write, not {scope[:100]!r}")
        with self.db.write() as connection:
            created = tokens.create(connection, scope, name)
        time.sleep(tokens.CACHE_SECONDS)
        return created

    def tokens(self) -> list[Token]:
        with self.db.read() as connection:
            return list(tokens.by_digest(connection).values())

    def revoke_token(self, token_id: str) -> Token:
        with self.db.write() as connection:
            token = tokens.revoke(connection, token_id)
        if token is None:  # not repeated in the message: it may be a secret, pasted by mistake
            raise Refusal(404, "unknown_token", "there is no token with that id; `warptune token list` shows the ids")
        time.sleep(tokens.CACHE_SECONDS)
        return token


def default_target(registered: Collection[str]) -> str:
    return next(iter(registered)) if len(registered) == 1 else DEFAULT_TARGET
