"""A worker process: one GPU, or the cost model, and one DBOS queue."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import signal
import threading
import time
from typing import NoReturn

import sqlalchemy as sa
from dbos import DBOS, DBOSConfig, WorkflowSerializationFormat

from warptune.wire import ENDED
from warptune_runtime.driver import Device, devices, get_device

from ..errors import Refusal, Unavailable
from ..job_queue import APPLICATION, APPLICATION_VERSION, WORKFLOW, queue_name
from ..logs import configure_logs
from ..service import Service
from ..settings import Settings
from ..store import jobs
from ..store.paging import Row
from .janitor import MAX_RECOVERIES, keep_house
from .runner import Runner

log = logging.getLogger(__name__)

_STOP_SECONDS = 8  # Docker kills after 10


class Worker:
    def __init__(self, service: Service, device: Device | None, worker_id: str | None) -> None:
        self._service, self._queue = service, service.queue()
        self._queue_name = queue_name("measure" if device else "estimate", device.target.name if device else None)
        self._runner = Runner(service, device, listens=True, patience=math.inf, worker_id=worker_id)
        self.id = self._runner.heartbeat.id
        self.stop = self._runner.stop

    def start(self) -> None:
        config = DBOSConfig(
            name=APPLICATION,
            application_version=APPLICATION_VERSION,
            executor_id=self.id,
            system_database_url=self._queue.url.render_as_string(hide_password=False),
            sys_db_pool_size=4,
            sys_db_idle_transaction_timeout_sec=self._service.db.idle_seconds,
            run_migrations=False,
            enable_otlp=False,
            log_level="WARNING",
        )
        DBOS(config=config)

        @DBOS.step(name=f"{WORKFLOW}.step")
        def step(job_id: str) -> None:
            self._work(job_id, str(DBOS.workflow_id))

        portable = WorkflowSerializationFormat.PORTABLE

        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=MAX_RECOVERIES, serialization_type=portable)
        def workflow(job_id: str) -> None:
            step(job_id)

        DBOS.listen_queues([self._queue_name])
        DBOS.launch()
        DBOS.register_queue(self._queue_name, worker_concurrency=1, polling_interval_sec=0.25)
        chores = (self._service, self._runner.heartbeat, self.stop)
        threading.Thread(target=keep_house, args=chores, name="janitor", daemon=True).start()
        log.info("worker started", extra={"worker": self.id, "queue": self._queue_name})

    def _work(self, job_id: str, workflow: str) -> None:
        # A worker that was taken for dead, and woke before anyone else got the job, claims it again.
        with contextlib.suppress(jobs.Fenced):
            while job := self._runner.db.write(lambda connection: self._claim(connection, job_id, workflow)):
                self._runner.run(job)
        if self.stop.is_set():
            threading.Event().wait()  # keep our one slot filled until the process ends, or DBOS would bring more

    def _claim(self, connection: sa.Connection, job_id: str, workflow: str) -> Row | None:
        job = jobs.get(connection, job_id, lock=True)
        if job is None or job.state in ENDED or job.workflow != workflow or self.stop.is_set():
            return None
        # Asked under the row's lock, so a former owner can never claim after its successor has.
        status = DBOS.get_workflow_status(workflow)
        if status is None or (status.status, status.executor_id) != ("PENDING", self.id):
            return None
        return jobs.claim(connection, job_id, self.id, workflow)

    def shut_down(self) -> None:
        """Hand the job back under a new workflow, so that a restart does not count as one of its recoveries."""
        self.stop.set()
        with contextlib.suppress(Unavailable), self._service.db.write() as connection:  # else it is reaped
            for job in jobs.held_by(connection, self.id):
                self._queue.enqueue(connection, job)
                log.info("job handed back", extra={"job": job.id, "worker": self.id})
        self._runner.close(wait_seconds=2)
        log.info("worker stopped", extra={"worker": self.id})


def run_worker(
    settings: Settings, device: int | None = None, estimate: bool = False, worker_id: str | None = None
) -> NoReturn:
    """Work until SIGTERM or SIGINT. With neither option: the first GPU, or estimates if there is none."""
    if estimate and device is not None:
        raise Refusal(422, "invalid_setting", "a worker either estimates or has a device, not both")
    configure_logs(settings)
    gpu = None if estimate or (device is None and not devices()) else get_device(device or 0)
    worker = Worker(Service(settings), gpu, worker_id)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: worker.stop.set())
    worker.start()
    # Not `wait`: the handler would deadlock if it ran while that holds the event's lock.
    while not worker.stop.is_set():
        time.sleep(0.1)
    closing = threading.Thread(target=worker.shut_down, daemon=True)
    closing.start()
    closing.join(_STOP_SECONDS)
    logging.shutdown()
    os._exit(0)  # the interpreter would wait for DBOS's threads, and so for the end of a trial or of an outage
