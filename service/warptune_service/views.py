"""Rows as wire models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from warptune import wire
from warptune_compiler.core.targets import Target

from .store.paging import Row
from .store.tables import sizes_of

_RESULT_DEFAULTS = {name: field.default for name, field in wire.ResultReply.model_fields.items()}


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def named(names: Sequence[str], sizes: str) -> dict[str, int]:
    return dict(zip(names, sizes_of(sizes), strict=True))


def _result_fields(row: Row, names: Sequence[str], stale: Mapping[int, bool]) -> dict[str, Any]:
    """`stale` holds verdicts that are newer than the row's, by its `seq`."""
    record = row.record
    fields = {name: record.get(name, default) for name, default in _RESULT_DEFAULTS.items()}
    fields["sizes"], fields["size_values"] = dict(zip(names, record["sizes"], strict=True)), record["sizes"]
    fields["stale"], fields["job"], fields["created_at"] = (
        stale.get(row.seq, row.stale),
        row.job,
        moment(row.created_at),
    )
    return fields


def _sorted_fields(rows: Iterable[Row], names: Sequence[str], stale: Mapping[int, bool]) -> list[dict[str, Any]]:
    return sorted((_result_fields(row, names, stale) for row in rows), key=itemgetter("target", "size_values"))


def result(row: Row, names: Sequence[str], stale: Mapping[int, bool]) -> wire.ResultReply:
    return wire.ResultReply.model_validate(_result_fields(row, names, stale))


def sorted_results(rows: Iterable[Row], names: Sequence[str], stale: Mapping[int, bool]) -> list[wire.ResultReply]:
    return [wire.ResultReply.model_validate(fields) for fields in _sorted_fields(rows, names, stale)]


def lookup(
    key: str, target: str, profile: Target | None, rows: Iterable[Row], names: Sequence[str], stale: Mapping[int, bool]
) -> dict[str, Any]:
    """The fields of a `wire.Lookup`. Making the models as well would slow every lookup, only to write the same JSON."""
    found = _sorted_fields(rows, names, stale)
    return {"op": key, "target": target, "profile": vars(profile) if profile else None, "results": found}


def trial(row: Row, names: Sequence[str]) -> wire.TrialReply:
    sizes = {"sizes": named(names, row.sizes), "size_values": sizes_of(row.sizes)}
    own = {"number": row.number, "strategy": row.strategy, "worker": row.worker, "created_at": moment(row.created_at)}
    return wire.TrialReply.model_validate({**row.record, **sizes, **own})


def op(row: Row, names: list[str], tags: list[str], counts: Mapping[tuple[str, str], int]) -> wire.OpReply:
    """`counts` is of best results, by key and evidence."""
    tagged = getattr(row, "combinations", None)
    return wire.OpReply(
        op=row.key,
        name=row.name,
        names=names,
        tags=tags,
        shape=row.shape,
        measured=counts.get((row.key, "measured"), 0),
        estimated=counts.get((row.key, "estimated"), 0),
        tagged_sizes=tagged and [dict(zip(row.size_names, values, strict=True)) for values in tagged],
        created_at=moment(row.created_at),
    )


def worker(row: Row) -> wire.WorkerReply:
    times = {"started_at": moment(row.started_at), "heartbeat_at": moment(row.heartbeat_at)}
    return wire.WorkerReply.model_validate({**row._asdict(), **times})


def job(row: Row, results: list[wire.ResultReply], tags: list[str], live_workers: Sequence[Row]) -> wire.JobReply:
    fields = row._asdict()
    times = {name: fields[name] and moment(fields[name]) for name in ("created_at", "started_at", "ended_at")}
    return wire.JobReply.model_validate(
        {
            **fields,
            **times,
            "sizes": [dict(zip(row.size_names, values, strict=True)) for values in row.combinations],
            "trials_total": row.trials * len(row.combinations),
            "results": results,
            "tags": tags,
            "error": row.error if row.state in wire.ENDED else None,
            "waiting": _waiting(row, live_workers),
        }
    )


def _waiting(job: Row, live_workers: Sequence[Row]) -> str | None:
    if job.state in wire.ENDED:
        return None
    if job.state == "running" and any(w.id == job.worker for w in live_workers):
        return job.error  # see `jobs.set_waiting`
    able = [w for w in live_workers if w.listens and w.mode == job.mode and w.target in (None, job.target)]
    lost = "its worker stopped answering; " if job.state == "running" else ""
    if not able and job.mode == "measure":
        return f"{lost}no live worker has a {job.target} GPU: start `warptune worker` on a machine with one"
    if not able:
        return f"{lost}no live worker estimates: start `warptune worker --estimate`"
    if all(w.job for w in able):
        return f"{lost}every worker that can take it is busy ({len(able)} in all)"
    return f"{lost}a free worker is about to take it or a job ahead of it"
