"""No spec, connection or trouble of the machine holds a worker or the API."""

import os
import socket
import time

import psutil
import pytest

from harness.fleet import until
from tests.service import endless
from tests.service.samples import spec
from warptune_compiler.core.errors import SpecError
from warptune_runtime.emulator import host_compiler
from warptune_service import bounded
from warptune_tuner import deadline


def test_quick_work_stays_in_the_server_and_slow_work_moves_to_a_child():
    assert bounded.bounded("reading", endless.pid_unless, 0) == os.getpid()
    assert bounded.bounded("reading", endless.pid_unless, os.getpid()) != os.getpid()
    with pytest.raises(SpecError) as caught:
        bounded.bounded("reading", endless.refuse, apart=True)
    assert caught.value.errors[0].line == 2


def test_endless_work_is_refused_and_the_refusal_is_remembered(monkeypatch):
    monkeypatch.setattr(deadline, "COMPILER_SECONDS", 0.2)
    for _ in range(2):
        with pytest.raises(deadline.TooSlow, match=r"rendering took more than the limit of 0\.2 s"):
            bounded.bounded("rendering", endless.spin)
        monkeypatch.setattr(bounded, "Child", None)


def test_a_server_closes_silent_connections_and_ignores_claimed_addresses(laptop):
    script = "from warptune_service import server, settings; server.HEADER_SECONDS = 1; "
    script += "server.serve(settings.load_settings(), workers=False)"
    laptop.connect(laptop.start("-c", script, max_requests_per_second=0.01))
    claims = [laptop.http.get("/v1/ops", headers={"X-Forwarded-For": f"10.0.0.{n}"}) for n in range(2)]
    assert [reply.status_code for reply in claims] == [200, 429]
    whole, half = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", b"GET /healthz HTTP/1.1\r\nHo"
    connections = [socket.create_connection(("127.0.0.1", laptop.http.base_url.port), timeout=60) for _ in range(3)]
    connections[1].sendall(half)
    connections[2].sendall(whole)
    assert connections[2].recv(12) == b"HTTP/1.1 200"
    connections[2].sendall(half)
    for connection in connections:
        with connection:
            while connection.recv(4096):  # raises if the server never closes it
                pass


@pytest.mark.long
def test_a_real_worker_outlasts_its_machines_troubles_and_obeys_a_cancel(laptop, tmp_path, monkeypatch):
    trouble, compiler = tmp_path / "trouble.sh", tmp_path / "c++"
    compiler.write_text(f'#!/bin/sh\n. {trouble}\nexec {host_compiler()} "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    trouble.write_text("echo 'Fatal error: cannot write: No space left on device' >&2; exit 1")
    laptop.serve(workers=True)

    def submit(width):
        return laptop.submit(document=spec(width=width), trials=3)

    def assert_unharmed(job_id):
        job = laptop.wait(job_id)
        assert (job["state"], job["error"], job["waiting"], job["attempts"]) == ("done", None, None, 1)
        assert {trial["outcome"] for trial in laptop.trials(job_id)} == {"ok"}

    first = submit(100)
    assert "no live worker" not in str(laptop.job(first)["waiting"])  # though the worker is still starting
    waiting = laptop.wait(first, lambda job: "No space left" in str(job["waiting"]))
    assert (waiting["state"], waiting["error"]) == ("running", None)
    trouble.write_text("kill -9 $$")
    laptop.wait(first, lambda job: "was killed" in str(job["waiting"]))
    trouble.write_text("")
    assert_unharmed(first)

    [worker] = laptop.get("/v1/workers")["items"]
    for child in psutil.Process(worker["pid"]).children():
        child.kill()
    assert_unharmed(submit(101))

    trouble.write_text(f"echo $$ > {tmp_path}/pid; sleep 600")
    stuck, following = submit(102), submit(103)
    until(lambda: (tmp_path / "pid").exists())
    trouble.unlink()
    trouble.write_text("")
    assert laptop.get("/v1/workers")["items"][0]["job"] == stuck
    laptop.http.post(f"/v1/jobs/{stuck}/cancel")
    cancelled = time.monotonic()
    laptop.wait(following, lambda job: job["state"] != "queued", seconds=30)
    print(f"the next job started {time.monotonic() - cancelled:.1f} s after the cancel")
    assert_unharmed(following)
