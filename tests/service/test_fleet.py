"""Real processes, and a real PostgreSQL unless the test says SQLite."""

import json
import resource
import signal
import socket
import sqlite3
import time

import pytest
import sqlalchemy as sa

from harness.fleet import QUICK, until
from harness.postgres import Postgres, children, send
from tests.service.fleet import Fleet
from tests.service.samples import spec
from warptune_service.engine.janitor import MAX_RECOVERIES
from warptune_service.settings import load_settings
from warptune_service.store import tables


@pytest.fixture(params=["quick", pytest.param("default", marks=pytest.mark.long)])
def timing(request):
    return QUICK if request.param == "quick" else dict.fromkeys(QUICK)


def assert_whole(fleet, job_id, count=6):
    """It is done, with each trial exactly once."""
    job, trials = fleet.wait(job_id), fleet.trials(job_id)
    assert (job["state"], job["trials_done"], len(job["results"])) == ("done", count, 1)
    assert [trial["number"] for trial in trials] == list(range(count))
    assert len({json.dumps(trial["schedule"]) for trial in trials}) == count
    return job, trials


def query(fleet, *statements):
    with sa.create_engine(load_settings(db=fleet.settings["db"]).url, poolclass=sa.NullPool).connect() as connection:
        return [connection.execute(statement).all() for statement in statements]


def test_jobs_go_by_target_and_priority_and_failures_spare_the_worker(fleet):
    fleet.serve()
    by_priority = {priority: fleet.submit(seed=priority, priority=priority) for priority in (100, 0, 300, 7)}
    fleet.submit(seed=300, priority=3)  # the same job, now more urgent
    hopeless, buggy = fleet.submit("hopeless", seed=1), fleet.submit("buggy", seed=2)
    on_l4, on_b200 = (fleet.submit(target=target, mode="measure") for target in ("l4", "b200"))
    fleet.worker()
    fleet.worker("--gpu", "l4")
    ended = sorted((fleet.wait(job) for job in by_priority.values()), key=lambda job: job["started_at"])
    assert [(job["seed"], job["attempts"]) for job in ended] == [(0, 1), (300, 1), (7, 1), (100, 1)]
    assert [fleet.wait(job)["error"] for job in (hopeless, buggy)] == [
        "no candidate passed",
        "internal error: KeyError: 'oops'",
    ]
    assert fleet.wait(on_l4)["results"][0]["evidence"] == "measured"
    assert fleet.job(on_b200)["state"] == "queued" and "no live worker" in fleet.job(on_b200)["waiting"]

    held = fleet.submit("held")
    fleet.midway(held)
    assert fleet.http.post(f"/v1/jobs/{held}/cancel").json()["state"] == "cancelled"
    assert_whole(fleet, fleet.submit(seed=9))  # so the worker has let go of it
    assert len(fleet.trials(held)) == 3
    until(lambda: query(fleet, sa.text("SELECT queue_name FROM dbos.workflow_status")) == [[("measure:b200",)]])


def test_two_workers_never_share_a_gpu(fleet):
    workers = [fleet.worker("--gpu", "l4"), fleet.worker("--gpu", "l4")]
    fleet.serve()
    submitted = [fleet.submit("held", seed=seed, target="l4", mode="measure") for seed in range(2)]
    until(lambda: any("waiting for another process" in worker.output for worker in workers))
    fleet.release()
    assert len({assert_whole(fleet, job)[0]["worker"] for job in submitted}) == 2
    assert (fleet.folder / "timeline").read_text().split() == ["begin", "end", "begin", "end"]


def test_another_worker_finishes_a_killed_workers_job(fleet, timing):
    fleet.settings.update(timing)
    fleet.worker("--remote")
    fleet.worker("--remote")
    fleet.serve()
    job = fleet.midway(fleet.submit("held"))
    before = fleet.trials(job["id"])
    fleet.owner(job).kill_all()
    killed = time.monotonic()
    fleet.release()
    fleet.wait(job["id"], seconds=60)
    print(f"done {time.monotonic() - killed:.0f} s after the kill")
    done, trials = assert_whole(fleet, job["id"])
    assert done["worker"] != job["worker"] and trials[:3] == before


