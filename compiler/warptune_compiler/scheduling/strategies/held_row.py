"""A block reads a row once and keeps it through all its sweeps."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...knobs import Knobs
from ...planning.stages import ReduceStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..reducing import (
    NOT_HELD,
    WHOLE_WARPS,
    ReducingStrategy,
    Regime,
    bind_options,
    covering_shapes,
    down_for,
    held_start,
    hold_options,
    online_choices,
    regime,
)
from ..shapes import SMALL, combinations, down_choices, peel_choices
from ..strategy import BEST, WORTH_A_TRY, shared_knobs


class HeldRow(ReducingStrategy):
    name = "held_row"
    default_for = "several sweeps, if an SM holds two rows"
    how = "a row is read once, into registers or shared memory"
    follows_tree = True
    own_knobs = shared_knobs("lanes down tiles rows hold online bind peel prefetch ahead unroll")

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        return NOT_HELD if t.hold == "none" else None

    def rank(self, facts: StageFacts) -> int | None:
        if facts.across:
            return WORTH_A_TRY + 2 if facts.bytes < SMALL else None
        return BEST if regime(facts) is Regime.FITS_A_BLOCK else WORTH_A_TRY

    def start(self, facts: StageFacts) -> Knobs:
        knobs = held_start(facts, cluster=1)
        return {**knobs, "down": down_for(facts, int(knobs["lanes"]), 1)}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        for vector, lanes, tiles in covering_shapes(facts, WHOLE_WARPS):
            for rows in (1, 2) if tiles <= 2 and facts.rows > 1 else (1,):
                for down in down_choices(facts, lanes, rows, 256):
                    shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector}
                    holds = hold_options(facts, vector, tiles * rows, lanes * down)
                    others = combinations(peel=peel_choices(facts, vector), online=online_choices(facts))
                    for bind, hold, more in itertools.product(bind_options(facts, down * rows), holds, others):
                        yield shape | bind | hold | more


STRATEGY = HeldRow()
