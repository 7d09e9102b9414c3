import email.utils
import json
import time

import httpx
import numpy as np
import pytest

import warptune
from tests.sdk.fake_service import FakeService
from tests.sdk.specs import AXPY
from warptune import ArgumentError, JobError, ServiceError


def job(state, **fields):
    fields = {"name": "axpy", "trials_done": 3, "trials_total": 10, "results": [], "novelty": 1, **fields}
    return httpx.Response(200, json={"id": "j1", "state": state, **fields})


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    return pauses


def test_submit_sends_the_spec_the_given_options_and_the_token(monkeypatch):
    monkeypatch.setenv("WARPTUNE_TOKEN", "secret\n")
    service = FakeService(None, job("queued"))
    assert service.client().submit(AXPY, sizes={"T": [9]}, trials=np.int64(7), target="l4").state == "queued"
    (request,) = service.requests
    assert request.headers["Authorization"] == "Bearer secret"
    assert json.loads(request.content) == {
        "spec": warptune.Spec(AXPY, {"T": [9]}).document,
        "trials": 7,
        "target": "l4",
    }


def test_the_url_comes_from_the_environment_and_its_password_is_never_shown(monkeypatch):
    monkeypatch.setenv("WARPTUNE_URL", "http://me:hunter2@127.0.0.1:9/prefix/")
    service = FakeService(None, httpx.Response(400))
    with pytest.raises(ServiceError, match=r"at http://127\.0\.0\.1:9/prefix answered 400"):
        warptune.Client(transport=httpx.MockTransport(service.handle)).job("a/../b?c")
    assert service.requests[0].url.raw_path == b"/prefix/v1/jobs/a%2F..%2Fb%3Fc"
    for url in ("ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "http://127.0.0.1:9/?token=1"):
        with pytest.raises(ArgumentError, match="URL"):
            warptune.Client(url)


def test_safe_requests_retry_and_honour_retry_after(pauses):
    later = email.utils.formatdate(time.time() + 10, usegmt=True)
    busy = [httpx.Response(429, headers={"Retry-After": "2"}), httpx.Response(503, headers={"Retry-After": later})]
    assert FakeService(None, *busy, httpx.ReadError("reset"), job("done")).client().job("j1").state == "done"
    assert pauses[0] == 2 and 5 < pauses[1] <= 10 and len(pauses) == 3


@pytest.mark.parametrize(
    ("failure", "attempts"), [(httpx.ReadError("reset"), 1), (httpx.Response(502), 1), (httpx.Response(503), 4)]
)
def test_a_submission_goes_again_only_when_asked_and_its_error_says_that_it_may_exist(pauses, failure, attempts):
    service = FakeService(None, failure)
    with pytest.raises(ServiceError, match="may still have taken effect"):
        service.client().submit(AXPY)
    assert len(service.requests) == attempts


def test_wait_reports_progress_and_outlasts_an_outage(pauses):
    outage = [httpx.ConnectError("refused")] * 4
    done = job("done", results=[{"evidence": "measured", "time_us": 2.0}])
    seen = []
    submitted = FakeService(None, job("queued"), job("running"), *outage, done).client().submit(AXPY)
    assert submitted.wait(progress=lambda job: seen.append(job.state)) is submitted
    assert (seen[0], seen[-1], submitted.results[0].time_us) == ("running", "done", 2.0)


def test_the_bar_shows_names_as_plain_text(pauses, capsys):
    name = "[/x]\x1b[2J"
    service = FakeService(None, job("queued"), job("queued", name=name, waiting="no [b]GPU"), job("done", name=name))
    service.client().submit(AXPY).wait(progress=True)
    shown = capsys.readouterr().err
    assert "[/x]\\x1b[2J: no [b]GPU" in shown and "3/3" in shown


@pytest.mark.parametrize(
    ("last", "error", "message"),
    [
        (job("failed", error="too big"), JobError, "failed: too big"),
        (job("cancelled"), JobError, "cancelled"),
        (job("queued", waiting="no worker"), TimeoutError, "still queued: no worker"),
        (httpx.Response(404), ServiceError, "404"),
    ],
)
def test_wait_raises_unless_the_job_is_done(last, error, message):
    with pytest.raises(error, match=message):
        FakeService(None, job("queued"), last).client().submit(AXPY).wait(timeout=0)


@pytest.mark.parametrize("timeout", ["5", float("nan")])
def test_a_timeout_that_would_never_come_is_refused(timeout):
    with pytest.raises(ArgumentError, match="timeout="):
        FakeService(None, job("queued")).client().submit(AXPY).wait(timeout)


def test_listings_follow_their_cursors():
    pages = [{"items": [job(state).json()], "next": cursor} for state, cursor in [("done", "c1"), ("failed", None)]]
    service = FakeService(None, *[httpx.Response(200, json=page) for page in pages])
    assert [found.state for found in service.client().jobs()] == ["done", "failed"]
    assert service.requests[1].url.params["cursor"] == "c1"