def test_a_frozen_worker_that_wakes_after_a_takeover_writes_nothing(fleet, timing):
    fleet.settings.update(timing)
    sleeper = fleet.worker()
    fleet.serve()
    job = fleet.midway(fleet.submit("deaf"))
    sleeper.send_signal(signal.SIGSTOP)
    fleet.release()
    successor = fleet.worker()
    assert_whole(fleet, job["id"])
    successor.terminate()
    successor.wait()
    everything = [sa.select(table) for table in (tables.jobs, tables.trials, tables.results)]
    before = query(fleet, *everything)
    sleeper.send_signal(signal.SIGCONT)
    sleeper.says("job left")
    assert query(fleet, *everything) == before
    assert assert_whole(fleet, fleet.submit(seed=1))[0]["worker"] == job["worker"]  # and it is of use again


@pytest.mark.long
def test_a_job_that_kills_every_worker_fails_with_the_reason(fleet):
    fleet.serve()
    killer, innocent = fleet.submit("killer", priority=1), fleet.submit(seed=1)
    for _ in range(MAX_RECOVERIES + 1):
        assert fleet.worker().wait(120) == -signal.SIGKILL
    survivor = fleet.worker()
    job = fleet.wait(killer)
    assert job["state"] == "failed" and "worker died" in job["error"] and "6 times" in job["error"]
    assert_whole(fleet, innocent)
    assert survivor.poll() is None


def test_sigterm_hands_the_job_back_and_no_secret_reaches_the_logs(fleet):
    worker, server = fleet.worker("--remote"), fleet.serve(log_level="debug")
    creation = fleet.command("token", "create", "--scope", "write")
    secret = creation.says(r"wt_\w+")[0]
    fleet.http.headers["Authorization"] = f"Bearer {secret}"
    job = fleet.midway(fleet.submit("held"))
    worker.terminate()
    assert worker.wait(60) == 0
    assert (fleet.job(job["id"])["state"], fleet.get("/v1/workers")["items"]) == ("queued", [])
    fleet.http.get(f"/v1/jobs/{secret}", params={"token": secret})
    with fleet.http.stream("GET", f"/v1/jobs/{job['id']}/events") as stream:
        lines = stream.iter_lines()
        assert "event: job" in lines
        server.terminate()
        assert "event: job" not in lines  # the stream is closed in good order, and does not hold the server up
    assert server.wait(60) == 0
    lines = [line for line in (worker.output + server.output).splitlines() if "is serving at" not in line]
    assert {"job handed back", "request", "stopped"} <= {json.loads(line)["message"] for line in lines}
    assert secret not in str(lines) and "s3cret" not in str(lines)
    fleet.release()
    fleet.worker().says("job done")
    fleet.serve()
    fleet.http.headers["Authorization"] = f"Bearer {secret}"
    assert_whole(fleet, job["id"])


def assert_prompt_503(fleet, seconds):
    for method, path in (("GET", "/healthz"), ("GET", "/v1/ops/key/best"), ("POST", "/v1/jobs")):
        reply = fleet.http.request(method, path, json={"spec": spec()}, timeout=seconds)
        assert (reply.status_code, reply.json()["code"]) == (503, "database_unavailable")
        assert reply.headers["retry-after"] and "127.0.0.1" not in reply.text


