"""Lookup by key beside an empty route, and listings, at two sizes of database: python -m benchmarks.lookup

Needs wrk and PostgreSQL. Tokens are on, keys are drawn from the whole database, and each op has two results. The
two servers run side by side and are loaded in turn, and a ratio is the median of each round's, so a change in
the machine's load hits both sides alike.
Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from fastapi import FastAPI, Response

from benchmarks.service_data import fill
from harness.fleet import Fleet
from harness.postgres import Postgres
from warptune_service.api.app import create_app
from warptune_service.server import serve
from warptune_service.service import Service
from warptune_service.settings import load_settings

SIZES = (10_000, 100_000)
LEAST_SHARE, MOST_SLOWING, MOST_MEGABYTES = 0.5, 0.2, 300


def with_empty_route(service: Service) -> FastAPI:
    async def empty() -> Response:
        return Response()

    app = create_app(service)
    app.add_api_route("/empty", empty)
    app.router.routes.insert(0, app.router.routes.pop())  # the cheapest place
    return app


class Subject:
    """A server on a database of `size` results."""

    def __init__(self, stack: contextlib.ExitStack, size: int, postgres: Postgres | None) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = postgres.new_database() if postgres else f"sqlite:///{self.folder}/warptune.db"
        with Service(load_settings(db=url, db_timeout_seconds=60)) as service:
            keys = fill(service, size // 2)
            self.secret = service.create_token("read")[1]
        (self.folder / "lookup").write_text("".join(f"/v1/ops/{key}/best?target=h100-sxm\n" for key in keys))
        (self.folder / "empty").write_text("/empty\n")
        self.fleet = stack.enter_context(Fleet(self.folder, db=url, max_requests_per_second=0))
        self.server = self.fleet.connect(self.fleet.start("-m", "benchmarks.lookup", "--serve"))
        self.fleet.http.headers["Authorization"] = f"Bearer {self.secret}"
        assert len(self.fleet.get(f"/v1/ops/{keys[-1]}/best")["results"]) == 2
        self.middle = size // 4

    def rate(self, route: str, connections: int, seconds: int) -> float:
        options = [f"-c{connections}", "-t1", f"-d{seconds}", "-H", f"Authorization: Bearer {self.secret}"]
        script = ["-s", str(Path(__file__).with_suffix(".lua")), self.server.url, "--", str(self.folder / route)]
        report = subprocess.run(["wrk", *options, *script], check=True, capture_output=True, text=True).stdout
        assert "Non-2xx" not in report, report
        return float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])

    def page_ms(self, path: str) -> float:
        began = time.perf_counter()
        assert len(self.fleet.get(path, cursor=self.middle)["items"]) == 100
        return 1000 * (time.perf_counter() - began)

    def peak_megabytes(self) -> float:
        return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.server.pid}/status").read_text())[0]) / 1024


def measure(database: str, options: argparse.Namespace) -> bool:
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(contextlib.closing(Postgres())) if database == "postgresql" else None
        subjects = {size: Subject(stack, size, postgres) for size in SIZES}
        samples = defaultdict(list)
        for _ in range(options.rounds):
            for size, subject in subjects.items():
                for route in ("empty", "lookup"):
                    samples[size, route].append(subject.rate(route, options.connections, options.seconds))
                for path in ("/v1/ops", "/v1/jobs"):
                    samples[size, path] += [subject.page_ms(path) for _ in range(10)]
        median = {key: statistics.median(values) for key, values in samples.items()}

        def ratio(over: tuple[int, str], under: tuple[int, str]) -> float:
            return statistics.median(a / b for a, b in zip(samples[over], samples[under], strict=True))

        met = True
        for size, subject in subjects.items():
            share, memory = ratio((size, "lookup"), (size, "empty")), subject.peak_megabytes()
            met &= share >= LEAST_SHARE and memory < MOST_MEGABYTES
            print(
                f"{database:10} {size:7,} results: empty {median[size, 'empty']:5.0f}/s, lookup "
                f"{median[size, 'lookup']:5.0f}/s ({share:.2f}); a page of ops {median[size, '/v1/ops']:.1f} ms, "
                f"of jobs {median[size, '/v1/jobs']:.1f} ms; peak {memory:.0f} MB"
            )
    small, large = SIZES
    slowing = {"lookup": 1 - ratio((large, "lookup"), (small, "lookup"))}
    slowing |= {path: 1 - ratio((small, path), (large, path)) for path in ("/v1/ops", "/v1/jobs")}
    print(f"{database:10} slower when ten times larger:", ", ".join(f"{k} {v:.0%}" for k, v in slowing.items()))
    return met and max(slowing.values()) < MOST_SLOWING


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], action="append")
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(load_settings(), workers=False, build=with_empty_route)
    outcomes = [measure(database, options) for database in options.database or ("sqlite", "postgresql")]
    sys.exit(None if all(outcomes) else "a target was missed")


if __name__ == "__main__":
    main()
