"""When the service asks `is_stale`, and where it keeps the answers.

Asking means generating code, so each verdict is stored with the generator that it holds for.
"""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from warptune_compiler.backend import GENERATOR
from warptune_compiler.core.errors import WarptuneError
from warptune_compiler.core.targets import TARGETS, Target
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.op import Op
from warptune_compiler.staleness import is_stale
from warptune_tuner.deadline import TooSlow
from warptune_tuner.records import Winner

from .bounded import bounded
from .errors import Refusal, Unavailable
from .store import ops, results, workers
from .store.database import Database
from .store.paging import Row

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 600


def needs_judging(row: Row) -> bool:
    return bool(row.stale_for != GENERATOR)


def judge(database: Database, rows: Iterable[Row]) -> dict[int, bool]:
    """New verdicts, by `seq`, for those of these results that lack one."""
    unjudged = list(filter(needs_judging, rows))
    by_op = defaultdict(list)
    for row in unjudged:
        by_op[row.op].append(row)
    verdicts: dict[int, bool] = {}
    for key, group in by_op.items():
        with database.read() as connection:
            stored, targets = ops.get(connection, key), TARGETS | workers.registered_targets(connection)
        if stored is not None:  # else it has just been deleted
            verdicts |= _verdicts(stored.spec, group, targets)
    if verdicts:
        with contextlib.suppress(Unavailable), database.write() as connection:  # a full disk must not stop lookups
            results.set_stale(connection, unjudged, verdicts, GENERATOR)
    return verdicts


def _verdicts(spec: Mapping[str, object], rows: Sequence[Row], targets: Mapping[str, Target]) -> dict[int, bool]:
    """What this release cannot even read, or cannot compile in time, is stale."""
    verdicts = {row.seq: True for row in rows}
    for row in rows:
        try:
            if target := targets.get(row.target):
                verdicts[row.seq] = bounded("checking a result", _is_stale, json.dumps(spec), row.record, target)
        except TooSlow:
            break  # the op's other results would take as long
        except Refusal:  # the server is too busy to say
            del verdicts[row.seq]
        except WarptuneError:
            pass
    return verdicts


def _is_stale(spec: str, record: Mapping[str, object], target: Target) -> bool:
    result = Winner.from_json(record)
    return is_stale(_parsed(spec), result.sizes, result.schedule, target, result.generator, result.source_hash)


@functools.lru_cache(maxsize=1)  # an op's results are judged in a row
def _parsed(spec: str) -> Op:
    return parse_spec(json.loads(spec)).op


def sweep(database: Database, stop: threading.Event) -> None:
    """After an upgrade, judge every result so that listings are right too. Takes at most a fifth of a core."""
    cursor = None
    while not stop.is_set():
        began = time.monotonic()
        try:
            with database.read() as connection:
                rows, cursor = results.unjudged(connection, GENERATOR, 8, cursor)
            judge(database, rows)
        except Unavailable:
            stop.wait(5)
            continue
        except Exception:
            log.exception("could not check results for staleness")
        stop.wait(4 * (time.monotonic() - began) if cursor else _SWEEP_SECONDS)
