"""Putting jobs into the DBOS queues.

A workflow only carries a job's id to a worker. The job's row names the one workflow that may run it, so a workflow
that outlives a cancel or a requeue does nothing.
"""

from __future__ import annotations

import contextlib
import uuid

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, EnqueueOptions, WorkflowSerializationFormat
from dbos import error as dbos_error

from .errors import Unavailable
from .store import jobs, workers
from .store.database import Database
from .store.paging import Row

APPLICATION = "warptune"
APPLICATION_VERSION = "1"  # a worker takes only workflows of its own version: changing this strands queued jobs
WORKFLOW = "warptune.run_job"


def queue_name(mode: str, target: str | None) -> str:
    return f"measure:{target}" if mode == "measure" else "estimate"


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.url = database.url.update_query_dict({name: str(value) for name, value in database.connect_args.items()})
        text = self.url.render_as_string(hide_password=False)
        try:
            DBOS.migrate(text)
        except (sa.exc.DBAPIError, dbos_error.DBOSException) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise Unavailable(f"{database}: {cause}") from None
        self._client = DBOSClient(
            system_database_url=text,
            system_database_pool_size=2,
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def enqueue(self, connection: sa.Connection, job: Row, priority: int | None = None) -> None:
        """Queue a job that the caller has locked, under a new workflow, in the caller's transaction."""
        priority = job.priority if priority is None else priority
        workflow = uuid.uuid4().hex
        options = EnqueueOptions(
            workflow_name=WORKFLOW,
            workflow_id=workflow,
            queue_name=queue_name(job.mode, job.target),
            app_version=APPLICATION_VERSION,
            priority=priority + 1,  # DBOS counts from 1
            serialization_type=WorkflowSerializationFormat.PORTABLE,
        )
        self._client.enqueue_in_transaction(connection, options, job.id)
        jobs.requeue(connection, job.id, workflow, priority)

    def withdraw(self, workflow: str) -> None:
        """Spare the workers a workflow that would do nothing. Failing to is harmless."""
        with contextlib.suppress(sa.exc.SQLAlchemyError):
            self._client.cancel_workflow(workflow)

    def forget_removed_jobs(self) -> None:
        """Delete the workflows of jobs that no longer exist. The janitor deletes one that a live worker still runs."""
        try:
            # In this order, since a workflow is committed with its job.
            found = self._client.list_workflows(name=WORKFLOW, load_output=False)
            carried = {workflow.workflow_id: workflow.input["args"][0] for workflow in found if workflow.input}
            with self._database.read() as connection:
                kept = jobs.existing(connection, set(carried.values()))
                live = {worker.id for worker in workers.live(connection)}
            running = {w.workflow_id for w in found if w.status == "PENDING" and w.executor_id in live}
            self._client.delete_workflows([id for id, job in carried.items() if job not in kept and id not in running])
        except sa.exc.SQLAlchemyError as error:
            raise Unavailable(f"{self._database}: {type(error).__name__}") from None

    def close(self) -> None:
        self._client.destroy()
