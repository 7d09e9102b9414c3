"""Running a claimed job on one GPU, or on the cost model."""

from __future__ import annotations

import contextlib
import logging
import threading
import time

from warptune_compiler.core.errors import WarptuneError
from warptune_compiler.core.targets import TARGETS, Target
from warptune_compiler.frontend import parse_spec
from warptune_runtime.driver import Device
from warptune_runtime.errors import MachineError
from warptune_tuner.deadline import POLL_SECONDS, limited
from warptune_tuner.evaluation import Evaluator, Task
from warptune_tuner.evaluators.estimating import EstimatingEvaluator
from warptune_tuner.evaluators.measuring import MeasuringEvaluator
from warptune_tuner.records import Budget
from warptune_tuner.store import Cancelled
from warptune_tuner.tuning import tune

from ..errors import Unavailable
from ..service import Service
from ..store import workers
from ..store.jobs import Fenced
from ..store.paging import Row
from .gpu_lock import gpu_lock
from .heartbeat import Heartbeat
from .ledger import JobLedger, Patient

log = logging.getLogger(__name__)

_ERROR_CHARACTERS = 4000
# How long a job waits for its machine to recover before it fails. Someone is waiting for `warptune tune` to return.
WORKER_TROUBLE_SECONDS, COMMAND_TROUBLE_SECONDS = 3600, 2
_LONGEST_PAUSE_SECONDS = 5


class Runner:
    """Runs the jobs that a worker or `warptune tune` has claimed. `device` is None to estimate."""

    def __init__(
        self, service: Service, device: Device | None, listens: bool, patience: float, worker_id: str | None = None
    ) -> None:
        self.stop = threading.Event()
        self.db = Patient(service.db, self.stop, patience)
        self.heartbeat = Heartbeat(service, device, listens, worker_id)
        self._trouble_seconds = WORKER_TROUBLE_SECONDS if listens else COMMAND_TROUBLE_SECONDS
        self._device, self._lock_dir = device, service.settings.lock_dir
        self._evaluator: Evaluator | None = None
        self._busy = threading.Lock()

    def run(self, job: Row) -> None:
        """Returns when the job has ended or is no longer ours."""
        ledger, about = JobLedger(self.db, job), {"job": job.id, "op": job.name, "worker": job.worker}
        log.info("job started", extra={**about, "attempt": job.attempts, "trials_done": job.trials_done})
        try:
            with self._busy:
                error = self._attempt(job, ledger)
            ledger.end(error)
        except (Fenced, Cancelled):
            log.info("job left: cancelled, handed back or taken over", extra=about)
        else:
            log.info("job failed" if error else "job done", extra={**about, "error": error} if error else about)

    def _attempt(self, job: Row, ledger: JobLedger) -> str | None:
        try:
            self._outlast_trouble(job, ledger)
        except (Fenced, Cancelled, Unavailable):
            raise
        except WarptuneError as error:
            return str(error)[:_ERROR_CHARACTERS] or type(error).__name__
        except Exception as error:
            log.exception("job hit a bug", extra={"job": job.id})
            return f"internal error: {type(error).__name__}: {error}"[:_ERROR_CHARACTERS]
        return None

    def _outlast_trouble(self, job: Row, ledger: JobLedger) -> None:
        """While the machine cannot run the job, say why, pause, and resume from the stored trials."""
        since = pause = 0.0
        while True:
            try:
                return self._tune(job, ledger)
            except (MachineError, MemoryError) as error:
                cause = str(error)[:_ERROR_CHARACTERS] if isinstance(error, MachineError) else "out of memory"
            if not ledger.waiting:
                since, pause = time.monotonic(), POLL_SECONDS
                log.warning("job waits for its machine", extra={"job": job.id, "cause": cause})
            if time.monotonic() - since > self._trouble_seconds:
                raise MachineError(cause)
            ledger.set_waiting(f"its worker's machine has trouble, and it will go on when that ends: {cause}")
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            for _ in range(round(pause / POLL_SECONDS)):
                ledger.check()
                time.sleep(POLL_SECONDS)

    def _tune(self, job: Row, ledger: JobLedger) -> None:
        op = limited("reading the spec", lambda: parse_spec(job.spec).op, ledger.check)
        evaluator = self._evaluator_for((TARGETS | self.db.read(workers.registered_targets))[job.target])
        finished = ledger.finished_sizes()
        tasks = [Task(job.spec, op, tuple(sizes)) for sizes in job.combinations if tuple(sizes) not in finished]
        budget = Budget(job.trials, job.seconds, job.seed, job.sampler)
        with contextlib.ExitStack() as stack:
            if self._device:
                stack.enter_context(gpu_lock(self._lock_dir, self._device.uuid, ledger))
            for task in tasks:
                ledger.check()
                evaluator.check_fits(task)
            for task in tasks:
                tune(task, evaluator, ledger, budget)

    def _evaluator_for(self, target: Target) -> Evaluator:
        """One evaluator for the worker's life, because its child processes are slow to start."""
        if self._evaluator is None:
            self._evaluator = MeasuringEvaluator(self._device.ordinal) if self._device else EstimatingEvaluator(target)
        if isinstance(self._evaluator, EstimatingEvaluator):
            self._evaluator.target = target
        return self._evaluator

    def close(self, wait_seconds: float) -> None:
        """Give the job a moment to notice the stop, and then end the evaluator's children."""
        self.stop.set()
        self.heartbeat.stop()
        self._busy.acquire(timeout=wait_seconds)
        if self._evaluator:
            self._evaluator.close()
