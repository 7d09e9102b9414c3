"""Scans along the contiguous axis."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...core.targets import KIB
from ...knobs import Knobs, powers_of_two
from ...loops.ir import WARP
from ..facts import StageFacts
from ..row_wise import RowWiseStrategy, down_to_fill, even_splits, sharings
from ..shapes import (
    ONE_CHUNK_BYTES,
    SMALL,
    ceil_div,
    clamp,
    combinations,
    evict_choices,
    power_above,
    vector_choices,
    vectors_a_thread,
)
from ..strategy import BEST, WORTH_A_TRY, shared_knobs


class RowScan(RowWiseStrategy):
    name = "row_scan"
    default_for = "scans along the contiguous axis"
    how = "a thread scans its vectors, and a butterfly the team; blocks that share a row first total their parts"
    own_knobs = shared_knobs("lanes down tiles rows splits hold online chain")

    def rank(self, facts: StageFacts) -> int | None:
        if facts.across:
            return WORTH_A_TRY if facts.bytes < SMALL else None
        return BEST

    def start(self, facts: StageFacts) -> Knobs:
        """Sharing a row costs a second read, so it is only for long rows that are too few to fill the GPU."""
        vector, sms = facts.vector(), facts.target.sm_count
        vectors = max(ceil_div(facts.cols, vector), 1)
        lanes = power_above(vectors) if vectors <= WARP else clamp(power_above(vectors / 2), WARP, 256)
        tiles = clamp(ceil_div(vectors, lanes), 1, max(16 // vector, 2))
        knobs: Knobs = {"lanes": lanes, "down": down_to_fill(facts, lanes), "tiles": tiles, "vector": vector}
        chunks = ceil_div(vectors, lanes * tiles)
        if chunks == 1:
            rows = vectors_a_thread(facts, vector, ONE_CHUNK_BYTES) if tiles == 1 else 1
            return knobs | {"hold": "input", "rows": min(rows, 2)}
        few = facts.rows < sms and facts.loaded_bytes(facts.cols) > 64 * KIB
        return knobs | {
            "online": facts.online,
            "splits": even_splits(chunks, 16 * sms // max(facts.rows, 1) if few else 1),
        }

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        for vector, lanes, tiles in itertools.product(vector_choices(facts), powers_of_two(1024), (1, 2, 3, 4, 8)):
            chunk, chunks = lanes * vector * tiles, ceil_div(facts.cols, lanes * vector * tiles)
            if (chunk >= 2 * facts.cols and lanes * tiles > 1) or (lanes < WARP and chunks > 1):
                continue
            rows = (1, 2, 4) if chunks == 1 and tiles <= 2 and facts.bytes >= SMALL else (1,)
            for down in sorted({down_to_fill(facts, lanes), max(256 // lanes, 1)}):
                shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector}
                others = combinations(rows=rows, online=sorted({False, facts.online}), evict=evict_choices(facts))
                for sharing, more in itertools.product(sharings(facts, ceil_div(facts.rows, down), chunks), others):
                    yield shape | sharing | more


STRATEGY = RowScan()
