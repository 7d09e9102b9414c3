"""Names, tags, key prefixes, delete and prune."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from tests.service.samples import finish, result, spec, start, trial
from warptune.wire import DeleteRequest, JobRequest, PruneRequest
from warptune_service.ages import age_seconds
from warptune_service.errors import Refusal
from warptune_service.store import removal, tables
from warptune_service.store.jobs import Fenced

sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
ODD_TAG = "org/Llama 3 <b>&%20'\"=1 🚀"


def row_counts(service):
    prefix = "" if service.db.is_sqlite else "dbos."
    names = [*tables.metadata.tables, f"{prefix}workflow_status", f"{prefix}workflow_input"]
    with service.db.read() as connection:
        counts = {name: connection.scalar(sa.text(f"SELECT count(*) FROM {name}")) for name in names}
    return {name.removeprefix(prefix): count for name, count in counts.items() if count}


def test_each_name_keeps_its_spec_and_each_tag_its_name_and_sizes(http):
    def submit(document, *tags):
        return http.post("/v1/jobs", json={"spec": document, "tags": tags}).raise_for_status().json()

    def listed(path, field, **query):
        return [item[field] for item in http.get(path, params=query).json()["items"]]

    first = submit(spec("norm"), "a")
    assert submit(spec("llama_norm", size="N"), f" {ODD_TAG} ")["id"] == first["id"]  # joined, and still noted
    later = submit(spec("llama_norm", size="N", values=[2]), ODD_TAG)
    submit(spec("other", 32), "a")
    op = http.get(f"/v1/ops/{first['op'][:7].upper()}").json()
    assert (op["name"], op["names"], op["tags"]) == ("norm", ["norm", "llama_norm"], ["a", ODD_TAG])
    named = http.get(f"/v1/ops/{op['op']}", params={"name": "llama_norm"}).json()
    assert (named["spec"]["sizes"], named["shape"]) == ({"N": [2]}, "f32[N, 64]")
    assert http.get(f"/v1/ops/{op['op']}", params={"name": "other"}).json()["code"] == "unknown_name"
    assert listed("/v1/ops", "name", tag="a") == ["other", "norm"]
    assert listed("/v1/ops", "name", tag=ODD_TAG) == ["llama_norm"]
    assert listed("/v1/ops", "tagged_sizes", tag=ODD_TAG) == [[{"N": 2}, {"N": 8}]]
    assert listed("/v1/jobs", "id", tag=ODD_TAG) == [later["id"], first["id"]]
    assert http.post("/v1/untag", json={"tag": "a", "ops": [op["op"][:7]]}).json()["ops"] == 1
    assert http.get("/v1/tags").json()["items"] == [{"tag": "a", "ops": 1}, {"tag": ODD_TAG, "ops": 1}]
    assert listed("/v1/ops", "name", tag="a") == ["other"]


@sqlite_only
def test_names_and_tags_have_limits_and_a_refusal_stores_nothing(http, service):
    for body, words in [
        ({"spec": spec("n" * 201)}, "201 characters; the limit is 200"),
        ({"spec": spec(), "tags": ["t" * 101]}, "100 characters"),
        ({"spec": spec(), "tags": ["  "]}, "not blank"),
        ({"spec": spec(), "tags": ["two\nlines"]}, "one line"),
        ({"spec": spec(), "tags": "one"}, "list"),
    ]:
        reply = http.post("/v1/jobs", json=body)
        assert reply.status_code == 422 and words in reply.json()["detail"]
    assert row_counts(service) == {}
    assert http.post("/v1/jobs", json={"spec": spec("n" * 200), "tags": ["t" * 100]}).status_code == 202
    assert http.post("/v1/jobs", json={"spec": spec("n" * 201)}).status_code == 422


@sqlite_only
def test_a_prefix_means_an_op_only_if_it_is_unique(http, service):
    keys = sorted(service.submit(JobRequest(spec=spec(width=width)))[0].op for width in range(1, 18))
    shared = next(a for a, b in itertools.pairwise(keys) if a[0] == b[0])
    for tail in ("", "/best", "/history"):
        assert http.get(f"/v1/ops/{shared[:12]}{tail}").json() == http.get(f"/v1/ops/{shared}{tail}").json()
        reply = http.get(f"/v1/ops/{shared[0]}{tail}")
        assert (reply.status_code, reply.json()["code"]) == (409, "ambiguous_op") and shared in reply.text
    assert [job["op"] for job in http.get(f"/v1/jobs?op={shared[:12]}").json()["items"]] == [shared]
    before = row_counts(service)
    for other, status in ((shared[0], 409), ("", 404), ("%", 404), ("f" * 33, 404)):
        assert http.post("/v1/delete", json={"ops": [keys[-1], other]}).status_code == status
    assert row_counts(service) == before


def test_delete_takes_all_that_an_op_has_and_its_running_job_writes_no_more(http, service):
    kept = finish(service, spec(width=32))
    others = row_counts(service)
    key = finish(service).op
    service.submit(JobRequest(spec=spec("alias"), seed=1, tags=["model"]))
    running, ledger = start(service, seed=2)
    ledger.record(trial(0))
    everything = row_counts(service)
    plan = http.post("/v1/delete", json={"ops": [key[:8], key], "dry_run": True}).json()
    assert [plan[name] for name in ("jobs", "active_jobs", "trials", "results")] == [3, 2, 1, 1]
    assert [op["names"] for op in plan["ops"]] == [["sum", "alias"]] and row_counts(service) == everything
    assert http.post("/v1/delete", json={"ops": [key]}).json() == plan | {"dry_run": False}
    assert ledger.cancelled()
    for write, value in ((ledger.record, trial(1)), (ledger.save, result(running)), (ledger.end, None)):
        with pytest.raises(Fenced):
            write(value)
    assert row_counts(service) == others and service.job(kept.id) == kept
    assert service.submit(JobRequest(spec=spec(), seed=2))[1]


def test_prune_takes_old_jobs_and_leaves_bests_and_their_history(http, service):
    job, ledger = start(service)
    ledger.record(trial(0))
    ledger.save(result(job, microseconds=9.0))
    ledger.end(None)
    finish(service, number=1, microseconds=5.0)
    finish(service, number=2, microseconds=50.0)  # never the best
    service.cancel(service.submit(JobRequest(spec=spec()))[0].id)
    queued, _ = service.submit(JobRequest(spec=spec(), seed=1, tags=["model"]))
    with service.db.write() as connection:
        moved = {name: tables.jobs.c[name] - 40 * 86_400 for name in ("created_at", "ended_at")}
        connection.execute(tables.jobs.update().values(moved))
    recent = finish(service, spec(width=32))
    paths = [f"/v1/ops/{job.op}{tail}" for tail in ("", "/best", "/history")]
    answers, everything = [http.get(path).json() for path in paths], row_counts(service)
    assert http.post("/v1/prune", json={"older_than": "6w"}).json()["jobs"] == 0
    plan = http.post("/v1/prune", json={"older_than": "30d", "dry_run": True}).json()
    assert (plan["jobs"], plan["trials"], plan["results"]) == (4, 1, 1) and row_counts(service) == everything
    done = http.post("/v1/prune", json={"older_than": "0s", "before": plan["before"]}).json()
    assert done == plan | {"dry_run": False}
    assert [left.id for left in service.jobs().items] == [recent.id, queued.id]
    assert [http.get(path).json() for path in paths] == answers and len(answers[2]["items"]) == 2
    assert row_counts(service).items() >= {"workflow_status": 2, "workflow_input": 2, "results": 3}.items()
    assert "pruned" in http.get(f"/v1/jobs/{job.id}").json()["detail"]


def test_a_removal_that_fails_midway_removes_nothing(service, monkeypatch):
    def fail_at_jobs(connection, column, *rest, remove=removal._remove):
        if column.table is tables.jobs:
            raise OSError
        return remove(connection, column, *rest)

    job, ledger = start(service)
    ledger.record(trial(0))
    ledger.end(None)
    before = row_counts(service)
    monkeypatch.setattr(removal, "_remove", fail_at_jobs)
    for method, request in (("delete", DeleteRequest(ops=[job.op])), ("prune", PruneRequest(older_than="0"))):
        with pytest.raises(OSError):
            getattr(service, method)(request)
    assert row_counts(service) == before


def test_removals_among_submissions_and_workers_break_nothing(service):
    def work(seed):
        for _ in range(4):
            try:
                job, ledger = start(service, seed=seed, tags=["model"])
                ledger.record(trial(0))
                ledger.save(result(job, seed))
                ledger.end(None)
            except (Fenced, sa.exc.NoResultFound):  # deleted while it ran, or before the test claimed it
                pass

    key = finish(service).op
    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work, seed) for seed in range(3)]
        while not all(worker.done() for worker in workers):
            service.prune(PruneRequest(older_than="0"))
            service.submit(JobRequest(spec=spec(), seed=9))
            service.delete(DeleteRequest(ops=[key]))
        for worker in workers:
            worker.result()
    service.submit(JobRequest(spec=spec()))
    service.delete(DeleteRequest(ops=[key]))
    assert row_counts(service) == {}


@sqlite_only
def test_removal_needs_a_write_token(http, service):
    key = finish(service).op
    reader = {"Authorization": f"Bearer {service.create_token('read')[1]}"}
    before = row_counts(service)
    for path, body in (("delete", {"ops": [key]}), ("prune", {"older_than": "0s"}), ("untag", {"tag": "a"})):
        assert http.post(f"/v1/{path}", json=body).status_code == 401
        assert http.post(f"/v1/{path}", json=body, headers=reader).json()["code"] == "read_only_token"
    assert row_counts(service) == before


def test_an_age_needs_a_clear_unit():
    ages = {"30d": 2_592_000, " 30 Days ": 2_592_000, "1.5h": 5400, "90m": 5400, "2w": 1_209_600, "0": 0}
    assert {text: age_seconds(text) for text in ages} == ages
    for text in ("30", "6M", "6mo", "-1d", "1,5h", "d", "", "nand", "1e999d"):
        with pytest.raises(Refusal, match="such as 30d"):
            age_seconds(text)
