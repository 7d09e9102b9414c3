"""A job's progress as server-sent events."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator

from fastapi import Request

from warptune import wire

from ..blocking import blocking
from ..errors import Refusal, Unavailable
from ..service import Service

_POLL_SECONDS = 0.25
_QUIET_SECONDS = 15


async def job_events(request: Request, job_id: str, last: str | None) -> AsyncIterator[str]:
    """Each trial after number `last`, and the job whenever it changes, until it has ended.

    A stream also closes when the server stops or the caller's token is revoked; a client resumes with Last-Event-ID.
    """
    state = request.app.state
    service: Service = state.service
    shown, spoke = None, time.monotonic()
    while not state.closing.is_set():
        try:
            await state.access.identify(request)
            if request.state.access is None:
                return
            job, trials = await blocking(service.settings.db_timeout_seconds, _news, service, job_id, last)
        except Unavailable:
            await asyncio.sleep(1)
            continue
        except Refusal:  # the job was deleted, as a client that reconnects is told
            return
        events = [f"id: {trial.number}\nevent: trial\ndata: {trial.model_dump_json()}\n\n" for trial in trials]
        last = str(trials[-1].number) if trials else last
        caught_up = len(trials) < wire.MAX_PAGE
        if caught_up and job != shown:
            events.append(f"event: job\ndata: {job.model_dump_json()}\n\n")
            shown = job
        if events or time.monotonic() - spoke > _QUIET_SECONDS:
            spoke = time.monotonic()
            yield "".join(events) or ": waiting\n\n"
        if caught_up:
            if job.state in wire.ENDED:
                return
            await asyncio.sleep(_POLL_SECONDS)


def _news(service: Service, job_id: str, last: str | None) -> tuple[wire.JobReply, list[wire.TrialReply]]:
    job = service.job(job_id)  # first, so that an ended job's trials are all there
    if job.trials_done <= (0 if last is None else int(last) + 1):
        return job, []
    return job, service.trials(job_id, wire.MAX_PAGE, last).items
