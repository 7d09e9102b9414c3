"""Everything that the routes, the dashboard and the commands can ask of a database. Every call blocks."""

from __future__ import annotations

import contextlib
import difflib
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import sqlalchemy as sa

import warptune_migrations
from warptune import wire
from warptune._sources.diff import diff_jobs
from warptune_compiler.backend import GENERATOR
from warptune_compiler.core.errors import Problem
from warptune_compiler.core.targets import DEFAULT_TARGET, TARGETS, Target
from warptune_tuner.records import Budget

from . import profiles, specs, staleness, views
from .ages import age_seconds
from .errors import Refusal, Unavailable, checked, not_found
from .settings import Settings
from .store import jobs, ops, paging, removal, results, tokens, workers
from .store.database import Database, now
from .store.jobs import Terms
from .store.paging import Row
from .store.tokens import Token

if TYPE_CHECKING:
    from .job_queue import Queue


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
                from .job_queue import Queue

                self._queue = Queue(self.db)
            return self._queue

    # Jobs

    def read_spec(self, request: wire.LookupRequest) -> specs.Submitted:
        return specs.read_spec(request.spec, request.sizes)

    def terms(self, request: wire.JobRequest) -> Terms:
        """Settle what the request left open."""
        with self.db.read() as connection:
            registered = workers.registered_targets(connection)
        target = _known_target(request.target, registered).name
        mode = request.mode if request.mode != "auto" else "measure" if target in registered else "estimate"
        trials = Budget(request.trials, request.seconds).trial_limit
        seconds = request.seconds and float(request.seconds)
        return Terms(target, mode, trials, seconds, request.seed, request.sampler)

    def submit(self, request: wire.JobRequest, spec: specs.Submitted | None = None) -> tuple[wire.JobReply, bool]:
        """The job, and whether it is new. An equal submission can make a queued job more urgent, never less."""
        spec, terms, queue = spec or self.read_spec(request), self.terms(request), self.queue()
        with self.db.write() as connection:
            job, created = jobs.find_or_add(connection, spec, terms, request.priority, request.tags)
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
            tags = ops.tags_of(connection, [job.op])[job.op]
        return views.job(job, views.sorted_results(rows, job.size_names, staleness.judge(self.db, rows)), tags, live)

    def jobs(
        self,
        limit: int = 100,
        cursor: str | None = None,
        state: str | None = None,
        op: str | None = None,
        tag: str | None = None,
    ) -> wire.Page[wire.JobReply]:
        with self.db.read() as connection:
            key = op and (ops.full_key(connection, op) or op)
            rows, following = jobs.listing(connection, limit, cursor, state, key, tag)
            return wire.Page[wire.JobReply](items=self._job_views(connection, rows), next=following)

    def trials(self, job_id: str, limit: int = 100, cursor: str | None = None) -> wire.Page[wire.TrialReply]:
        with self.db.read() as connection:
            names = self._job_row(connection, job_id).size_names
            rows, following = jobs.trial_page(connection, job_id, limit, cursor)
        return wire.Page[wire.TrialReply](items=[views.trial(row, names) for row in rows], next=following)

    def diff(self, old: str, new: str) -> wire.Page[wire.ResultChange]:
        changes = diff_jobs(self.job(old).model_dump(), self.job(new).model_dump())
        return wire.Page[wire.ResultChange].model_validate({"items": changes, "next": None})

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
        live, tags = workers.live(connection), ops.tags_of(connection, {row.op for row in rows})
        return [
            views.job(row, views.sorted_results(found[row.id], row.size_names, {}), tags[row.op], live) for row in rows
        ]

    # Results. Wherever a stored op is meant, a unique prefix of its key will do.

    def full_key(self, prefix: str) -> str:
        with self.db.read() as connection:
            return str(ops.find(connection, prefix).key)

    def lookup(self, request: wire.LookupRequest) -> wire.Lookup:
        spec = self.read_spec(request)
        return self._lookup(spec.key, request.target, spec.size_names)

    def profile(self, request: wire.ProfileRequest, spec: specs.Submitted | None = None) -> wire.ProfileReply:
        spec = spec or self.read_spec(request)
        with self.db.read() as connection:
            target = _known_target(request.target, workers.registered_targets(connection))
        found = self._lookup(spec.key, target.name, spec.size_names).results if request.tuned else []
        return profiles.profile_spec(spec, target, found)

    def best(self, key: str, target: str | None = None) -> wire.Lookup:
        return self._lookup(self.full_key(key), target, None)

    def _lookup(self, key: str, target: str | None, names: Sequence[str] | None) -> wire.Lookup:
        with self.db.read() as connection:
            rows, registered = results.bests(connection, [key]), workers.registered_targets(connection)
        return wire.Lookup(**self.answer(key, target or default_target(registered), names, rows, registered))

    def answer(
        self, key: str, target: str, names: Sequence[str] | None, rows: Sequence[Row], registered: Mapping[str, Target]
    ) -> dict[str, Any]:
        """A lookup's fields, from the op's rows of `results.bests`. Blocks only if one of them `needs_judging`."""
        if names is None:
            if not rows:
                raise not_found("op", key)
            names = rows[0].size_names
        found = [row for row in rows if row.target == target]
        profile = registered.get(target) or TARGETS.get(target)
        return views.lookup(key, target, profile, found, names, staleness.judge(self.db, found))

    def history(
        self, key: str, target: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> wire.Page[wire.ResultReply]:
        with self.db.read() as connection:
            op = ops.find(connection, key)
            rows, following = results.history(connection, op.key, target, limit, cursor)
        stale = staleness.judge(self.db, rows)
        items = [views.result(row, op.size_names, stale) for row in rows]
        return wire.Page[wire.ResultReply](items=items, next=following)

    def bundle(
        self,
        keys: Collection[str] | None = None,
        target: str | None = None,
        tag: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> wire.Page[wire.BundleEntry]:
        """An entry for each op and target that has results. `limit` counts ops, and unknown keys are left out."""
        with self.db.read() as connection:
            known = None if keys is None else {key for prefix in keys if (key := ops.full_key(connection, prefix))}
            listed, following = ops.listing(connection, limit, cursor, tag, known)
            rows = results.bests(connection, [op.key for op in listed])
            known_targets = TARGETS | workers.registered_targets(connection)
        rows = [row for row in rows if row.seq is not None and target in (None, row.target)]
        stale, by_op = staleness.judge(self.db, rows), {op.key: op for op in listed}
        groups = defaultdict(list)
        for row in rows:
            groups[row.op, row.target].append(row)
        entries = []
        for (key, name), group in sorted(groups.items()):
            fields = views.lookup(key, name, known_targets.get(name), group, by_op[key].size_names, stale)
            entries.append(wire.BundleEntry(**fields, spec=by_op[key].spec))
        return wire.Page[wire.BundleEntry](items=entries, next=following)

    def bundle_entries(
        self, keys: Collection[str] | None = None, target: str | None = None, tag: str | None = None
    ) -> list[dict[str, Any]]:
        """Every page of `bundle`, as `dump_bundle` takes them."""
        page = self.bundle(keys, target, tag)
        entries = page.items
        while page.next:
            page = self.bundle(keys, target, tag, cursor=page.next)
            entries += page.items
        return [entry.model_dump(mode="json") for entry in entries]

    def stale(
        self, target: str | None = None, limit: int = 100, cursor: str | None = None, tag: str | None = None
    ) -> wire.Page[wire.JobRequest]:
        """A request that would tune each stale best again. A page may be short, or empty, and still have a next."""
        with self.db.read() as connection:
            rows, following = results.maybe_stale(connection, GENERATOR, target, tag, limit, cursor)
            latest = ops.under_first_name(connection, {row.op for row in rows})
        verdicts = staleness.judge(self.db, rows)
        requests = [
            checked(
                wire.JobRequest,
                spec=latest[row.op].spec,
                sizes={name: [value] for name, value in views.named(latest[row.op].size_names, row.sizes).items()},
                target=row.target,
                mode="measure" if row.record["evidence"] == "measured" else "estimate",
            )
            for row in rows
            if verdicts.get(row.seq, row.stale) and row.op in latest
        ]
        return wire.Page[wire.JobRequest](items=requests, next=following)

    # Ops and tags

    def ops(self, limit: int = 100, cursor: str | None = None, tag: str | None = None) -> wire.Page[wire.OpReply]:
        with self.db.read() as connection:
            rows, following = ops.listing(connection, limit, cursor, tag)
            return wire.Page[wire.OpReply](items=self._op_views(connection, rows), next=following)

    def op(self, key: str, name: str | None = None) -> wire.OpDetail:
        """As first submitted, or as last submitted under `name`."""
        with self.db.read() as connection:
            op = ops.find(connection, key)
            shown = op if name is None else ops.get_named(connection, op.key, name)
            if shown is None:
                raise Refusal(404, "unknown_name", f"op {op.key} was never submitted as {str(name)[:100]!r}")
            [summary] = self._op_views(connection, [op])
            rows = [row for row in results.bests(connection, [op.key]) if row.seq is not None]
        found = views.sorted_results(rows, shown.size_names, staleness.judge(self.db, rows))
        own = {"name": shown.name, "shape": shown.shape, "spec": shown.spec, "results": found}
        return wire.OpDetail.model_validate(dict(summary) | own)

    @staticmethod
    def _op_views(connection: sa.Connection, rows: Sequence[Row]) -> list[wire.OpReply]:
        keys = [row.key for row in rows]
        names, tags = ops.names_of(connection, keys), ops.tags_of(connection, keys)
        counts = results.count_bests(connection, keys)
        return [views.op(row, names[row.key], tags[row.key], counts) for row in rows]

    def tags(self, limit: int = 100, cursor: str | None = None) -> wire.Page[wire.TagReply]:
        with self.db.read() as connection:
            rows, following = paging.slice_of(ops.tag_sizes(connection), limit, cursor)
        return wire.Page[wire.TagReply](items=[wire.TagReply(**row._asdict()) for row in rows], next=following)

    def untag(self, request: wire.UntagRequest) -> wire.TagReply:
        """The reply's `ops` is how many lost the tag."""
        with self.db.write() as connection:
            if not ops.has_tag(connection, request.tag):
                raise not_found("tag", request.tag)
            keys = None if request.ops is None else [ops.find(connection, prefix).key for prefix in request.ops]
            return wire.TagReply(tag=request.tag, ops=ops.untag(connection, request.tag, keys))

    # Removal. Each is one transaction.

    def delete(self, request: wire.DeleteRequest) -> wire.Removal:
        """Remove ops with all that they have, active jobs too. One unknown key, and nothing is removed."""
        with self._removing(request.dry_run) as connection:
            rows = {op.key: op for op in (ops.find(connection, prefix) for prefix in request.ops)}
            listed = self._op_views(connection, list(rows.values()))
            removed = removal.delete_ops(connection, list(rows), request.dry_run)
        return wire.Removal(dry_run=request.dry_run, ops=listed, **asdict(removed))

    def prune(self, request: wire.PruneRequest) -> wire.Removal:
        """Remove ended jobs and their trials. Best results and their history stay."""
        age = age_seconds(request.older_than)
        with self._removing(request.dry_run) as connection:
            before = connection.execute(sa.select(now(connection))).scalar_one() - age
            before = max(0.0, min(before, request.before.timestamp() if request.before else before))
            removed = removal.prune_jobs(connection, before, request.dry_run)
        return wire.Removal(dry_run=request.dry_run, before=views.moment(before), **asdict(removed))

    @contextlib.contextmanager
    def _removing(self, dry_run: bool) -> Iterator[sa.Connection]:
        """The queue's records go after the commit. A workflow with no job does nothing, and the next removal takes
        any that this one left; a job with no workflow would wait for ever."""
        with self.db.read() if dry_run else self.db.write() as connection:
            yield connection
        if not dry_run:
            with contextlib.suppress(Unavailable):
                self.queue().forget_removed_jobs()

    # The fleet

    def workers(self, limit: int = 100, cursor: str | None = None) -> wire.Page[wire.WorkerReply]:
        with self.db.read() as connection:
            rows, following = paging.slice_of(workers.live(connection), limit, cursor)
        return wire.Page[wire.WorkerReply](items=[views.worker(row) for row in rows], next=following)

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


def migrate(settings: Settings) -> str:
    """Bring our tables and the queue's up to date."""
    with Service(settings) as service:
        service.queue()
        return f"{service.db} is at schema revision {warptune_migrations.HEAD}"


def _known_target(name: str | None, registered: Mapping[str, Target]) -> Target:
    target, known = name or default_target(registered), {**TARGETS, **registered}
    if target not in known:
        close = [name for name in known if target in name] or difflib.get_close_matches(target, known, 1, 0.5)
        hint = f"did you mean {close[0]}? " if close else ""
        detail = f"unknown target {target!r}; {hint}choose from {', '.join(known)}, or start a worker on that GPU"
        raise Refusal(422, "unknown_target", detail, [Problem("target", detail)])
    return known[target]


def default_target(registered: Collection[str]) -> str:
    return next(iter(registered)) if len(registered) == 1 else DEFAULT_TARGET
