"""Large databases of made-up results, for benchmarks of the service. Each table is filled from `ops` by SQL."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from warptune_compiler.backend import GENERATOR, Space
from warptune_compiler.core.targets import DEFAULT_TARGET, TARGETS
from warptune_compiler.frontend import parse_spec
from warptune_service.service import Service
from warptune_service.store import jobs, listing, results, tables
from warptune_service.store.tables import ops
from warptune_tuner.records import KernelUse, Trial, Winner

SIZES = (64, 8192)
SPEC = {"inputs": {"x": "f32[T, 4096]"}, "sizes": {"T": list(SIZES)}, "program": "y = sum(x, -1)", "outputs": ["y"]}
WORDS = ("rmsnorm", "softmax", "gelu", "rope", "layernorm_backward")
OPS_A_TAG = 50
STALE_OPS = 5  # the oldest, which a search from the newest finds last
_KERNELS = (KernelUse(64, 256, 32, 128, 0, 0.5),)


def fill(service: Service, count: int, targets: Sequence[str] = (DEFAULT_TARGET,), trials: int = 0) -> list[str]:
    """Add `count` ops to an empty database, and return their keys.

    Each has a tag, and on each target a finished job with a result at both `SIZES` and this many trials. A tenth
    of the jobs have a further result that never was the best.
    """
    keys = [hashlib.sha256(str(number).encode()).hexdigest()[:32] for number in range(count)]
    now = time.time()
    shared = {"size_names": ["T"], "shape": "f32[T, 4096]", "spec": SPEC, "created_at": now}
    with service.db.write() as connection:
        if not service.db.is_sqlite:  # `listing.rebuild` computes between its statements
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        rows = [{"key": key, "name": f"{WORDS[n % len(WORDS)]}_{n}", **shared} for n, key in enumerate(keys)]
        connection.execute(ops.insert(), rows)
        named = {name: ops.c[name] for name in ("name", "size_names", "spec")} | {"op": ops.c.key}
        _insert(connection, tables.op_names, named | {"shape": ops.c.shape})
        tag = "model-" + sa.cast((ops.c.seq - 1) // OPS_A_TAG, sa.Text)
        listed = {"op": ops.c.key, "name": ops.c.name, "combinations": [[size] for size in SIZES]}
        _insert(connection, tables.op_tags, listed | {"tag": tag})
        for position, target in enumerate(targets):
            job = sa.func.substr(ops.c.key, 1, 31, type_=sa.Text) + str(position)
            terms = {"target": target, "mode": "measure", "trials": 60, "priority": 100, "seed": 0, "sampler": "gp"}
            ended = {"state": "done", "epoch": 2, "attempts": 1, "trials_done": trials, "worker": "made-up"}
            times = dict.fromkeys(
                ("created_at", "started_at", "ended_at"), now - 86_400 * 365 * (1 - ops.c.seq / count)
            )
            _insert(connection, tables.jobs, named | listed | terms | ended | times | {"id": job, "fingerprint": job})
            _add_findings(connection, job, target, trials, now)
        if not service.db.is_sqlite:
            connection.exec_driver_sql("ANALYZE results, op_names")
        listing.rebuild(connection)
    if not service.db.is_sqlite:  # as autovacuum soon would, but not in mid-measurement
        with service.db.read() as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
    return keys


def _add_findings(connection: sa.Connection, job: Any, target: str, trials: int, now: float) -> None:
    schedule = Space(parse_spec(SPEC).op, (SIZES[0],), TARGETS[target]).default
    model = Winner("OP", target, (), schedule, "measured", GENERATOR, "0" * 64, 12.5, None, 0.1, 14.0, 11.0, 2**20)
    for size in SIZES:
        values = results.row_values("", replace(model, sizes=(size,), kernels=_KERNELS), "best", now)
        record = sa.func.replace(json.dumps(values["record"]), "OP", ops.c.key)
        values |= {
            "job": job,
            "op": ops.c.key,
            "stale": ops.c.seq <= STALE_OPS,
            "time_us": 11.0 + (ops.c.seq * 7919 + size) % 1009 / 100.0,  # scattered, so that sorting has work to do
            "record": record if connection.dialect.name == "sqlite" else sa.cast(record, sa.JSON),
        }
        _insert(connection, tables.results, values)
    _insert(connection, tables.results, values | {"standing": "unused", "sizes": "1"}, ops.c.seq % 10 == 0)
    for number in range(trials):
        sizes = (SIZES[number * len(SIZES) // trials],)
        trial = Trial(sizes, schedule, "ok", "0" * 64, GENERATOR, 12.5 + number, kernels=_KERNELS)
        own = {"job": job, "number": number, "worker": "made-up", "created_at": now}
        _insert(connection, tables.trials, jobs.trial_values(trial) | own)


def _insert(connection: sa.Connection, table: sa.Table, values: dict[str, Any], *conditions: Any) -> None:
    """A row for each op. A value is a constant, or an expression over `ops`."""
    columns = [
        v if isinstance(v, sa.ColumnElement) else sa.literal(v, table.c[name].type) for name, v in values.items()
    ]
    connection.execute(
        table.insert().from_select(
            list(values), sa.select(*columns).select_from(ops).where(*conditions).order_by(ops.c.seq)
        )
    )
