"""Prometheus metrics: this server's requests, and the whole fleet's state as the database has it."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from warptune import wire

from ..store import jobs, workers
from ..store.database import Database

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._registry = CollectorRegistry()
        self._requests = Histogram(
            "warptune_http_request_seconds",
            "Time to the start of a reply.",
            ["method", "route", "status"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        """`route` is a template and odd methods are pooled, so that no caller can add series without end."""
        self._requests.labels(method if method in ("GET", "POST") else "other", route, status).observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._database.read() as connection:
            states, live = jobs.count_by_state(connection), workers.live(connection)
            waited = jobs.longest_wait(connection)
        by_state = GaugeMetricFamily("warptune_jobs", "Jobs in each state.", labels=["state"])
        for state in get_args(wire.State):
            by_state.add_metric([state], states.get(state, 0))
        yield by_state
        by_kind = GaugeMetricFamily("warptune_workers", "Live workers.", labels=["mode", "target"])
        kinds = collections.Counter((row.mode, row.target or "") for row in live)
        for kind, count in ({("estimate", ""): 0} | kinds).items():
            by_kind.add_metric(kind, count)
        yield by_kind
        yield GaugeMetricFamily("warptune_oldest_queued_job_seconds", "Age of the oldest queued job.", waited)

    def render(self) -> bytes:
        return generate_latest(self._registry)
