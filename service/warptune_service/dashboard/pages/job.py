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

from ...errors import checked
from ...store import browse
from ...store.paging import Row
from .. import formats
from ..importance import knob_importances
from ..rendering import Paging, attachment, one_of, page_router, render, service_of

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
def job_page(request: Request, job_id: str, sizes: str = "", show: str = "", page: str = "") -> Response:
    service = service_of(request)
    job = service.job(job_id)
    combinations = {formats.sizes_key(named.values()): formats.sizes(named) for named in job.sizes}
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
        focus=latest if only is None else only,
        chart=_chart(job, trials, records, combinations),
        trials=[(trial.number, records[trial.number]) for trial in shown],
        defaults={formats.sizes_key(r["sizes"]): r["schedule"] for r in records.values() if r["origin"] == "default"},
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
def trials_csv(request: Request, job_id: str) -> Response:
    service = service_of(request)
    job = service.job(job_id)
    return StreamingResponse(_csv(service, job), headers=attachment(job.name, "-trials.csv"), media_type="text/csv")


@router.post("/jobs/{job_id}/cancel")
def cancel(request: Request, job_id: str) -> Response:
    return RedirectResponse(f"/jobs/{service_of(request).cancel(job_id).id}", 303)


@router.post("/jobs/{job_id}/again")
def tune_again(request: Request, job_id: str) -> Response:
    service = service_of(request)
    job = service.job(job_id)
    with service.db.read() as connection:
        spec = browse.job_spec(connection, job.id)
    same = job.model_dump(include={"target", "mode", "trials", "seconds", "priority", "sampler"})
    # With its own seed, a finished job would only be replayed. An unfinished one picks up its trials.
    seed = (job.seed + (job.state == "done")) % 2**32
    again, _ = service.submit(checked(wire.JobRequest, spec=spec, seed=seed, **same))
    return RedirectResponse(f"/jobs/{again.id}", 303)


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


def _csv(service: Service, job: wire.JobReply) -> Iterator[bytes]:
    names = list(job.sizes[0])
    rows: list[list[Any]] = [["number", "op", "target", "sizes", "strategy", "knobs", *CSV_FIELDS]]
    start = 0
    while rows:
        text = io.StringIO()
        csv.writer(text).writerows([map(_inert, row) for row in rows])
        yield text.getvalue().encode(errors="replace")
        with service.db.read() as connection:
            records = browse.trial_records(connection, job.id, range(start, start + CSV_BATCH))
        rows, start = [], start + len(records)
        for number, record in records.items():
            sizes = formats.sizes(dict(zip(names, record["sizes"], strict=True)))
            schedule = formats.strategy(record["schedule"]), formats.knobs(record["schedule"])
            rows.append([number, job.name, job.target, sizes, *schedule, *(record[field] for field in CSV_FIELDS)])


def _inert(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    risky = isinstance(cell, str) and (cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(tuple("=+-@")))
    return "'" + cell if risky else cell
