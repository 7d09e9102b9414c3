import contextlib
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import Request, Response
from fastapi.testclient import TestClient

from harness.fleet import until
from tests.service.samples import gpu, spec
from tests.service.test_routes import problem
from warptune.wire import JobRequest
from warptune_service import bounded, server, specs
from warptune_service.access import COOKIE, safe_next, sign_in
from warptune_service.api.app import create_app
from warptune_service.api.guard import RateLimit
from warptune_service.errors import Refusal
from warptune_service.logs import _Formatter
from warptune_service.service import Service
from warptune_service.settings import load_settings


@pytest.fixture
def url(sqlite_url):
    return sqlite_url


@contextlib.contextmanager
def client(url, **settings):
    """In this process: nothing listens, whatever `host` says."""
    with (
        Service(load_settings(db=url, db_timeout_seconds=30, **settings)) as service,
        TestClient(create_app(service), base_url="http://127.0.0.1") as http,
    ):
        yield http


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def test_an_open_service_refuses_foreign_hosts_and_origins(http):
    for host in ("localhost:8750", "127.0.0.1", "[::1]:8750", "LOCALHOST"):
        assert http.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "evil@localhost", "[", ""):
        problem(http.get("/v1/jobs", headers={"Host": host}), 403, "foreign_host")
        assert http.get("/", headers={"Host": host, "Accept": "text/html"}).status_code == 403
    for origin in ("http://evil.example", "null", "http://127.0.0.1:9", "http://127.0.0.1.evil.example"):
        problem(http.post("/v1/jobs", json={"spec": spec()}, headers={"Origin": origin}), 403, "foreign_origin")
    problem(
        http.post("/v1/jobs", json={"spec": spec()}, headers={"Sec-Fetch-Site": "cross-site"}), 403, "foreign_origin"
    )
    assert http.get("/v1/jobs", headers={"Sec-Fetch-Site": "cross-site"}).json()["items"] == []  # a link may lead here


def test_a_proxys_name_can_be_allowed(url):
    with client(url, allowed_hosts="other.example, tune.example") as http:
        assert http.get("/v1/jobs", headers={"Host": "tune.example:443"}).status_code == 200
        assert http.get("/v1/jobs", headers={"Origin": "https://tune.example"}).status_code == 200


def test_once_a_token_exists_everything_but_health_needs_one(http, service):
    assert http.get("/v1/jobs").status_code == 200
    _, read = service.create_token("read")
    routes = [(method, path) for path, item in http.app.openapi()["paths"].items() for method in item]
    for method, path in [*routes, *(("get", p) for p in ("/", "/docs", "/openapi.json", "/nothing", "/healthz/"))]:
        for headers in ({}, bearer("wrong"), bearer(read[:-1]), {"Authorization": read}):
            assert http.request(method, path, headers=headers).status_code == (200 if path == "/healthz" else 401), path
    page = http.get("/jobs?state=done", headers={"Accept": "text/html"}, follow_redirects=False)
    assert page.headers["location"] == "/signin?next=%2Fjobs%3Fstate%3Ddone"


def test_a_read_token_changes_nothing_and_revoking_the_last_token_opens_nothing(http, service):
    (reader, read), (writer, write) = service.create_token("read", "ci"), service.create_token("write")
    job = http.post("/v1/jobs", json={"spec": spec()}, headers=bearer(write)).json()
    problem(http.post("/v1/jobs", json={"spec": spec()}, headers=bearer(read)), 403, "read_only_token")
    problem(http.post(f"/v1/jobs/{job['id']}/cancel", headers=bearer(read)), 403, "read_only_token")
    assert http.post("/v1/lookup", json={"spec": spec()}, headers=bearer(read)).status_code == 200
    assert http.get("/v1/jobs", headers={**bearer(read), "Host": "tune.example"}).status_code == 200
    for token, secret in ((reader, read), (writer, write)):
        service.revoke_token(token.id)
        problem(http.get("/v1/jobs", headers=bearer(secret)), 401, "unauthorized")
    problem(http.get("/v1/jobs"), 401, "unauthorized")
    assert [(token.name, token.revoked_at is not None) for token in service.tokens()] == [("ci", True), ("", True)]


def test_only_a_tokens_hash_is_stored(service, tmp_path):
    token, secret = service.create_token("write")
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("warptune.db*"))
    assert token.id.encode() in stored and secret[3:].encode() not in stored


def test_the_cookie_works_only_from_this_site(http, service):
    _, secret = service.create_token("write")
    http.get("/healthz")
    state = {"tokens": http.app.state.access._tokens}
    request, response = Request({"type": "http", "headers": [], "path": "/", "state": state}), Response()
    assert not sign_in(request, response, "wrong") and "set-cookie" not in response.headers
    assert sign_in(request, response, secret)
    assert "HttpOnly" in response.headers["set-cookie"] and "SameSite" in response.headers["set-cookie"]
    http.cookies[COOKIE] = secret
    body = {"spec": spec()}
    problem(http.post("/v1/jobs", json=body, headers={"Origin": "http://evil.example"}), 403, "foreign_origin")
    assert http.post("/v1/jobs", json=body, headers={"Origin": "http://127.0.0.1"}).status_code == 202


