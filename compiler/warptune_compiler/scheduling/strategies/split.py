"""Many blocks share each of a few long rows, with a launch for each sweep."""

from __future__ import annotations

from collections.abc import Iterator

from ...core.targets import MIB
from ...knobs import Knobs
from ...loops.ir import WARP
from ...planning.stages import ReduceStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..reducing import ReducingStrategy, Regime, regime, split_choices, streaming_options
from ..shapes import SMALL, STREAMING_BYTES, ceil_div, vectors_a_thread
from ..strategy import BEST, RUNNER_UP, WORTH_A_TRY, shared_knobs


class Split(ReducingStrategy):
    name = "split"
    default_for = "a few long rows"
    how = "blocks leave partials, which the next launch combines in a fixed order"
    follows_tree = True
    own_knobs = shared_knobs("lanes tiles splits online peel unroll chain")

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        return "at least two blocks must share a row" if t.splits == 1 else None

    def rank(self, facts: StageFacts) -> int | None:
        ranks = {Regime.FEW: BEST, Regime.STREAMED_IN_FEW_WAVES: BEST, Regime.FEW_FOR_CLUSTERS: RUNNER_UP}
        return ranks.get(regime(facts), WORTH_A_TRY + 4 if not facts.across and facts.cols >= 2 * WARP else None)

    def start(self, facts: StageFacts) -> Knobs:
        """8 blocks an SM, or 32 on a very large tensor. These numbers were not fitted to timings."""
        vector = facts.vector()
        tiles = vectors_a_thread(facts, vector, STREAMING_BYTES)
        chunks = ceil_div(facts.cols, 256 * vector * tiles)
        wanted = facts.target.sm_count * (32 if facts.bytes > 256 * MIB else 8) // max(facts.rows, 1)
        splits = ceil_div(chunks, ceil_div(chunks, max(wanted, 1)) or 1)
        return {"lanes": 256, "tiles": tiles, "splits": max(splits, 2), "vector": vector, "online": facts.online}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        all_lanes = (32, 64, 128, 256) if facts.bytes < SMALL else (128, 256, 512, 1024)
        for knobs, chunks in streaming_options(facts, all_lanes):
            yield from ({**knobs, "splits": splits} for splits in split_choices(facts, facts.rows, chunks))


STRATEGY = Split()
