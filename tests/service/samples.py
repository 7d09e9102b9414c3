"""Specs, and made-up trials and results for tests of everything around the tuner."""

import threading
from dataclasses import replace

from warptune.wire import JobRequest
from warptune_compiler.backend import GENERATOR
from warptune_compiler.core.targets import TARGETS
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.scheduling.schedule import KernelSchedule, Schedule
from warptune_runtime.driver import Device
from warptune_service.engine.ledger import JobLedger, Patient
from warptune_service.store import jobs
from warptune_tuner.records import Trial, Winner


def spec(name="sum", width=64, size="T", values=(8,)):
    inputs = {"x": f"f32[{size}, {width}]"}
    return {
        "name": name,
        "inputs": inputs,
        "sizes": {size: list(values)},
        "program": "y = sum(x, -1)",
        "outputs": ["y"],
    }


def gpu(target, uuid="GPU-0"):
    profile = TARGETS.get(target) or replace(TARGETS["l4"], name=target, sm_count=7)
    return Device(ordinal=0, name=f"NVIDIA {target}", target=profile, driver_version="580", uuid=uuid)


def schedule(number):
    return Schedule(PlanChoice(), (KernelSchedule.of("made_up", {"number": number}),))


def figure(measured, microseconds):
    return {"time_us" if measured else "estimate_us": microseconds}


def trial(number, sizes=(8,), measured=False, **fields):
    return Trial(
        sizes, schedule(number), "ok", f"hash{number}", GENERATOR, **figure(measured, 100.0 - number), **fields
    )


def result(job, number=0, microseconds=10.0, sizes=(8,), **fields):
    measured = job.mode == "measure"
    evidence = "measured" if measured else "estimated"
    made = Winner(job.op, job.target, sizes, schedule(number), evidence, GENERATOR, f"hash{number}")
    return replace(made, **figure(measured, microseconds), **fields)


def claim(service, job_id, worker="test"):
    with service.db.write() as connection:
        row = jobs.claim(connection, job_id, worker, None)
    return JobLedger(Patient(service.db, threading.Event(), 0), row)


def start(service, document=None, **options):
    """A running job, and the store that its worker would have."""
    job, _ = service.submit(JobRequest(spec=document or spec(), **options))
    return job, claim(service, job.id)


def finish(service, document=None, mode="estimate", target=None, **fields):
    job, ledger = start(service, document, mode=mode, target=target)
    ledger.save(result(job, **fields))
    ledger.end(None)
    return service.job(job.id)
