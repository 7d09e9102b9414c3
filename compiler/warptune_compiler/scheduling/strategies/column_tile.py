"""Reductions over leading or middle axes, where neighbouring results are neighbours in memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from types import MappingProxyType

from ...core.targets import KIB
from ...knobs import Knobs, powers_of_two
from ...loops.ir import WARP
from ...planning.stages import ReduceStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..reducing import ReducingStrategy, online_choices, split_choices, splits_to_fill
from ..shapes import (
    MOST_HELD,
    MOST_IN_REGISTERS,
    SMALL,
    STREAMING_BYTES,
    ceil_div,
    clamp,
    combinations,
    evict_choices,
    power_above,
    power_below,
    unroll_choices,
    vector_choices,
)
from ..strategy import BEST, WORTH_A_TRY, shared_knobs

# From this many neighbouring rows of 4-byte elements on, misaligned vectors are loaded an element at a time, which L1
# merges. On the H200 that beat the coalesced form by 5%. The limit itself was not measured.
LONG_RUN = 1024


class ColumnTile(ReducingStrategy):
    name = "column_tile"
    default_for = "reductions over leading or middle axes"
    how = "lanes run along the kept, contiguous axis"
    follows_tree = True
    own_knobs = shared_knobs("lanes down tiles rows splits cluster hold online unroll chain")
    fixed = MappingProxyType({"across": True})

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        if t.lanes != power_above(t.lanes) or t.hold not in ("none", "input"):
            return 'lanes must be a power of two, and hold "none" or "input"'
        return None

    def rank(self, facts: StageFacts) -> int | None:
        if facts.across:
            return BEST
        return WORTH_A_TRY + 5 if facts.bytes < SMALL and facts.rows > 1 else None

    def start(self, facts: StageFacts) -> Knobs:
        """The shape was fitted to the H200 trials; the number of splits was not."""
        vector, natural, sms = facts.vector(across=True), facts.natural_vector(True), facts.target.sm_count
        # Rows that are neighbours in memory.
        run = max((walk.rows[0].extent for walk in facts.walks if walk.runs_along(True)), default=facts.rows)
        misaligned, rows = vector < natural and run > WARP // 2, 1
        threads, most_lanes = (512, 64) if misaligned else (256, WARP if vector == 1 else 16)
        # Misaligned runs share a sector at each end with their neighbours, so they have to be long.
        if misaligned and natural <= 4 and run >= LONG_RUN:
            vector = natural
        elif misaligned:
            rows = min(natural // vector, power_above(facts.rows / (most_lanes * vector)), 4)
        covering = power_above(facts.rows / vector)
        lanes = min(power_above(run / vector), most_lanes)
        tiles = clamp(power_below(min(STREAMING_BYTES / facts.loaded_bytes(vector * rows), facts.cols)), 1, 8)
        down = clamp(power_below(facts.cols / tiles), 1, threads // lanes)
        lanes = max(min(256 // down, covering), ceil_div(WARP, down), lanes)
        if len(facts.work()) > 1 and (held := _held_start(facts, vector, lanes, down, rows)):
            return held

        bands = max(ceil_div(facts.rows, lanes * vector * rows), 1)
        chunks = max(ceil_div(facts.cols, down * tiles), 1)
        wanted = 1 if bands >= 2 * sms or facts.bytes < 256 * KIB else clamp(splits_to_fill(facts, bands), 1, chunks)
        return {
            "lanes": lanes,
            "down": down,
            "tiles": tiles,
            "rows": rows,
            "vector": vector,
            "min_blocks": _room_for_loads(facts, vector, lanes * down, rows),
            "splits": ceil_div(chunks, ceil_div(chunks, wanted)),
            "online": facts.online,
        }

    def start_for_any_length(self, facts: StageFacts) -> Knobs | None:
        return {**self.start(facts), "hold": "none", "cluster": 1} if facts.across else None

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        for vector, lanes, down, tiles, rows in _shapes(facts):
            chunks, bands = ceil_div(facts.cols, down * tiles), ceil_div(facts.rows, lanes * vector * rows)
            shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector}
            shape["min_blocks"] = _room_for_loads(facts, vector, lanes * down)
            others = combinations(online=online_choices(facts), evict=evict_choices(facts))
            for sharing, more in itertools.product(_sharings(facts, bands, chunks), others):
                for unroll in [0] if sharing else unroll_choices(chunks, facts.stage.col.extent.is_constant):
                    yield {**shape, **sharing, **more, "unroll": unroll}


def _held_start(facts: StageFacts, vector: int, lanes: int, down: int, rows: int) -> Knobs | None:
    """More threads down, on shorter runs, or a cluster, may be enough to hold what the sweeps share."""
    shapes = [(lanes, down, rows, 1)]
    may_cluster = len(facts.work(facts.online)) > 1 and not facts.stage.follows_tree
    clusters = (1, 2, 4, 8) if may_cluster else (1,)
    if lanes == 16:
        shapes += [(8, 32, 1, 1), *((8, 64, 1, cluster) for cluster in clusters)]
    elif lanes >= WARP:
        shapes += [(WARP, 16, own, cluster) for cluster in clusters for own in dict.fromkeys((rows, ceil_div(rows, 2)))]
    for own_lanes, own_down, own_rows, cluster in shapes:
        tiles = max(ceil_div(facts.cols, own_down * cluster), 1)
        registers = tiles * own_rows * max(facts.loaded_bytes(vector) / 4, 1)
        fills = cluster == 1 or facts.rows * cluster >= own_lanes * vector * own_rows * facts.target.sm_count
        if registers <= MOST_HELD / 4 and cluster <= facts.target.max_cluster and fills:
            shape: Knobs = {"lanes": own_lanes, "down": own_down, "rows": own_rows, "cluster": cluster}
            if vector == 1 and registers > MOST_HELD / 8:  # left alone, the CUDA compiler spills to stay within 64
                shape["min_blocks"] = clamp(facts.target.registers_per_sm // (128 * own_lanes * own_down), 1, 16)
            return {**shape, "tiles": tiles, "vector": vector, "hold": "input"}
    return None


def _room_for_loads(facts: StageFacts, vector: int, threads: int, rows: int = 1) -> int:
    """Left alone, the CUDA compiler saves registers by issuing narrow loads a few at a time. This grants it more."""
    if facts.access_bytes(vector, across=True) >= 8 or facts.bytes < SMALL:
        return 0
    registers = 64 if vector * rows * max(sweep.states for sweep in facts.work()) <= 8 else 128  # not timed
    return min(facts.target.registers_per_sm // (registers * threads), 16)


def _shapes(facts: StageFacts) -> Iterator[tuple[int, int, int, int, int]]:
    """Vector, lanes, down, tiles and rows."""
    small = facts.bytes < SMALL
    block_sizes = (32, 128) if small else (128, 256, 512, 1024)
    vectors = vector_choices(facts, across=True)
    for vector, lanes, down in itertools.product(vectors, powers_of_two(256), powers_of_two(512)):
        run_bytes = lanes * vector * facts.itemsize
        coalesces = run_bytes >= 64 or lanes * vector >= facts.rows
        if lanes * down not in block_sizes or not (coalesces or small):
            continue
        for tiles, rows in itertools.product(powers_of_two(16), (1, 2, 4) if run_bytes < 512 and vector <= 2 else (1,)):
            half_idle = lanes * vector * rows >= 2 * facts.rows or down * tiles >= 2 * facts.cols
            smallest = (lanes * down, tiles, rows) == (WARP, 1, 1)
            fits = 32 <= facts.loaded_bytes(tiles * vector * rows) <= MOST_IN_REGISTERS // 2
            if (smallest or not half_idle) and (fits or small or tiles * rows == 1):
                yield vector, lanes, down, tiles, rows


def _sharings(facts: StageFacts, bands: int, chunks: int) -> Iterator[Knobs]:
    """How blocks may share a band's chunks: not at all, through partials, or as a cluster."""
    yield {}
    yield from combinations(splits=split_choices(facts, bands, chunks))
    if bands < 4 * facts.target.sm_count:
        yield from combinations(cluster=[cluster for cluster in (2, 4, 8, 16) if cluster <= chunks])
    if len(facts.work()) > 1 and chunks <= 8:
        yield {"cluster": power_above(chunks), "hold": "input"}


STRATEGY = ColumnTile()
