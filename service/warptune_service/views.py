"""Rows as wire models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from pydantic_core import to_json

from warptune import wire
from warptune_compiler.targets import Target

from .store.jobs import sizes_of
from .store.paging import Row


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _named(names: Sequence[str], sizes: str) -> dict[str, int]:
    return dict(zip(names, sizes_of(sizes), strict=True))


def _result_json(row: Row, names: Sequence[str], stale: Mapping[int, bool]) -> bytes:
    head = to_json({"sizes": _named(names, row.sizes), "stale": stale.get(row.seq, row.stale)})
    return b"%s,%s" % (head[:-1], row.reply[1:].encode())


def _in_order(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.target, sizes_of(row.sizes)))


def result(row: Row, names: Sequence[str], stale: Mapping[int, bool]) -> wire.ResultReply:
    """`stale` holds verdicts that are newer than the row's, by its `seq`."""
    return wire.ResultReply.model_validate_json(_result_json(row, names, stale))


def sorted_results(rows: Iterable[Row], names: Sequence[str], stale: Mapping[int, bool]) -> list[wire.ResultReply]:
    return [result(row, names, stale) for row in _in_order(rows)]


def lookup_json(
    key: str, target: str, profile: Target | None, rows: Iterable[Row], names: Sequence[str], stale: Mapping[int, bool]
) -> bytes:
    """A `wire.Lookup`, pieced together from stored text."""
    head = to_json({"op": key, "target": target, "profile": profile and vars(profile)})
    return b'%s,"results":[%s]}' % (head[:-1], b",".join([_result_json(row, names, stale) for row in _in_order(rows)]))


def trial(row: Row, names: Sequence[str]) -> wire.TrialReply:
    sizes = {"sizes": _named(names, row.sizes), "size_values": sizes_of(row.sizes)}
    own = {"number": row.number, "strategy": row.strategy, "worker": row.worker, "created_at": moment(row.created_at)}
    return wire.TrialReply.model_validate({**row.record, **sizes, **own})


def worker(row: Row) -> wire.WorkerReply:
    times = {"started_at": moment(row.started_at), "heartbeat_at": moment(row.heartbeat_at)}
    return wire.WorkerReply.model_validate({**row._asdict(), **times})


def job(row: Row, results: list[wire.ResultReply], live_workers: Sequence[Row]) -> wire.JobReply:
    fields = row._asdict()
    times = {name: fields[name] and moment(fields[name]) for name in ("created_at", "started_at", "ended_at")}
    return wire.JobReply.model_validate(
        {
            **fields,
            **times,
            "sizes": [dict(zip(row.size_names, values, strict=True)) for values in row.combinations],
            "trials_total": row.trials * len(row.combinations),
            "results": results,
            "waiting": _waiting(row, live_workers),
        }
    )


def _waiting(job: Row, live_workers: Sequence[Row]) -> str | None:
    if job.state in wire.ENDED or (job.state == "running" and any(w.id == job.worker for w in live_workers)):
        return None
    able = [w for w in live_workers if w.listens and w.mode == job.mode and w.target in (None, job.target)]
    lost = "its worker stopped answering; " if job.state == "running" else ""
    if not able and job.mode == "measure":
        return f"{lost}no live worker has a {job.target} GPU: start `warptune worker` on a machine with one"
    if not able:
        return f"{lost}no live worker estimates: start `warptune worker --estimate`"
    if all(w.job for w in able):
        return f"{lost}every worker that can take it is busy ({len(able)} in all)"
    return f"{lost}a free worker is about to take it or a job ahead of it"
