"""A real worker around a scripted search, so that tests decide when a job moves and how it misbehaves.

    python -m tests.service.scripted worker|tune [--gpu TARGET] [--uuid UUID] [--remote]

An op's name picks the script. `held` waits after three trials for a file named `release` in WARPTUNE_HOME; `deaf`
does too, and never asks whether it was cancelled; `killer` kills its worker; `hopeless` and `buggy` raise.
"""

import argparse
import json
import os
import signal
import sys
import time
import types
from pathlib import Path

from tests.service import samples
from warptune.wire import JobRequest
from warptune_compiler.core.errors import JobError
from warptune_service.settings import load_settings
from warptune_tuner.store import Cancelled

HOME = Path(os.environ["WARPTUNE_HOME"])
PACE = float(os.environ.get("SCRIPTED_TRIAL_SECONDS", 0.01))


class Evaluator:
    def __init__(self, target):
        self.target = target

    def check_fits(self, task):
        pass

    def close(self):
        pass


def note(word):
    with open(HOME / "timeline", "a") as timeline:
        timeline.write(f"{word}\n")


def tune(task, evaluator, store, settings):
    name, job = task.op.name, store._job
    if name == "killer":
        os.kill(os.getpid(), signal.SIGKILL)
    if name in ("hopeless", "buggy"):
        raise JobError("no candidate passed") if name == "hopeless" else KeyError("oops")
    note("begin")
    for number in range(len(store.job_trials(task.sizes)), settings.trial_limit):
        while True:
            if name != "deaf" and store.cancelled():
                raise Cancelled("cancelled")
            time.sleep(PACE)
            if name not in ("held", "deaf") or number < 3 or (HOME / "release").exists():
                break
        store.record(samples.trial(number, task.sizes, job.mode == "measure"))
    note("end")
    store.save(samples.result(job, sizes=task.sizes))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("role")
    parser.add_argument("--gpu")
    parser.add_argument("--uuid", default="GPU-0")
    parser.add_argument("--remote", action="store_true", help="as if on another machine: only silence shows its death")
    parser.add_argument("--request", type=json.loads)
    options = parser.parse_args()
    sys.modules["warptune_tuner.tuning"] = types.SimpleNamespace(tune=tune)
    from warptune_service.engine import heartbeat, local, runner
    from warptune_service.service import Service

    runner.EstimatingEvaluator = runner.MeasuringEvaluator = Evaluator
    gpus = (samples.gpu(options.gpu, options.uuid),) if options.gpu else ()
    if options.remote:
        heartbeat.pid_space = lambda: f"machine {os.getpid()}"
    if options.role == "tune":
        local.devices = lambda: gpus
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with Service(load_settings()) as service, local.LocalTuner(service) as tuner:
            print(tuner.run(JobRequest(**options.request)).model_dump_json())
    else:
        from warptune_service.engine import worker

        worker.devices, worker.get_device = lambda: gpus, gpus.__getitem__
        worker.run_worker(load_settings())


if __name__ == "__main__":
    main()
