"""Scans along leading or middle axes, where neighbouring rows are neighbours in memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from types import MappingProxyType

from ...core.targets import MIB
from ...knobs import Knobs, powers_of_two
from ...loops.ir import WARP
from ...planning.stages.row_wise import RowWiseStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..row_wise import RowWiseStrategy, even_splits, sharings
from ..shapes import SMALL, ceil_div, clamp, combinations, evict_choices, power_above, power_below, vector_choices
from ..strategy import BEST, WORTH_A_TRY, shared_knobs


class ColumnScan(RowWiseStrategy):
    name = "column_scan"
    default_for = "scans along leading or middle axes"
    how = "lanes run along the contiguous axis, and a thread scans a run of consecutive steps"
    own_knobs = shared_knobs("lanes down tiles splits hold online chain")
    fixed = MappingProxyType({"across": True})

    def objection(self, stage: RowWiseStage, t: Tiling) -> str | None:
        return "lanes must be a power of two" if t.lanes != power_above(t.lanes) else super().objection(stage, t)

    def rank(self, facts: StageFacts) -> int | None:
        if facts.across:
            return BEST
        return WORTH_A_TRY if facts.bytes < SMALL and facts.rows > 1 else None

    def start(self, facts: StageFacts) -> Knobs:
        """Fewer lanes make more blocks, and more threads down a column make up for few rows."""
        vector, sms = min(facts.vector(across=True), 4), facts.target.sm_count
        vectors = max(ceil_div(facts.rows, vector), 1)
        lanes = min(power_above(vectors), clamp(power_below(vectors / sms), WARP // vector, WARP))
        tiles = clamp(power_below(facts.cols), 1, 4 if facts.loaded_bytes(vector) >= 16 else 8)
        down = clamp(power_below(min(facts.cols / tiles, 2048 * sms / vectors)), 1, 256 // lanes)
        lanes = max(lanes, ceil_div(WARP, down), min(128 // down, power_above(vectors)))
        knobs: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector}
        bands, chunks = ceil_div(vectors, lanes), ceil_div(facts.cols, down * tiles)
        if chunks <= 1:
            return knobs | {"hold": "input"}
        few = 2 * bands < sms and chunks >= 8 and facts.bytes > MIB
        return knobs | {"online": facts.online, "splits": even_splits(chunks, 8 * sms // bands if few else 1)}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        shapes = vector_choices(facts, across=True), powers_of_two(256), powers_of_two(256), powers_of_two(16)
        for vector, lanes, down, tiles in itertools.product(*shapes):
            coalesces = lanes * vector * facts.itemsize >= 64 or lanes * vector >= facts.rows
            half_idle = (lanes * vector >= 2 * facts.rows and lanes > 1) or down * tiles >= 2 * facts.cols
            if lanes * down in (32, 128, 256, 512) and coalesces and not half_idle and 4 <= tiles * vector <= 32:
                shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector}
                ways = sharings(facts, ceil_div(facts.rows, lanes * vector), ceil_div(facts.cols, down * tiles))
                others = combinations(online=sorted({False, facts.online}), evict=evict_choices(facts))
                yield from (shape | sharing | more for sharing, more in itertools.product(ways, others))


STRATEGY = ColumnScan()
