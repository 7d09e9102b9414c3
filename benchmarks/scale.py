"""Every page, /metrics and /v1/stale on a large database and on a hundredth of it: python -m benchmarks.scale

The large one has 25,000 ops in 500 tags, 50,000 jobs, 100,000 best results and a million trials, and needs about 2 GB
of disk. Requests go to the two in turn, in this process. Exits with 1 if a median on the large one is over both 100 ms
and three times that on the small one.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import psutil
from fastapi.testclient import TestClient

from benchmarks.service_data import fill
from harness.postgres import Postgres
from warptune_service.api.app import create_app
from warptune_service.service import Service
from warptune_service.settings import load_settings

OPS, TARGETS, TRIALS = 25_000, ("h100-sxm", "l4"), 20  # two results and this many trials for each op and target
MOST_RATIO, ENOUGH_MS = 3, 100
PATHS = (
    "/metrics",
    "/v1/stale",
    "/v1/stale?target=l4",
    "/v1/ops",
    "/v1/ops?tag=model-1",
    "/v1/jobs?tag=model-1",
    "/v1/tags",
    "/",
    *(f"/?sort={column}" for column in ("name", "target", "time", "bandwidth", "share", "gain")),
    "/?sort=gain&page=300",
    "/?q=softmax",
    "/?q=T%3D64",
    "/?q=nothing",
    "/?target=l4&evidence=stale",
    "/?tag=model-1",
    "/tags",
    "/tag?name=model-1",
    "/jobs",
    "/jobs?tag=model-1",
    "/jobs?state=failed",
    "/workers",
    "/submit",
    "/prune",
    "/ops/{op}",
    "/ops/{op}/delete",
    "/jobs/{job}",
)


def cpu_seconds() -> float:
    """Of this process and of its PostgreSQL. The kernel counts the latter's in ticks, so only a mean is of use."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


class Site:
    """A service with this many ops, and the op and the job whose pages are fetched."""

    def __init__(self, stack: contextlib.ExitStack, count: int, postgres: Postgres | None) -> None:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = postgres.new_database() if postgres else f"sqlite:///{folder}/warptune.db"
        service = stack.enter_context(Service(load_settings(db=url, db_timeout_seconds=60, max_requests_per_second=0)))
        self.op = fill(service, count, TARGETS, TRIALS)[count // 2]
        self.job = service.jobs(op=self.op).items[0].id
        self.http = stack.enter_context(TestClient(create_app(service), base_url="http://127.0.0.1"))

    def fetch(self, path: str) -> None:
        self.http.get(path.format(op=self.op, job=self.job)).raise_for_status()


def milliseconds(fetches: list[Callable[[str], None]], path: str, repeats: int, cpu: bool) -> list[float]:
    for fetch in fetches:  # templates and statements are compiled on first use
        fetch(path)
    clock, rounds, batch = (cpu_seconds, 1, repeats) if cpu else (time.perf_counter, repeats, 1)
    samples: list[list[float]] = [[] for _ in fetches]
    for _ in range(rounds):
        for fetch, own in zip(fetches, samples, strict=True):
            began = clock()
            for _ in range(batch):
                fetch(path)
            own.append(1000 * (clock() - began) / batch)
    return [statistics.median(own) for own in samples]


def measure(database: str, options: argparse.Namespace) -> bool:
    met = True
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(contextlib.closing(Postgres())) if database == "postgresql" else None
        sites = [Site(stack, count, postgres) for count in (options.ops // 100, options.ops)]
        print(f"{database:30}{'small ms':>10}{'large ms':>10}{'ratio':>7}", flush=True)
        for path in options.path or PATHS:
            small, large = milliseconds([site.fetch for site in sites], path, options.repeats, options.cpu)
            missed = large > max(MOST_RATIO * small, ENOUGH_MS)
            met &= not missed
            print(f"{path:30}{small:10.1f}{large:10.1f}{large / small:7.1f}{'  missed' * missed}", flush=True)
        if not options.path:
            began = time.perf_counter()
            removed = sites[1].http.post("/v1/prune", json={"older_than": "0s"}).raise_for_status().json()
            seconds = time.perf_counter() - began
            print(f"pruned {removed['jobs']:,} jobs and {removed['trials']:,} trials in {seconds:.1f} s", flush=True)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], action="append")
    parser.add_argument("--path", action="append", help="only this one; {op} and {job} stand for a key and an id")
    parser.add_argument("--ops", type=int, default=OPS, help="in the large database")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--cpu", action="store_true", help="mean CPU time, with the database's: for a busy machine")
    options = parser.parse_args()
    outcomes = [measure(database, options) for database in options.database or ("sqlite", "postgresql")]
    sys.exit(None if all(outcomes) else "a target was missed")


if __name__ == "__main__":
    main()
