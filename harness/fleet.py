"""Servers and workers as real processes on one database. Servers bind a free loopback port."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

from harness.postgres import children, send
from warptune.wire import ENDED

ROOT = Path(__file__).parents[1]
# However loaded the machine, no live worker is given up and no request times out.
STEADY = {"heartbeat_seconds": 0.3, "expiry_seconds": 90, "db_timeout_seconds": 60}
QUICK = {**STEADY, "expiry_seconds": 4}  # for tests that wait for an expiry
PATIENCE = 120  # for a loaded machine; nothing waits this long when it works


def until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return found


class Process(subprocess.Popen):
    def __init__(self, arguments, log, environment):
        self._log = log
        with open(log, "wb") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
            super().__init__(list(map(str, arguments)), cwd=ROOT, env=environment, **options)

    @property
    def output(self):
        return self._log.read_text()

    def says(self, pattern):
        def said():
            ended = self.poll() is not None
            found = re.search(pattern, self.output)
            assert found or not ended, self.output
            return found

        return until(said)

    def kill_all(self):
        """kill -9, and its children with it."""
        if self.poll() is None:
            send([self.pid, *children(self.pid)], signal.SIGKILL)
            self.wait()


class Fleet:
    """Keyword arguments are settings. The default database is SQLite in `folder`."""

    def __init__(self, folder, python=sys.executable, **settings):
        self._python = python
        self.folder, self.processes, self.http = Path(folder), [], None
        self.settings = {"home": folder, "lock_dir": folder, "port": 0, **settings}

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for process in self.processes:
            process.kill_all()
            if failure:
                print(process.args, process.output[-4000:], sep="\n")
        if self.http:
            self.http.close()

    def start(self, *arguments, **settings):
        """Run Python with these arguments."""
        variables = {f"WARPTUNE_{k.upper()}": str(v) for k, v in {**self.settings, **settings}.items() if v is not None}
        process = Process(
            [self._python, *arguments], self.folder / f"{len(self.processes)}.log", {**os.environ, **variables}
        )
        self.processes.append(process)
        return process

    def command(self, *arguments, **settings):
        return self.start("-m", "warptune_cli", *arguments, **settings)

    def serve(self, workers=False, **settings):
        return self.connect(self.command("serve", *([] if workers else ["--no-worker"]), **settings))

    def connect(self, server):
        """`self.http` talks to this server from now on."""
        server.url = server.says(r"serving at (http://127\.0\.0\.1:\d+)")[1]
        if self.http:
            self.http.close()
        self.http = httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False)
        return server

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def submit(self, document, **options):
        return self.http.post("/v1/jobs", json={"spec": document, **options}).raise_for_status().json()["id"]

    def job(self, job_id):
        return self.get(f"/v1/jobs/{job_id}")

    def trials(self, job_id):
        return self.get(f"/v1/jobs/{job_id}/trials", limit=1000)["items"]

    def wait(self, job_id, condition=lambda job: job["state"] in ENDED, seconds=PATIENCE):
        def reached():
            reply = self.http.get(f"/v1/jobs/{job_id}")
            return reply.status_code != 503 and condition(reply.json()) and reply.json()

        return until(reached, seconds)
