import itertools
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.service.fleet import Fleet
from tests.service.samples import spec
from tests.service.test_fleet import assert_whole

JOBS, CLIENTS, WORKERS = 200, 16, 3


@pytest.mark.long
def test_under_random_kills_every_job_ends_exactly_once(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("SCRIPTED_TRIAL_SECONDS", "0.1")
    chance = random.Random(0)
    with Fleet(tmp_path, db=postgres.new_database()) as fleet:
        servers = [fleet.serve(), fleet.serve()]
        kinds = itertools.cycle([(), ("--remote",)])  # deaths that are seen at once, and that only expiry shows
        workers = [fleet.worker(*next(kinds)) for _ in range(WORKERS)]

        def client(number):
            with httpx.Client(base_url=servers[number % 2].url, timeout=60, trust_env=False) as http:
                bodies = [
                    {"spec": spec(width=1 + n % 20), "seed": n, "trials": 6} for n in range(number, JOBS, CLIENTS)
                ]
                return [http.post("/v1/jobs", json=body).raise_for_status().json()["id"] for body in bodies]

        with ThreadPoolExecutor(CLIENTS) as pool:
            submitted = [job for jobs in pool.map(client, range(CLIENTS)) for job in jobs]
        kills = 0
        while len(fleet.get("/v1/jobs", state="queued")["items"]) > 10:
            time.sleep(chance.uniform(1, 5))
            victim = chance.randrange(WORKERS)
            if "job started" in workers[victim].output:
                workers[victim].kill_all()
                workers[victim], kills = fleet.worker(*next(kinds)), kills + 1

        ended = [assert_whole(fleet, job)[0] for job in submitted]
        assert len(set(submitted)) == len(fleet.get("/v1/jobs", limit=1000)["items"]) == JOBS
        lines = [line for process in fleet.processes for line in process.output.splitlines() if '"job done"' in line]
        assert max(Counter(json.loads(line)["job"] for line in lines).values()) == 1
        resumed = sum(job["attempts"] > 1 for job in ended)
        print(f"{kills} kills; {resumed} jobs were resumed")
        assert resumed >= 3
