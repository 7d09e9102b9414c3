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
from ..reducing import ReducingStrategy, online_choices, split_choices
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
        # Misaligned runs share a sector at each end with their neighbours, so they have to be long.
        misaligned = vector < natural and facts.rows >= WARP * natural
        if misaligned:
            vector, threads, most_lanes = natural, 512, 64
        else:
            threads, most_lanes = 256, WARP if vector == 1 else 16
        covering = power_above(facts.rows / vector)
        lanes = min(covering, most_lanes)
        tiles = clamp(power_below(min(STREAMING_BYTES / facts.loaded_bytes(vector), facts.cols)), 1, 8)
        down = clamp(power_below(facts.cols / tiles), 1, threads // lanes)
        lanes = max(min(256 // down, covering), ceil_div(WARP, down), lanes)

        # More threads down, on shorter runs, may be enough to hold what the sweeps share.
        deeper = [(8, 32), (8, 64)] if lanes == 16 and not misaligned else []
        for held_lanes, held_down in [(lanes, down), *deeper]:
            each = ceil_div(facts.cols, held_down)
            if len(facts.work()) > 1 and facts.loaded_bytes(each * vector) <= MOST_HELD:
                each = clamp(each, 1, 50)
                return {"lanes": held_lanes, "down": held_down, "tiles": each, "vector": vector, "hold": "input"}

        bands, chunks = max(ceil_div(facts.rows, lanes * vector), 1), max(ceil_div(facts.cols, down * tiles), 1)
        wanted = 1 if bands >= 2 * sms or facts.bytes < 256 * KIB else clamp(4 * sms // bands, 1, chunks)
        return {
            "lanes": lanes,
            "down": down,
            "tiles": tiles,
            "vector": vector,
            "min_blocks": _room_for_loads(facts, vector, lanes * down),
            "splits": ceil_div(chunks, ceil_div(chunks, wanted)),
            "online": facts.online,
        }

    def start_for_any_length(self, facts: StageFacts) -> Knobs | None:
        return {**self.start(facts), "hold": "none"} if facts.across else None

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        for vector, lanes, down, tiles, rows in _shapes(facts):
            chunks, bands = ceil_div(facts.cols, down * tiles), ceil_div(facts.rows, lanes * vector * rows)
            shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector}
            shape["min_blocks"] = _room_for_loads(facts, vector, lanes * down)
            others = combinations(online=online_choices(facts), evict=evict_choices(facts))
            for sharing, more in itertools.product(_sharings(facts, bands, chunks), others):
                for unroll in [0] if sharing else unroll_choices(chunks, facts.stage.col.extent.is_constant):
                    yield {**shape, **sharing, **more, "unroll": unroll}


def _room_for_loads(facts: StageFacts, vector: int, threads: int) -> int:
    """Left alone, the CUDA compiler saves registers by issuing narrow loads a few at a time. This grants it more."""
    if facts.access_bytes(vector, across=True) >= 8 or facts.bytes < SMALL:
        return 0
    registers = 64 if vector * max(sweep.states for sweep in facts.work()) <= 8 else 128  # not timed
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
