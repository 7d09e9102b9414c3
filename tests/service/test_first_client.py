"""The client of release 0.1.0, replayed: the file has what it sent to the service of its day, and what it got."""

import json
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

import warptune
from tests.service import samples
from warptune_compiler.scheduling.schedule import Schedule
from warptune_service.engine.heartbeat import Heartbeat
from warptune_tuner.records import KernelUse

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)

EXCHANGES = Path(__file__).parent / "released" / "0.1.0-exchanges.json"
HEADERS = {"User-Agent": "python-httpx/0.28.1", "Content-Type": "application/json"}


def knob_names(schedule):
    return set(schedule["plan"]), [set(kernel) for kernel in schedule["kernels"]]


def assert_has_the_form(new, old, place):
    if place.endswith(".schedule"):  # the one object in which it refuses what it does not know
        assert knob_names(new) == knob_names(old), place
    elif isinstance(old, dict):
        assert new.keys() >= old.keys(), place
        for name in old:
            assert_has_the_form(new[name], old[name], f"{place}.{name}")
    elif isinstance(old, list):
        assert isinstance(new, list) and (new or not old), place
        for pair in zip(new, old, strict=False):
            assert_has_the_form(*pair, place)
    elif old is not None and new is not None:
        assert type(new) is type(old), place


@pytest.fixture
def tuned(service):
    """A finished job with one of today's schedules, of the strategy in the file, and that schedule's JSON."""
    options = warptune.sample_schedules(samples.spec(), 6, target="h100-sxm")
    schedule = next(option for option in options if option["kernels"][0]["strategy"] == "short_rows")
    job, ledger = samples.start(service)
    ledger.record(replace(samples.trial(0), schedule=Schedule.from_json(schedule)))
    kernels = (KernelUse(1, 32, 14, 0, 0, 0.5),)
    ledger.save(samples.result(job, schedule=Schedule.from_json(schedule), checked=("x[8, 64]",), kernels=kernels))
    ledger.end(None)
    return job, schedule


def test_its_requests_get_the_same_statuses_and_every_field_that_they_did(http, service, tuned):
    heartbeat = Heartbeat(service, None, listens=True)
    for old in json.loads(EXCHANGES.read_text().replace("JOB", tuned[0].id)):
        content = old["body"] and json.dumps(old["body"])
        reply = http.request(old["method"], old["path"], content=content, headers=HEADERS)
        assert reply.status_code == old["status"], old["path"]
        assert_has_the_form(reply.json(), old["reply"], old["path"])
    heartbeat.stop()


def test_other_callers_get_the_whole_schedule(http, tuned):
    def forward(request):
        reply = http.request(request.method, request.url.path, content=request.content, headers=request.headers)
        return httpx.Response(reply.status_code, content=reply.content)

    (job, schedule), transport = tuned, httpx.MockTransport(forward)
    plain, ours = httpx.Client(base_url="http://127.0.0.1", transport=transport), warptune.Client(transport=transport)
    replies = [plain.get(f"/v1/jobs/{job.id}").json(), plain.post("/v1/lookup", json={"spec": samples.spec()}).json()]
    replies += [ours.job(job.id).json(), ours.best(samples.spec(), "h100-sxm")]
    assert [reply["results"][0]["schedule"] for reply in replies] == [schedule] * 4
