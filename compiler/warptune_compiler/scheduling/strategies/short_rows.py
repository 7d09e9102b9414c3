"""Rows so short that part of a warp holds each."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from types import MappingProxyType

from ...knobs import Knobs, powers_of_two
from ...loops.ir import WARP
from ...planning.stages import ReduceStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..reducing import (
    ReducingStrategy,
    Regime,
    bind_options,
    covering_shapes,
    down_for,
    lanes_for,
    prefetch_choices,
    regime,
)
from ..shapes import (
    MOST_IN_REGISTERS,
    ONE_CHUNK_BYTES,
    ceil_div,
    clamp,
    combinations,
    down_choices,
    evict_choices,
    peel_choices,
    power_above,
    power_below,
    vectors_a_thread,
)
from ..strategy import BEST, WORTH_A_TRY, shared_knobs


class ShortRows(ReducingStrategy):
    name = "short_rows"
    default_for = "rows of up to 32 vectors"
    how = "part of a warp for each row; shuffles only"
    follows_tree = True
    own_knobs = shared_knobs("lanes down tiles rows bind peel prefetch unroll")
    fixed = MappingProxyType({"hold": "input"})

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        return f"at most {WARP} lanes share a short row" if t.lanes > WARP else None

    def rank(self, facts: StageFacts) -> int | None:
        if regime(facts) is Regime.SHORT:
            return BEST
        return WORTH_A_TRY + 2 if not facts.across and facts.cols <= 2048 else None

    def start(self, facts: StageFacts) -> Knobs:
        """Fitted to the H200 trials."""
        vector = facts.vector()
        vectors, each = max(ceil_div(facts.cols, vector), 1), vectors_a_thread(facts, vector, ONE_CHUNK_BYTES)
        lanes = clamp(lanes_for(vectors, each), min(power_above(vectors), 8), WARP)
        tiles = ceil_div(vectors, lanes)
        rows = power_below(each / tiles)
        down = down_for(facts, lanes, rows)
        return {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector, "prefetch": tiles <= 2}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        for (vector, lanes, tiles), rows in itertools.product(
            covering_shapes(facts, powers_of_two(WARP)), (1, 2, 4, 8)
        ):
            fits = facts.loaded_bytes(tiles * rows * vector) <= MOST_IN_REGISTERS or tiles * rows == 1
            coalesces = facts.loaded_bytes(lanes * vector) >= 32 or tiles <= 4
            if not (fits and coalesces and rows <= max(facts.rows, 1)):
                continue
            peels = peel_choices(facts, vector)
            for down in down_choices(facts, lanes, rows):
                shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector}
                others = combinations(peel=peels, prefetch=prefetch_choices(facts), evict=evict_choices(facts))
                for bind, more in itertools.product(bind_options(facts, down * rows), others):
                    yield shape | bind | more


STRATEGY = ShortRows()
