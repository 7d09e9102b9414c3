"""The list of jobs, and the workers with their queue."""

from __future__ import annotations

from typing import get_args

from fastapi import Request, Response

from warptune import wire

from ...store import browse
from ..rendering import one_of, page_router, render, service_of

PAGE_SIZE = 50
QUEUE_SHOWN = 200

router = page_router()


@router.get("/jobs")
def jobs(request: Request, state: str = "", tag: str = "", cursor: str = "") -> Response:
    states = get_args(wire.State)
    state = one_of(state, states)
    service = service_of(request)
    page = service.jobs(limit=PAGE_SIZE, cursor=cursor or None, state=state or None, tag=tag or None)
    with service.db.read() as connection:
        tags = browse.tags_in_use(connection)
    return render(request, "jobs.html", page=page, states=states, state=state, tags=tags, tag=tag, first=not cursor)


@router.get("/workers")
def workers(request: Request) -> Response:
    service = service_of(request)
    running = service.jobs(limit=QUEUE_SHOWN, state="running").items
    queued = service.jobs(limit=QUEUE_SHOWN, state="queued")
    waiting = [job for job in running if job.waiting] + sorted(queued.items, key=lambda j: (j.priority, j.created_at))
    return render(
        request,
        "workers.html",
        workers=service.workers(limit=wire.MAX_PAGE).items,
        running={job.id: job for job in running},
        waiting=waiting,
        more=queued.next is not None,
    )
