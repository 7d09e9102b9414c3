import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from harness.fleet import until
from tests.service import samples
from tests.service.samples import finish, result, spec, start, trial
from warptune.wire import JobRequest
from warptune_service import specs
from warptune_service.engine.heartbeat import Heartbeat

sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def problem(reply, status, code):
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), reply.text
    assert (reply.json()["status"], reply.json()["code"]) == (status, code)
    return reply.json()


def everything(http, path, limit):
    page = http.get(path, params={"limit": limit}).json()
    items = page["items"]
    while page["next"]:
        assert len(page["items"]) == limit
        page = http.get(path, params={"limit": limit, "cursor": page["next"]}).json()
        items += page["items"]
    return items


def test_a_job_is_accepted_joined_and_cancelled(http):
    first = http.post("/v1/jobs", json={"spec": spec(values=[1, 8]), "trials": 5})
    job = first.json()
    assert (first.status_code, job["state"], job["trials_total"]) == (202, "queued", 10)
    assert http.get(first.headers["location"]).json() == job
    again = http.post("/v1/jobs", json={"spec": yaml.safe_dump(spec()), "sizes": {"T": [8, 1]}, "trials": 5})
    assert (again.status_code, again.json()["id"]) == (200, job["id"])
    cancelled = http.post(f"/v1/jobs/{job['id']}/cancel").json()
    assert cancelled["state"] == "cancelled"
    assert http.post(f"/v1/jobs/{job['id']}/cancel").json() == cancelled


def test_cancelling_a_finished_job_changes_nothing(http, service):
    job = finish(service)
    assert http.post(f"/v1/jobs/{job.id}/cancel").json() == job.model_dump(mode="json")


@sqlite_only
def test_a_job_says_why_it_waits(http, service):
    job, _ = service.submit(JobRequest(spec=spec(), target="l4", mode="measure"))
    others = [Heartbeat(service, None, True), Heartbeat(service, samples.gpu("l4"), listens=False)]
    assert "no live worker has a l4 GPU" in service.job(job.id).waiting
    able = Heartbeat(service, samples.gpu("l4"), listens=True)
    assert "free worker" in service.job(job.id).waiting
    busy, _ = service.submit(JobRequest(spec=spec(), target="l4", seed=1))
    samples.claim(service, busy.id, able.id)
    assert "busy" in service.job(job.id).waiting and service.job(busy.id).waiting is None
    listed = [(worker["mode"], worker["target"], worker["job"]) for worker in everything(http, "/v1/workers", 2)]
    assert listed == [("estimate", None, None), ("measure", "l4", None), ("measure", "l4", busy.id)]
    for heartbeat in (*others, able):
        heartbeat.stop()
    assert "stopped answering" in service.job(busy.id).waiting
    assert http.get("/v1/workers").json()["items"] == []


@sqlite_only
def test_bad_requests_name_the_place_and_the_cause(http):
    bad = {**spec(), "program": "a = x\ny = sum(q, -1)"}
    for padding in ("", "\n# " + "long " * specs.INLINE_CHARACTERS):  # read here, and in a child process
        reply = http.post("/v1/jobs", json={"spec": {**bad, "program": bad["program"] + padding}})
        [error] = problem(reply, 422, "invalid_spec")["errors"]
        assert (error["field"], error["line"], error["column"]) == ("program", 2, 9)
    for fields, code, words in [
        ({"trails": 5}, "invalid_request", "did you mean trials"),
        ({"trials": 5001}, "invalid_request", "5000, not 5001"),
        ({"trials": True}, "invalid_request", "trials"),
        ({"seconds": 0}, "invalid_request", "seconds"),
        ({"mode": "fast"}, "invalid_request", "measure"),
        ({"target": "h100"}, "unknown_target", "did you mean h100-sxm?"),
        ({"target": "H100"}, "invalid_request", "lower case"),
        ({"sizes": {"Q": 4}}, "invalid_spec", "Q"),
    ]:
        assert words in problem(http.post("/v1/jobs", json={"spec": spec(), **fields}), 422, code)["detail"]
    for body, words in [
        (b'{"spec": {"a": 1, "a": 2}}', "'a' is repeated"),
        (b'{"spec":', "line 1"),
        (b"[]", "object"),
        (b"[" * 100_000, "nested"),
        (b'{"spec": "\\ud800"}', "Unicode"),
        (b'{"spec": "\xff"}', "Unicode"),
        (b'{"seed": ' + b"9" * 5000 + b"}", "digits"),
    ]:
        assert words in problem(http.post("/v1/jobs", content=body), 422, "invalid_json")["detail"]
    assert "goes inside" in problem(http.post("/v1/jobs", json=spec()), 422, "invalid_request")["detail"]
    problem(http.post("/v1/jobs", data={"spec": "x"}), 415, "unsupported_media_type")
    assert http.get("/v1/jobs").json()["items"] == http.get("/v1/ops").json()["items"] == []