def test_signing_in_never_leads_to_another_site():
    assert safe_next("/jobs?state=done") == "/jobs?state=done"
    assert {safe_next(p) for p in ("//evil.example", "/\\evil.example", "/\t/evil.example", "https://x", "", None)} == {
        "/"
    }


class WouldListen(Exception):
    pass


@pytest.fixture
def no_listening(monkeypatch):
    def listen(settings):
        raise WouldListen

    monkeypatch.setattr(server, "listen", listen)
    monkeypatch.setattr(server, "configure_logs", lambda settings: None)


def test_a_servers_gpus_count_before_its_first_request(url, service, no_listening, monkeypatch):
    monkeypatch.setattr(server, "devices", lambda: (gpu("l4"),))
    with pytest.raises(WouldListen):
        server.serve(load_settings(db=url))
    job, _ = service.submit(JobRequest(spec=spec()))
    assert (job.target, job.mode) == ("l4", "measure")


def test_it_will_not_listen_beyond_loopback_without_a_token(url, service, no_listening):
    exposed = load_settings(db=url, host="0.0.0.0")
    with pytest.raises(Refusal, match="warptune token create"):
        server.serve(exposed, workers=False)
    with client(url, host="0.0.0.0") as http:
        problem(http.get("/v1/jobs"), 401, "unauthorized")
    token, _ = service.create_token("read")
    with pytest.raises(WouldListen):
        server.serve(exposed, workers=False)
    service.revoke_token(token.id)
    with pytest.raises(Refusal, match="without a token"):
        server.serve(exposed, workers=False)


def test_the_queue_has_a_limit_that_spares_equal_submissions(url):
    with client(url, max_queued_jobs=2) as http:
        replies = [http.post("/v1/jobs", json={"spec": spec(width=width)}) for width in (1, 2, 3, 1)]
        assert [reply.status_code for reply in replies] == [202, 202, 429, 200]
        assert "2 jobs" in problem(replies[2], 429, "queue_full")["detail"] and replies[2].headers["retry-after"]
        assert len(http.get("/v1/ops").json()["items"]) == 2


def test_each_client_has_its_own_rate_limit(url, service):
    (_, first), (_, second) = service.create_token("read"), service.create_token("read")
    with client(url, max_requests_per_second=0.001) as http:
        for headers, status in ((bearer(first), 200), (bearer(second), 200), (bearer("guess"), 401)):
            assert http.get("/v1/jobs", headers=headers).status_code == status
            refused = http.get("/v1/jobs", headers=headers)
            assert problem(refused, 429, "rate_limited") and int(refused.headers["retry-after"]) > 100
        assert http.get("/healthz").status_code == 200


def test_a_rate_limit_refills():
    limit = RateLimit(10)
    for now, allowed in ((0.0, 20), (0.55, 5), (100.0, 20)):
        for _ in range(allowed):
            limit.spend("client", now)
        with pytest.raises(Refusal):
            limit.spend("client", now)


def test_long_specs_wait_apart_from_other_requests(http, monkeypatch):
    monkeypatch.setattr(bounded, "_children", threading.Semaphore(0))  # as if two slow ones were being read
    monkeypatch.setattr(bounded, "_waiting", threading.Semaphore(1))
    long = {"spec": spec(), "sizes": None}
    long["spec"]["program"] += "\n# " + "wait " * specs.INLINE_CHARACTERS
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(http.post, "/v1/jobs", json=long)
        try:
            until(lambda: bounded._waiting._value == 0)
            problem(http.post("/v1/lookup", json=long), 429, "too_many_long_specs")
            short = http.post("/v1/jobs", json={"spec": spec()})
        finally:
            bounded._children.release()
        assert (short.status_code, waiting.result().json()["id"]) == (202, short.json()["id"])


@pytest.mark.parametrize("as_json", [True, False])
def test_secrets_are_removed_from_every_part_of_a_log_line(as_json):
    secret = "wt_" + "ab" * 32
    failure = (ValueError, ValueError("at postgresql://u:pa%2Fss@db"), None)
    record = logging.makeLogRecord({"msg": "got %s", "args": (secret,), "exc_info": failure, "cause": "pa/ss is wrong"})
    line = _Formatter(as_json, ["pa/ss"]).format(record)
    assert line.count("***") == 3 and "abab" not in line and "ss@" not in line
    assert not as_json or json.loads(line)["cause"] == "*** is wrong"
