"""Running many tuning requests to their end: on a service, or in this process."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from warptune import Client, Job, JobError, ServiceError, SpecError

if TYPE_CHECKING:
    from warptune_service.service import Service

Show = Callable[[dict[str, Any]], None]

_OPTIONS = ("target", "mode", "trials", "seconds", "priority", "seed", "sampler", "tags")


@dataclass
class Submission:
    """One spec of `warptune tune`, and what became of it."""

    origin: str
    request: dict[str, Any]  # the arguments of `Client.submit`; empty for a file that could not be read
    job: dict[str, Any] | None = None  # as last seen
    refusal: str | None = None  # why it has no job

    @property
    def state(self) -> str:
        return self.job["state"] if self.job else "refused" if self.refusal else "not started"


def run_on_service(client: Client, submissions: Sequence[Submission], deadline: float, show: Show) -> None:
    """All are queued first, so that several workers can share them. At the deadline, raises TimeoutError."""
    pending: list[tuple[Submission, Job]] = []

    def note(submission: Submission, job: Job) -> None:
        submission.job = job.json()
        show(submission.job)

    def look_ahead(first: Job) -> None:
        """Jobs start in order, so those up to the first that is still queued are the ones that other workers have."""
        note(pending[0][0], first)
        for submission, job in pending[1:]:
            if time.monotonic() < deadline:
                with contextlib.suppress(JobError, TimeoutError, ServiceError):
                    job.wait(0, progress=False)
                note(submission, job)
            if job.state == "queued":
                break

    try:
        for submission in submissions:
            _check(deadline)
            with _blaming(submission):
                pending.append((submission, client.submit(**submission.request)))
                submission.job = pending[-1][1].json()
        while pending:
            submission, job = pending[0]
            with _blaming(submission, show), contextlib.suppress(JobError):
                job.wait(deadline - time.monotonic(), progress=look_ahead)
            pending.pop(0)
    except TimeoutError:
        ours = {job.id for _, job in pending if not job.joined}  # someone else is waiting for the others
        for submission, job in reversed(pending):  # the last first, so that a freed worker starts none of them
            with _blaming(submission, show):
                note(submission, job.cancel() if job.id in ours else job)
        raise
    except BaseException:
        if pending:
            ids = " ".join(dict.fromkeys(job.id for _, job in pending))
            print(f"The service goes on. To stop it: warptune cancel --server {client.url} {ids}", file=sys.stderr)
        raise


def run_here(client: Client, service: Service, submissions: Sequence[Submission], deadline: float, show: Show) -> None:
    """One after another. At the deadline, raises TimeoutError."""
    from warptune import wire
    from warptune_service.engine.local import LocalTuner
    from warptune_service.errors import checked

    def note(job: wire.JobReply) -> None:
        submission.job = job.model_dump(mode="json")
        show(submission.job)
        if job.state not in wire.ENDED:
            _check(deadline)

    with LocalTuner(service) as tuner:
        for submission in submissions:
            _check(deadline)
            with _blaming(submission, show):
                try:
                    tuner.run(checked(wire.JobRequest, **submission.request), note)
                except TimeoutError:  # the tuner has cancelled the job, if it was ours
                    if submission.job:
                        submission.job = client.job(submission.job["id"]).json()
                        show(submission.job)
                    raise


def _check(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise TimeoutError


@contextlib.contextmanager
def _blaming(submission: Submission, show: Show = lambda job: None) -> Iterator[None]:
    """Keeps a fault of one spec or job from stopping the rest. A bad option is every spec's, and is raised."""
    try:
        yield
    except (SpecError, ServiceError) as error:
        status = 422 if isinstance(error, SpecError) else getattr(error, "status", None)
        if status == 404 and submission.job:
            submission.job |= {"state": "cancelled", "error": "it was deleted", "waiting": None, "results": []}
            show(submission.job)
        elif status == 422 and not any(problem.field in _OPTIONS for problem in getattr(error, "errors", ())):
            submission.refusal = f"{submission.origin}: {error}"
        else:
            raise
