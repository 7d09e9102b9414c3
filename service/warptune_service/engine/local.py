"""`warptune tune` without a server: this process runs its own jobs, and no one else's.

Such a job has no workflow, so it starts at once. If the process dies, the same command resumes it, and so does any
worker of the database.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from concurrent import futures
from typing import Self

from warptune import wire
from warptune_compiler.core.errors import DeviceError
from warptune_runtime.driver import Device, devices

from ..errors import Unavailable
from ..service import Service
from ..store import jobs, workers
from ..store.paging import Row
from .runner import Runner

Progress = Callable[[wire.JobReply], None]

_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 20


class LocalTuner:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._runners: dict[int | None, Runner] = {}
        self._thread = futures.ThreadPoolExecutor(1, "job")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for runner in self._runners.values():
            runner.close(wait_seconds=2)
        self._thread.shutdown()

    def run(self, request: wire.JobRequest, progress: Progress = lambda job: None) -> wire.JobReply:
        """The job once it has ended. On Ctrl-C, or if `progress` raises TimeoutError, it is cancelled, unless it is
        someone else's."""
        spec, gpu = self._service.read_spec(request), _local_gpu(request)
        if gpu:
            request = request.model_copy(update={"target": gpu.target.name})
            if request.mode != "estimate" or gpu.target.name not in self._service.targets():
                self._service.register_target(gpu.target)
        terms = self._service.terms(request)
        if terms.mode == "measure" and gpu is None:
            job, ours = self._service.submit(request, spec)
            return self._follow(job.id, ours, None, None, progress)
        runner = self._runner(gpu if terms.mode == "measure" else None)
        with self._service.db.write() as connection:
            row, ours = jobs.find_or_add(connection, spec, terms, request.priority, request.tags)
            claimed = jobs.claim(connection, row.id, runner.heartbeat.id, None) if ours else None
        return self._follow(row.id, ours, runner, claimed, progress)

    def _runner(self, device: Device | None) -> Runner:
        key = device.ordinal if device else None
        if key not in self._runners:
            self._runners[key] = Runner(self._service, device, listens=False, patience=_PATIENCE_SECONDS)
        return self._runners[key]

    def _follow(
        self, job_id: str, ours: bool, runner: Runner | None, claimed: Row | None, progress: Progress
    ) -> wire.JobReply:
        running: futures.Future[None] | None = None
        answered = time.monotonic()
        try:
            while True:
                if running and running.done():
                    running = running.result()
                try:
                    if runner and not running and (claimed := claimed or self._take_over(job_id, runner)):
                        running, claimed = self._thread.submit(runner.run, claimed), None
                    job = self._service.job(job_id)
                except Unavailable:
                    if time.monotonic() - answered > _PATIENCE_SECONDS:
                        raise
                else:
                    answered = time.monotonic()
                    progress(job)
                    if job.state in wire.ENDED:
                        return job
                if running:
                    futures.wait([running], _POLL_SECONDS)
                else:
                    time.sleep(_POLL_SECONDS)
        except (KeyboardInterrupt, TimeoutError):
            for stopping in self._runners.values():  # so that no further trial is recorded
                stopping.stop.set()
            if ours:
                with contextlib.suppress(Unavailable):
                    self._service.cancel(job_id)
            raise

    def _take_over(self, job_id: str, runner: Runner) -> Row | None:
        """Claim the job if it is waiting in a queue or its worker is dead."""
        runner.heartbeat.reap_local_workers()
        with self._service.db.write() as connection:
            job = jobs.get(connection, job_id, lock=True)
            alive = set(connection.scalars(workers.presumed_alive(connection, trust_expiry=True)))
            if job is None or job.state in wire.ENDED or job.worker in alive:
                return None
            return jobs.claim(connection, job_id, runner.heartbeat.id, None)


def _local_gpu(request: wire.JobRequest) -> Device | None:
    try:
        found = devices()
    except DeviceError:
        if request.mode != "estimate":  # only an explicit wish for estimates gets past a broken driver
            raise
        return None
    return next((device for device in found if request.target in (None, device.target.name)), None)