def test_an_outage_gives_503_and_every_accepted_job_still_finishes(tmp_path, postgres, timing):
    database = Postgres()  # its own, since it will crash
    try:
        with Fleet(tmp_path, db=database.new_database(), **timing) as fleet:
            workers = [fleet.worker("--remote"), fleet.worker("--remote")]
            hasty = fleet.command("serve", "--no-worker", db_timeout_seconds=timing["expiry_seconds"] and 1)
            patient = fleet.serve()
            hasty.says("serving at")
            running = [fleet.midway(fleet.submit("held", seed=seed)) for seed in range(2)]
            queued = fleet.submit(seed=2)
            database.crash()
            fleet.release()
            back = time.monotonic() + (5 if timing == QUICK else 10)
            while time.monotonic() < back:
                assert_prompt_503(fleet, 15)
                time.sleep(0.5)
            database.start()
            assert fleet.http.get("/healthz").status_code == 200
            for job in running:
                assert_whole(fleet, job["id"])
            assert_whole(fleet, queued)
            fleet.connect(hasty)
            until(lambda: fleet.http.get("/healthz").status_code == 200)
            with database.frozen():
                time.sleep(0.3)
                assert_prompt_503(fleet, 15)
                hasty.terminate()
                assert hasty.wait(60) == 0
            fleet.connect(patient)
            assert_whole(fleet, fleet.submit(seed=3))
            assert all(worker.poll() is None for worker in workers)
            assert not any("s3cret" in process.output for process in fleet.processes)
    finally:
        database.close()


def test_a_full_disk_gives_an_error_and_no_damage(laptop):
    server, worker = laptop.serve(), laptop.worker()
    job = laptop.midway(laptop.submit("held"))

    def room(size):  # logs are files too, but far smaller than the database's journal
        for process in (server, worker):
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    room(32_768)
    laptop.release()
    refused = laptop.http.post("/v1/jobs", json={"spec": spec(width=3)})
    assert (refused.status_code, refused.json()["code"]) == (503, "disk_full")
    worker.says("waiting for the database")
    assert laptop.job(job["id"])["trials_done"] == 3
    room(resource.RLIM_INFINITY)
    assert_whole(laptop, job["id"])
    assert len(laptop.get("/v1/jobs")["items"]) == len(laptop.get("/v1/ops")["items"]) == 1
    assert sqlite3.connect(laptop.folder / "warptune.db").execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_an_oversized_body_is_refused_before_it_has_all_arrived(laptop):
    server = laptop.serve(max_body_bytes=2000)
    chunk = b"3e8\r\n" + b" " * 1000 + b"\r\n"
    for rest in (b"Content-Length: 999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n" + chunk * 3):
        with socket.create_connection(("127.0.0.1", laptop.http.base_url.port), timeout=60) as connection:
            connection.sendall(b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\n" + rest)
            assert connection.recv(12) == b"HTTP/1.1 413"
    pieces = iter([b'{"spec":', json.dumps(spec()).encode(), b"}"])
    assert laptop.http.post("/v1/jobs", content=pieces).status_code == 202
    rival = laptop.command("serve", "--port", laptop.http.base_url.port)
    assert rival.wait(120) == 2 and "already in use" in rival.output and "Traceback" not in rival.output
    assert server.poll() is None


@pytest.mark.long
def test_a_single_server_on_sqlite_resumes_a_real_search_after_kill_9(laptop, timing):
    if timing != QUICK:  # it needs no expiry: the new server sees that the old worker's process has gone
        laptop.settings.update(timing)
    server = laptop.serve(workers=True)
    job_id = laptop.submit(document=spec(width=1000, values=[300]), trials=16)
    job = laptop.wait(job_id, lambda job: job["trials_done"] > 0)
    before = laptop.trials(job["id"])
    server.kill_all()
    killed = time.monotonic()
    server = laptop.serve(workers=True)
    done = laptop.wait(job["id"], seconds=120 if timing == QUICK else 60)
    print(f"done {time.monotonic() - killed:.0f} s after the kill")
    _, trials = assert_whole(laptop, job["id"], done["trials_done"])
    assert done["attempts"] == 2 and done["results"][0]["evidence"] == "estimated"
    assert [(t["schedule"], t["worker"]) for t in trials[: len(before)]] == [
        (t["schedule"], t["worker"]) for t in before
    ]

    [worker] = laptop.get("/v1/workers")["items"]
    assert worker["pid"] in children(server.pid)
    send([worker["pid"]], signal.SIGKILL)
    until(lambda: [w for w in laptop.get("/v1/workers")["items"] if w["id"] != worker["id"]])  # it is replaced
    until(lambda: server.output.count("worker started") == 2)  # it is listed before that
    server.kill()
    until(lambda: "worker stopped" in server.output)  # and does not outlive the server
