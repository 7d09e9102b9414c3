"""`warptune tune` without a server."""

import json
import os
import signal

import pytest

from harness.fleet import STEADY, until
from tests.service.samples import spec
from warptune.wire import JobRequest
from warptune_service.service import Service
from warptune_service.settings import load_settings

HELD = {"spec": spec("held"), "trials": 6}


@pytest.fixture
def service(sqlite_url):
    with Service(load_settings(db=sqlite_url, db_timeout_seconds=30)) as opened:
        yield opened


def midway(service):
    return until(lambda: [job for job in service.jobs(state="running").items if job.trials_done == 3])[0]


def outcome(process):
    assert process.wait(120) == 0
    return json.loads(process.output.splitlines()[-1])


def test_it_runs_its_own_job_on_the_local_gpu_and_leaves_others_queued(laptop, service):
    other, _ = service.submit(JobRequest(spec=spec(width=5)))
    job = outcome(laptop.tune({"spec": spec(values=[1, 8]), "trials": 2}, "--gpu", "new-gpu"))
    assert (job["state"], job["target"], job["mode"], job["trials_done"]) == ("done", "new-gpu", "measure", 4)
    assert service.job(other.id).state == "queued" and service.workers().items == []


def test_ctrl_c_cancels_the_job(laptop, service):
    process = laptop.tune(HELD)
    job = midway(service)
    process.send_signal(signal.SIGINT)
    assert process.wait(120) != 0 and service.job(job.id).state == "cancelled"


@pytest.mark.parametrize("heir", ["the same command", "a worker"])
def test_a_killed_commands_job_is_resumed_by(heir, laptop, service):
    process = laptop.tune(HELD)
    job = midway(service)
    process.kill()  # and nobody waits for it, so it keeps its pid
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    laptop.release()
    laptop.worker() if heir == "a worker" else laptop.tune(HELD)
    until(lambda: service.job(job.id).state == "done", STEADY["expiry_seconds"] - 10)
    assert [trial.worker == job.worker for trial in service.trials(job.id).items] == [True] * 3 + [False] * 3


def test_a_job_for_another_machines_gpu_is_queued_and_followed(laptop, service):
    process = laptop.tune({"spec": spec(), "trials": 2, "target": "l4", "mode": "measure"})
    until(lambda: service.jobs(state="queued").items)
    laptop.worker("--gpu", "l4")
    assert outcome(process)["results"][0]["evidence"] == "measured"
