"""Reductions over a whole row and over its short segments, in one reading."""

from __future__ import annotations

from collections.abc import Iterator

from ...knobs import Knobs
from ...loops.ir import WARP
from ...planning.stages import ReduceStage, Stage
from ...planning.stages.segmented import SegmentedStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..reducing import WHOLE_WARPS, ReducingStrategy, covering_shapes, down_for, lanes_for, prefetch_choices
from ..shapes import (
    MOST_HELD,
    ONE_CHUNK_BYTES,
    ceil_div,
    clamp,
    combinations,
    down_choices,
    evict_choices,
    vectors_a_thread,
)
from ..strategy import BEST, shared_knobs

MOST_LANES = 512


class SegmentedRow(ReducingStrategy):
    name = "segmented_row"
    default_for = "a row's reductions with those of its segments, as in a norm before group scales"
    how = "a row is held or streamed, and the lanes of each segment meet by shuffles"
    own_knobs = shared_knobs("lanes down tiles rows hold prefetch unroll")

    def applies(self, stage: Stage) -> bool:
        return isinstance(stage, SegmentedStage)

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        length = _length(stage)
        if t.vector > length or min(t.lanes, WARP) * t.vector < length:
            return f"a segment of {length} must be whole vectors within one warp"
        return None if t.hold in ("none", "input") else 'hold must be "none" or "input"'

    def words(self, stage: ReduceStage, t: Tiling) -> list[str]:
        return [*super().words(stage, t), f"Each run of {_length(stage)} elements is also reduced, within a warp."]

    def rank(self, facts: StageFacts) -> int | None:
        """Longer rows are better read twice, by kernels that can spread them over several blocks."""
        return BEST if not facts.across and facts.loaded_bytes(facts.cols) <= MOST_HELD * MOST_LANES else None

    def start(self, facts: StageFacts) -> Knobs:
        """Like `held_row`'s. No GPU has timed it."""
        length = _length(facts.stage)
        vector = clamp(facts.vector(), ceil_div(length, WARP), length)
        vectors = max(ceil_div(facts.cols, vector), 1)
        lanes = clamp(
            lanes_for(vectors, vectors_a_thread(facts, vector, ONE_CHUNK_BYTES)), length // vector, MOST_LANES
        )
        shape = {"lanes": lanes, "down": down_for(facts, lanes, 1), "tiles": ceil_div(vectors, lanes), "vector": vector}
        return {**shape, "hold": "input"}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        yield {"lanes": 256, "vector": self.start(facts)["vector"]}
        for vector, lanes, tiles in covering_shapes(facts, (4, 8, 16, *WHOLE_WARPS)):
            for rows in (1, 2) if tiles <= 2 else (1,):
                if facts.loaded_bytes(tiles * rows * vector) <= MOST_HELD:
                    shape: Knobs = {"lanes": lanes, "tiles": tiles, "rows": rows, "vector": vector, "hold": "input"}
                    downs = down_choices(facts, lanes, rows, 256)
                    for more in combinations(down=downs, prefetch=prefetch_choices(facts), evict=evict_choices(facts)):
                        yield shape | more


def _length(stage: Stage) -> int:
    assert isinstance(stage, SegmentedStage)
    return stage.length


STRATEGY = SegmentedRow()
