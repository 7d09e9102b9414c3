"""Whether this release still generates the code that a stored result was tuned with.

Finding out means generating it, so each verdict is stored with the generator that it holds for.
"""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable

from warptune_compiler.backend import GENERATOR
from warptune_compiler.errors import WarptuneError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.targets import TARGETS
from warptune_tuner.records import Result
from warptune_tuner.staleness import is_stale

from .errors import Unavailable
from .store import results, workers
from .store.database import Database
from .store.paging import Row

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 600


def needs_judging(row: Row) -> bool:
    return bool(row.stale_for != GENERATOR)


def judge(database: Database, rows: Iterable[Row]) -> dict[int, bool]:
    """New verdicts, by `seq`, for those of these results that lack one."""
    by_op = defaultdict(list)
    for row in filter(needs_judging, rows):
        by_op[row.op].append(row)
    verdicts = {}
    for key, group in by_op.items():
        with database.read() as connection:
            stored = results.get_op(connection, key)
            records = results.records(connection, [row.seq for row in group])
            targets = TARGETS | workers.registered_targets(connection)
        assert stored is not None
        op = None
        for row in group:
            try:
                op = op or parse_spec(stored.spec).op
                verdicts[row.seq] = row.target not in targets or is_stale(
                    op, Result.from_json(records[row.seq]), targets[row.target]
                )
            except WarptuneError:  # this release cannot even read it
                verdicts[row.seq] = True
    if verdicts:
        with contextlib.suppress(Unavailable), database.write() as connection:  # a full disk must not stop lookups
            results.set_stale(connection, verdicts, GENERATOR)
    return verdicts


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
