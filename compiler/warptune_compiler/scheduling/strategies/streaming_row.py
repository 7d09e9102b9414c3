"""A block or cluster walks along a row of any length, once for each sweep."""

from __future__ import annotations

from collections.abc import Iterator

from ...core.targets import KIB
from ...knobs import Knobs, powers_of_two
from ...loops.ir import WARP
from ..facts import StageFacts
from ..reducing import ReducingStrategy, Regime, down_for, regime, streaming_options
from ..shapes import SMALL, STREAMING_BYTES, ceil_div, clamp, down_choices, power_below, unroll_choices
from ..strategy import BEST, RUNNER_UP, WORTH_A_TRY, shared_knobs


class StreamingRow(ReducingStrategy):
    name = "streaming_row"
    default_for = "one sweep, or rows too long to hold"
    how = "chunk by chunk, reading again for each sweep"
    follows_tree = True
    own_knobs = shared_knobs("lanes down tiles cluster online bind peel unroll")

    def rank(self, facts: StageFacts) -> int | None:
        if facts.across and facts.bytes >= SMALL:
            return None
        return {Regime.STREAMED: BEST, Regime.STREAMED_IN_FEW_WAVES: RUNNER_UP}.get(regime(facts), WORTH_A_TRY + 1)

    def start(self, facts: StageFacts) -> Knobs:
        """256 threads a row, or more if that would not fill the GPU. These numbers were not fitted to timings."""
        vector = facts.vector()
        tiles = clamp(power_below(STREAMING_BYTES / facts.loaded_bytes(vector)), 1, 8)
        wanted = facts.target.sm_count * 2048 / max(facts.rows, 1)
        lanes = clamp(power_below(min(max(wanted, 256), ceil_div(facts.cols, vector) / tiles)), WARP, 1024)
        down = down_for(facts, lanes, 1)
        return {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector, "online": facts.online}

    def start_for_any_length(self, facts: StageFacts) -> Knobs | None:
        if facts.across:
            return None
        knobs = self.start(facts)
        return {**knobs, "lanes": max(int(knobs["lanes"]), 128), "down": 1}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        wants_clusters = facts.rows < 4 * facts.target.sm_count or facts.loaded_bytes(facts.cols) > 128 * KIB
        for knobs, chunks in streaming_options(facts, powers_of_two(1024, WARP)):
            lanes = int(knobs["lanes"])
            for down in down_choices(facts, lanes, 1, 128):
                clusters = [1]
                if wants_clusters and down == 1 and (lanes >= 256 or facts.bytes < SMALL):
                    clusters += [cluster for cluster in (2, 4, 8, 16) if cluster <= chunks]
                for cluster in clusters:
                    for unroll in unroll_choices(ceil_div(chunks, cluster), facts.stage.col.extent.is_constant):
                        yield {**knobs, "down": down, "cluster": cluster, "unroll": unroll}


STRATEGY = StreamingRow()
