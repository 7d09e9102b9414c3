"""Running a claimed job on one GPU, or on the cost model."""

from __future__ import annotations

import contextlib
import logging
import threading

from warptune_compiler.errors import WarptuneError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.targets import TARGETS, Target
from warptune_runtime.driver import Device
from warptune_tuner.evaluation import Evaluator, Task
from warptune_tuner.evaluators.estimating import EstimatingEvaluator
from warptune_tuner.evaluators.measuring import MeasuringEvaluator
from warptune_tuner.records import Settings as Budget
from warptune_tuner.store import Cancelled
from warptune_tuner.tuning import tune

from ..errors import Unavailable
from ..service import Service
from ..store import workers
from ..store.jobs import Fenced
from ..store.paging import Row
from .gpu_lock import gpu_lock
from .heartbeat import Heartbeat
from .ledger import Ledger, Patient

log = logging.getLogger(__name__)

_ERROR_CHARACTERS = 4000


class Runner:
    """A registered worker, without the means of getting jobs. `device` is None to estimate."""

    def __init__(self, service: Service, device: Device | None, listens: bool, patience: float) -> None:
        self.stop = threading.Event()
        self.db = Patient(service.db, self.stop, patience)
        self.heartbeat = Heartbeat(service, device, listens)
        self._device, self._lock_dir = device, service.settings.lock_dir
        self._evaluator: Evaluator | None = None
        self._busy = threading.Lock()

    def run(self, job: Row) -> None:
        """Returns when the job has ended or is no longer ours."""
        ledger, about = Ledger(self.db, job), {"job": job.id, "op": job.name, "worker": job.worker}
        log.info("job started", extra={**about, "attempt": job.attempts, "trials_done": job.trials_done})
        try:
            with self._busy:
                error = self._attempt(job, ledger)
            ledger.end(error)
        except (Fenced, Cancelled):
            log.info("job left: cancelled, handed back or taken over", extra=about)
        else:
            log.info("job failed" if error else "job done", extra={**about, "error": error} if error else about)

    def _attempt(self, job: Row, ledger: Ledger) -> str | None:
        try:
            self._tune(job, ledger)
        except (Fenced, Cancelled, Unavailable):
            raise
        except WarptuneError as error:
            return str(error)[:_ERROR_CHARACTERS] or type(error).__name__
        except Exception as error:
            log.exception("job hit a bug", extra={"job": job.id})
            return f"internal error: {type(error).__name__}: {error}"[:_ERROR_CHARACTERS]
        return None

    def _tune(self, job: Row, ledger: Ledger) -> None:
        op = parse_spec(job.spec).op
        evaluator = self._evaluator_for((TARGETS | self.db.read(workers.registered_targets))[job.target])
        finished = ledger.finished_sizes()
        tasks = [Task(job.spec, op, tuple(sizes)) for sizes in job.combinations if tuple(sizes) not in finished]
        budget = Budget(job.trials, job.seconds, job.seed, job.sampler)
        with contextlib.ExitStack() as stack:
            if self._device:
                stack.enter_context(gpu_lock(self._lock_dir, self._device.uuid, ledger.cancelled))
            for task in tasks:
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
        """Give the current trial a moment to end, and then end the evaluator's children under it."""
        self.stop.set()
        self.heartbeat.stop()
        self._busy.acquire(timeout=wait_seconds)
        if self._evaluator:
            self._evaluator.close()
