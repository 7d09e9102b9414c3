"""Shapes for the strategies whose chunks pass through shared memory. No GPU has timed any of these numbers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from ..knobs import Knobs, powers_of_two
from ..loops.ir import WARP, WIDEST_ACCESS
from ..planning.stages import Stage
from ..planning.values import Addressed
from .facts import StageFacts
from .shapes import ceil_div, clamp, power_above, power_below

WASTEFUL = 1.2  # times the sectors, from which the detour through shared memory is taken to pay
LONGEST_RECORD = 1024  # elements: 32 for each lane of a warp
MOST_VALUES = 400  # at a point. The code has a copy of them for each of a thread's elements
THREAD_BYTES = 64  # of a chunk's operands and results, for each thread


def updates_an_input(stage: Stage) -> bool:
    """Such writes have guards and gathered places of their own, which no route or renumbering follows."""
    return any(isinstance(write.value, Addressed) for write in stage.all_writes)


def moved_bytes(facts: StageFacts) -> int:
    """At a point."""
    return facts.loaded_bytes(1) + sum(write.node.dtype.itemsize for write in facts.stage.writes)


def steps_to_fill(facts: StageFacts, most: int, points: int) -> int:
    """Steps of that many points for a thread, out of `most` for all blocks, that leave each SM a few blocks."""
    wanted = min(power_above(THREAD_BYTES / (moved_bytes(facts) * points)), most / (4 * facts.target.sm_count))
    return clamp(power_below(wanted), 1, 8)


def record_shape(facts: StageFacts, least_band: int = 1) -> Knobs:
    """For rows that a chunk holds whole. An odd number of tiles keeps the rows of a warp in different banks."""
    cols = max(facts.cols, 1)
    lanes = min(max(math.gcd(cols, 8), power_above(cols / 16)), 256 // min(least_band, WARP), WARP)
    tiles, down = ceil_div(cols, lanes), 256 // lanes
    # A band of this many rows starts on a 16-byte boundary, however long they are.
    aligned = WIDEST_ACCESS // min((access.buffer.dtype.itemsize for access in facts.streams), default=4)
    rows = max(steps_to_fill(facts, facts.rows // down, tiles), ceil_div(max(aligned, least_band), down))
    return {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows}


def record_shapes(facts: StageFacts) -> Iterator[Knobs]:
    for lanes, threads, rows in itertools.product(powers_of_two(WARP), (64, 128, 256, 512), (1, 2, 4, 8)):
        tiles = ceil_div(facts.cols, lanes)
        if facts.cols > 0.7 * lanes * tiles and tiles * rows <= 64:
            yield {"lanes": lanes, "down": threads // lanes, "tiles": tiles, "rows": rows}
