"""Time the dashboard's pages over 10,000 ops and a job of 5,000 trials: python -m benchmarks.dashboard

The figures in the database are made up; only the pages' times are real. Exits with 1 if a page's median is over 300 ms.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa
from fastapi.testclient import TestClient

from warptune.wire import JobRequest
from warptune_compiler.backend import GENERATOR, sample_schedules
from warptune_compiler.frontend import parse_spec, read_document
from warptune_compiler.targets import TARGETS
from warptune_service.api.app import create_app
from warptune_service.service import Service
from warptune_service.settings import load_settings
from warptune_service.store import tables
from warptune_service.store.jobs import trial_values
from warptune_service.store.results import row_values
from warptune_tuner.records import KernelUse, Trial, Winner

OPS, TRIALS, LIMIT_MS, REPEATS = 10_000, 5_000, 300, 7
SPEC = Path(__file__).parent.parent / "examples" / "rmsnorm.yaml"


def fill(service: Service) -> tuple[str, str]:
    """Each op has a finished job and three results. Gives the key and the job of the one with trials."""
    parsed, rng, now = parse_spec(read_document(SPEC.read_bytes(), SPEC.name)), random.Random(0), time.time()
    job, _ = service.submit(JobRequest(spec=parsed.document, mode="measure", target="h100-sxm", trials=TRIALS))
    service.cancel(job.id)
    schedules = sample_schedules(parsed.op, TRIALS, 0, TARGETS[job.target])
    sizes, uses = parsed.op.combinations, (KernelUse(8192, 256, 32, 64, 0, 1.0),)
    model = Winner(job.op, job.target, (), schedules[0], "measured", GENERATOR, "0" * 64, kernels=uses)
    with service.db.write() as connection:
        connection.execute(tables.jobs.update().values(state="done", trials_done=TRIALS))
        op_row, job_row = (connection.execute(sa.select(t)).one()._asdict() for t in (tables.ops, tables.jobs))
        del op_row["seq"], job_row["seq"]
        keys = [f"{rng.getrandbits(128):032x}" for _ in range(OPS - 1)]
        connection.execute(tables.ops.insert(), [{**op_row, "key": k, "name": f"op {n}"} for n, k in enumerate(keys)])
        connection.execute(tables.jobs.insert(), [{**job_row, "id": k, "op": k, "trials_done": 0} for k in keys])
        results = []
        for key, job_id in [(job.op, job.id), *zip(keys, keys, strict=True)]:
            for values in sizes:
                figures = {"time_us": rng.uniform(3, 90), "default_us": 90.0, "copy_us": 3.0, "least_bytes": 2**20}
                result = replace(model, op=key, sizes=values, **figures)
                results.append(row_values(job_id, result, "best", now))
        connection.execute(tables.results.insert(), results)
        trials = []
        for number in range(TRIALS):
            schedule = schedules[number % len(schedules)]
            trial = Trial(sizes[-1], schedule, "ok", "0" * 64, GENERATOR, rng.uniform(45, 90), kernels=uses)
            trials.append({**trial_values(trial), "job": job.id, "number": number, "worker": "w", "created_at": now})
        connection.execute(tables.trials.insert(), trials)
    return job.op, job.id


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--db", help="the URL of an empty database; the default is a temporary SQLite file")
    url, slowest = parser.parse_args().db, 0.0
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(load_settings(db=url or f"sqlite:///{folder}/warptune.db", max_requests_per_second=0)) as service,
    ):
        if service.ops(limit=1).items:
            parser.error("that database is not empty, and this would fill it with made-up results")
        key, job = fill(service)
        paths = ["/", "/?sort=gain&page=300", "/?sort=name", "/?q=op+99&evidence=measured", "/jobs", "/workers"]
        paths += [
            "/submit",
            f"/ops/{key}",
            f"/jobs/{job}",
            f"/jobs/{job}?show=fastest",
            f"/jobs/{job}/knobs?sizes=8192",
        ]
        print(f"{'page':36}{'first ms':>10}{'median ms':>11}")
        with TestClient(create_app(service), base_url="http://127.0.0.1") as http:
            for path in paths:
                times = []
                for _ in range(REPEATS):
                    began = time.perf_counter()
                    http.get(path).raise_for_status()
                    times.append(1e3 * (time.perf_counter() - began))
                slowest = max(slowest, median := statistics.median(times))
                print(f"{path.replace(key, 'KEY').replace(job, 'ID'):36}{times[0]:10.0f}{median:11.0f}", flush=True)
    print(f"slowest median: {slowest:.0f} ms (target {LIMIT_MS})")
    return int(slowest > LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
