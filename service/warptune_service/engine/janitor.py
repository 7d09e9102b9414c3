"""Every worker's housekeeping: requeue dead workers' jobs, and end the jobs whose DBOS workflow has failed."""

from __future__ import annotations

import logging
import threading

from dbos import DBOS, WorkflowStatus

from ..errors import Unavailable
from ..service import Service
from ..store import jobs, workers
from .heartbeat import Heartbeat

log = logging.getLogger(__name__)

MAX_RECOVERIES = 5
_GAVE_UP = "MAX_RECOVERY_ATTEMPTS_EXCEEDED"


def keep_house(service: Service, heartbeat: Heartbeat, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            heartbeat.reap_local_workers()
            _requeue_orphans(service, heartbeat)
            _recover_workflows(service, heartbeat)
            _settle_ended_workflows(service)
        except Unavailable:
            pass  # the heartbeat reports it
        except Exception as error:
            if not stop.is_set():
                log.warning("housekeeping failed", extra={"cause": f"{type(error).__name__}: {error}"})
        stop.wait(service.settings.heartbeat_seconds)


def _requeue_orphans(service: Service, heartbeat: Heartbeat) -> None:
    queue = service.queue()
    with service.db.read() as connection:
        if not jobs.orphans(connection, workers.presumed_alive(connection, heartbeat.steady)):
            return
    with service.db.write() as connection:
        for job in jobs.orphans(connection, workers.presumed_alive(connection, heartbeat.steady), lock=True):
            log.warning("worker lost; its job is queued again", extra={"job": job.id, "worker": job.worker})
            if job.workflow:  # keeps its place in the queue, and its count of recoveries
                jobs.requeue(connection, job.id, job.workflow, job.priority)
            else:
                queue.enqueue(connection, job)


def _recover_workflows(service: Service, heartbeat: Heartbeat) -> None:
    # In this order, since a worker registers before it takes anything.
    pending = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
    with service.db.read() as connection:
        alive = set(connection.scalars(workers.presumed_alive(connection, heartbeat.steady)))
    if dead := {workflow.executor_id for workflow in pending if workflow.executor_id} - alive:
        DBOS.recover_workflows(sorted(dead))


def _settle_ended_workflows(service: Service) -> None:
    found = DBOS.list_workflows(status=["SUCCESS", "ERROR", "CANCELLED", _GAVE_UP], limit=200, load_input=False)
    if not (ended := {workflow.workflow_id: workflow for workflow in found}):
        return
    queue = service.queue()
    with service.db.write() as connection:
        for job in jobs.active_with_workflow(connection, list(ended)):
            if reason := _failure(ended[job.workflow]):
                log.error("job failed", extra={"job": job.id, "error": reason})
                jobs.end(connection, job.id, "failed", reason)
            else:  # its worker was stopping, and returned without starting it
                queue.enqueue(connection, job)
    DBOS.delete_workflows(sorted(ended))


def _failure(workflow: WorkflowStatus) -> str | None:
    if workflow.status == _GAVE_UP:
        return (
            f"its worker died or stopped answering {MAX_RECOVERIES + 1} times while running it, so it was given up; "
            "the workers' logs may say why, and running out of memory is the usual cause"
        )
    return f"internal error: {workflow.error}" if workflow.status == "ERROR" else None
