"""Large databases of made-up results, for benchmarks of the service."""

import hashlib
import time
from dataclasses import replace

from warptune_compiler.backend import GENERATOR, Space
from warptune_compiler.frontend import parse_spec
from warptune_compiler.targets import DEFAULT_TARGET, TARGETS
from warptune_service.service import Service
from warptune_service.store import results, tables
from warptune_tuner.records import KernelUse, Winner

SPEC = {"inputs": {"x": "f32[T, 4096]"}, "sizes": {"T": [64]}, "program": "y = sum(x, -1)", "outputs": ["y"]}


def fill(service: Service, ops: int, results_each: int) -> list[str]:
    """Add this many ops, each with a finished job and its results. Returns their keys."""
    schedule = Space(parse_spec(SPEC).op, (64,), TARGETS[DEFAULT_TARGET]).default
    model = Winner(
        "", DEFAULT_TARGET, (), schedule, "measured", GENERATOR, "0" * 64, 12.5, None, 0.1, 14.0, 11.0, 2**20
    )
    model = replace(model, device="made up", kernels=(KernelUse(64, 256, 32, 128, 0, 0.5),), structure="rows")
    combinations = [[8**n] for n in range(results_each)]
    shared = {"name": "made up", "spec": SPEC, "size_names": ["T"], "created_at": time.time()}
    terms = {"target": DEFAULT_TARGET, "mode": "measure", "trials": 1, "priority": 100, "seed": 0, "sampler": "gp"}
    ended = {"state": "done", "epoch": 2, "attempts": 1, "trials_done": 0, "combinations": combinations}
    keys = [hashlib.sha256(str(number).encode()).hexdigest()[:32] for number in range(ops)]
    for start in range(0, ops, 1000):
        some = keys[start : start + 1000]
        jobs = [{"id": key, "fingerprint": key, "op": key, **shared, **terms, **ended} for key in some]
        found = [
            results.row_values(key, replace(model, op=key, sizes=tuple(sizes)), "best", time.time())
            for key in some
            for sizes in combinations
        ]
        with service.db.write() as connection:
            connection.execute(tables.ops.insert(), [{"key": key, "shape": "f32[T, 4096]", **shared} for key in some])
            connection.execute(tables.jobs.insert(), jobs)
            connection.execute(tables.results.insert(), found)
    return keys