def test_unknown_things_are_problems_too(http):
    for name in ("nothing", "%00", "'%20OR%201=1--"):
        for tail in ("", "/trials", "/events"):
            problem(http.get(f"/v1/jobs/{name}{tail}"), 404, "unknown_job")
        for tail in ("", "/best", "/history"):
            problem(http.get(f"/v1/ops/{name}{tail}"), 404, "unknown_op")
    problem(http.post("/v1/jobs/nothing/cancel"), 404, "unknown_job")
    assert "GET /v2" in problem(http.get("/v2"), 404, "not_found")["detail"]
    problem(http.get("/v1/nothing", headers={"Accept": "text/html"}), 404, "not_found")
    assert http.head("/healthz").status_code == 200
    problem(http.delete("/v1/jobs"), 405, "method_not_allowed")
    assert http.delete("/v1/jobs").headers["allow"] == "GET, POST"
    for query in ("limit=0", "limit=1001", "cursor=x", "cursor=" + "9" * 30, "state=lost"):
        problem(http.get(f"/v1/jobs?{query}"), 422, "invalid_request")


def test_any_name_and_the_order_of_inputs_survive_storage(http):
    name = "'); DROP TABLE jobs; -- größe 🚀 \0 %s"
    document = {"name": name, "inputs": {"zz": "f32[4]", "a": "f32[4]"}, "program": "y = zz - a", "outputs": ["y"]}
    job = http.post("/v1/jobs", json={"spec": document}).raise_for_status().json()
    stored = http.get(f"/v1/ops/{job['op']}").json()["spec"]
    assert job["name"] == name.replace("\0", "\ufffd")
    assert stored["name"] == job["name"] and list(stored["inputs"]) == ["zz", "a"]


def test_pages_cover_each_list_once(http, service):
    started = [start(service, spec(width=width)) for width in range(1, 7)]
    job, ledger = started[0]
    for number in range(7):
        ledger.record(trial(number))
    assert [item["id"] for item in everything(http, "/v1/jobs", 3)] == [job.id for job, _ in reversed(started)]
    assert [item["op"] for item in everything(http, "/v1/ops", 4)] == [job.op for job, _ in reversed(started)]
    assert [item["number"] for item in everything(http, f"/v1/jobs/{job.id}/trials", 2)] == list(range(7))
    assert http.get(f"/v1/jobs/{job.id}/trials?cursor={'9' * 18}").json() == {"items": [], "next": None}
    assert [item["id"] for item in http.get(f"/v1/jobs?op={job.op}&state=running").json()["items"]] == [job.id]


def test_a_lookup_sees_a_new_best_at_once_and_its_etag_changes(http, service):
    miss = http.post("/v1/lookup", json={"spec": spec()})
    assert (miss.status_code, miss.json()["results"]) == (200, [])
    key = finish(service, microseconds=9.0, device="GPU", driver="580", compiler="13.0", copy_us=4.0).op
    first = http.get(f"/v1/ops/{key}/best")
    assert first.json() == http.post("/v1/lookup", json={"spec": spec()}).json()
    expected = {"time_us": None, "estimate_us": 9.0, "driver": "580", "copy_us": 4.0, "stale": False}
    assert first.json()["results"][0].items() >= expected.items()
    assert first.json() == service.best(key).model_dump(mode="json")
    problem(http.get(f"/v1/ops/{key}/best?target=H100"), 422, "invalid_request")
    held = {"If-None-Match": f'"other", W/{first.headers["etag"]}'}
    assert http.get(f"/v1/ops/{key}/best", headers=held).status_code == 304
    assert http.post("/v1/lookup", json={"spec": spec()}, headers=held).status_code == 304
    finish(service, number=1, microseconds=5.0)
    assert http.get(f"/v1/ops/{key}/best", headers=held).json()["results"][0]["estimate_us"] == 5.0


