"""One job: its progress, its trials, and what can be done with it."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastapi import Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse

from warptune import wire

from ...errors import Refusal, checked
from ...store import browse
from ...store.paging import Row
from ...store.tables import sizes_key
from .. import formats
from ..importance import knob_importances
from ..rendering import Paging, attachment, one_of, page_router, render, service_of, to_job

if TYPE_CHECKING:
    from ...service import Service

PAGE_SIZE = 25
MOST_AT_ONCE = 6000  # trials; a larger job is shown one size at a time
MOST_LABELS = 1000  # beyond this, points go without their knobs
MOST_SCORED = 300  # trials for the knobs' panel, evenly spaced; more would change little and cost seconds
CSV_BATCH = 1000
CSV_FIELDS = ("outcome", "time_us", "estimate_us", "origin", "reused", "error", "source_hash")

router = page_router()


@router.get("/jobs/{job_id}")
def job_page(
    request: Request, job_id: str, sizes: str = "", show: str = "", page: str = "", joined: str = ""
) -> Response:
    service = service_of(request)
    job = service.job(job_id)
    combinations = _combinations(job)
    with service.db.read() as connection:
        latest = browse.latest_sizes(connection, job.id)
        only = sizes if sizes in combinations else latest if job.trials_done > MOST_AT_ONCE else None
        trials = browse.trial_points(connection, job.id, only)
        show = one_of(show, ("fastest", "failed"))
        failed = [trial for trial in trials if trial.outcome != "ok"]
        listed = failed if show == "failed" else trials[::-1]
        if show == "fastest":
            listed = sorted(trials, key=lambda trial: trial.cost or math.inf)
        paging = Paging.of(page, PAGE_SIZE, len(listed))
        shown = listed[paging.start : paging.end]
        firsts = {trial.sizes: trial for trial in reversed(trials)}.values()  # the default is tried first
        detailed = trials if len(trials) <= MOST_LABELS else [*shown, *firsts]
        records = browse.trial_records(connection, job.id, (trial.number for trial in detailed))
    return render(
        request,
        "job.html",
        job=job,
        ended=job.state in wire.ENDED,
        combinations=combinations,
        only=only,
        one_at_a_time=job.trials_done > MOST_AT_ONCE,
        joined=bool(joined),
        focus=latest if only is None else only,
        chart=_chart(job, trials, records, combinations),
        trials=[(trial.number, records[trial.number]) for trial in shown],
        defaults={sizes_key(r["sizes"]): r["schedule"] for r in records.values() if r["origin"] == "default"},
        failures=len(failed),
        show=show,
        paging=paging,
    )


@router.get("/jobs/{job_id}/knobs")
def knobs(request: Request, job_id: str, sizes: str = "") -> Response:
    """A panel of the job's page, fetched after it because Optuna is slow."""
    service = service_of(request)
    job = service.job(job_id)
    with service.db.read() as connection:
        timed = [trial for trial in browse.trial_points(connection, job.id, sizes) if trial.cost]
        timed = timed[:: math.ceil(len(timed) / MOST_SCORED) or 1]
        records = browse.trial_records(connection, job.id, (trial.number for trial in timed))
    scored = [(records[trial.number]["schedule"], trial.cost) for trial in timed]
    return render(request, "knobs.html", job=job, importances=knob_importances(scored))


@router.get("/jobs/{job_id}/trials.csv")
def trials_csv(request: Request, job_id: str, sizes: str = "") -> Response:
    service = service_of(request)
    job = service.job(job_id)
    if sizes and sizes not in _combinations(job):
        raise Refusal(404, "not_found", f"this job has no sizes {sizes[:100]!r}")
    headers = attachment(job.name, "-trials.csv")
    return StreamingResponse(_csv(service, job, sizes or None), headers=headers, media_type="text/csv")


@router.post("/jobs/{job_id}/cancel")
def cancel(request: Request, job_id: str) -> Response:
    return RedirectResponse(f"/jobs/{service_of(request).cancel(job_id).id}", 303)


@router.post("/jobs/{job_id}/again")
def tune_again(request: Request, job_id: str) -> Response:
    service = service_of(request)
    job = service.job(job_id)
    with service.db.read() as connection:
        spec, spent = browse.job_spec(connection, job.id), browse.finished_seeds(connection, job.op, job.target)
    same = job.model_dump(include={"target", "mode", "trials", "seconds", "priority", "sampler"})
    # A finished job's seed would only replay its trials. With an unfinished one's, the search goes on from them.
    seed = job.seed
    while seed in spent:
        seed = (seed + 1) % 2**32
    return to_job(*service.submit(checked(wire.JobRequest, spec=spec, seed=seed, **same)))


def _combinations(job: wire.JobReply) -> dict[str, str]:
    """The label of each size combination, by its form in a query."""
    return {sizes_key(list(named.values())): formats.sizes(named) for named in job.sizes}


def _chart(
    job: wire.JobReply, trials: Sequence[Row], records: Mapping[int, Any], combinations: Mapping[str, str]
) -> dict[str, Any]:
    points = [
        (
            number,
            cost,
            strategy if outcome == "ok" else outcome,
            combinations[sizes],
            formats.knobs(records[number]["schedule"]) if number in records else "",
        )
        for number, sizes, outcome, strategy, cost in trials
    ]
    return {"measured": job.mode == "measure", "points": points}


def _csv(service: Service, job: wire.JobReply, sizes: str | None) -> Iterator[bytes]:
    labels, tags = _combinations(job), ", ".join(job.tags)
    yield _csv_lines([["number", "op", "target", "sizes", "strategy", "knobs", *CSV_FIELDS, "tags"]])
    with service.db.read() as connection:
        numbers = [trial.number for trial in browse.trial_points(connection, job.id, sizes)]
    for start in range(0, len(numbers), CSV_BATCH):
        with service.db.read() as connection:
            records = browse.trial_records(connection, job.id, numbers[start : start + CSV_BATCH])
        rows = []
        for number, record in records.items():
            where = job.name, job.target, labels[sizes_key(record["sizes"])]
            schedule = formats.strategy(record["schedule"]), formats.knobs(record["schedule"])
            rows.append([number, *where, *schedule, *(record[field] for field in CSV_FIELDS), tags])
        yield _csv_lines(rows)


def _csv_lines(rows: list[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    risky = isinstance(cell, str) and (cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(tuple("=+-@")))
    return "'" + cell if risky else cell