def test_lookups_at_once_each_get_their_own_answer(http, service):
    keys = [finish(service, spec(width=width), microseconds=float(width)).op for width in range(1, 6)]
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda key: http.get(f"/v1/ops/{key}/best"), [*keys, "unknown"] * 20))
    found = [reply.json()["results"][0]["estimate_us"] if reply.is_success else reply.status_code for reply in replies]
    assert found == [1, 2, 3, 4, 5, 404] * 20


def test_lookups_judge_staleness_after_an_upgrade(http, service):
    key = finish(service, generator="old").op
    assert http.get(f"/v1/ops/{key}/best").json()["results"][0]["stale"]
    [request] = http.get("/v1/stale").json()["items"]
    assert http.post("/v1/jobs", json=request).json()["op"] == key


@sqlite_only
def test_a_server_judges_old_results_unasked(service, request):
    finish(service, generator="old")
    http = request.getfixturevalue("http")
    until(lambda: http.get("/v1/jobs").json()["items"][0]["results"][0]["stale"])


@sqlite_only
def test_events_follow_a_job_to_its_end_and_resume(http, service):
    def events(headers):
        blocks = http.get(f"/v1/jobs/{job.id}/events", headers=headers).text.strip().split("\n\n")
        fields = [dict(line.split(": ", 1) for line in block.split("\n")) for block in blocks]
        return [(field["event"], json.loads(field["data"])) for field in fields if "event" in field]

    def work():
        ledger.record(trial(1))
        ledger.save(result(job))
        ledger.end(None)

    job, ledger = start(service, spec("two\n\nlines"))
    ledger.record(trial(0))
    threading.Timer(0.4, work).start()
    seen = events({})
    assert [data["number"] for kind, data in seen if kind == "trial"] == [0, 1]
    assert seen[-1][1]["state"] == "done" and len(seen[-1][1]["results"]) == 1
    assert [(kind, data.get("number")) for kind, data in events({"Last-Event-ID": "0"})] == [
        ("trial", 1),
        ("job", None),
    ]


def test_metrics_count_jobs_and_requests_by_route(http, service):
    job = finish(service)
    service.submit(JobRequest(spec=spec()))
    http.get(f"/v1/jobs/{job.id}")
    http.get(f"/v1/ops/{job.op}/best")
    families = text_string_to_metric_families(http.get("/metrics").text)
    values = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert (values["warptune_jobs", "done"], values["warptune_jobs", "queued"]) == (1, 1)
    assert values["warptune_http_request_seconds_count", "/v1/jobs/{id}", "200", "GET"] == 1
    assert values["warptune_http_request_seconds_count", "/v1/ops/{op}/best", "200", "GET"] == 1
    assert values[("warptune_oldest_queued_job_seconds",)] > 0


@sqlite_only
def test_the_api_page_loads_nothing_from_other_hosts(http):
    assert "://" not in http.get("/docs").text
    assert http.get("/docs/assets/swagger-ui-bundle.js").status_code == 200


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_postgresqls_full_disk_is_named_and_keeps_nothing_of_the_submission(http, service):
    with service.db.write() as connection:  # the last write of a submission fails as it would on a full disk
        connection.exec_driver_sql(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;"
            "CREATE TRIGGER no_room BEFORE UPDATE ON jobs EXECUTE FUNCTION no_room()"
        )
    problem(http.post("/v1/jobs", json={"spec": spec()}), 503, "disk_full")
    assert http.get("/v1/jobs").json()["items"] == http.get("/v1/ops").json()["items"] == []
    with service.db.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM dbos.workflow_status").scalar() == 0


@sqlite_only
def test_a_bug_is_a_problem_document_that_gives_nothing_away(http, service, monkeypatch):
    monkeypatch.setattr(service, "submit", lambda *_: {}["private"])
    assert "private" not in str(problem(http.post("/v1/jobs", json={"spec": spec()}), 500, "internal_error"))
