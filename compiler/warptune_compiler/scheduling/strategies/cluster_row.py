"""The blocks of a cluster hold a long row between them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...core.targets import KIB, MIB
from ...knobs import Knobs
from ...loops.ir import WARP
from ...planning.stages import ReduceStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..reducing import (
    NOT_HELD,
    WHOLE_WARPS,
    ReducingStrategy,
    Regime,
    covering_shapes,
    held_start,
    hold_options,
    online_choices,
    regime,
)
from ..shapes import clamp, combinations, peel_choices, power_above
from ..strategy import BEST, RUNNER_UP, WORTH_A_TRY, shared_knobs


class ClusterRow(ReducingStrategy):
    name = "cluster_row"
    default_for = "several sweeps, over longer rows"
    how = "2 to 16 blocks each hold a part, and meet in distributed shared memory"
    follows_tree = True
    own_knobs = shared_knobs("lanes tiles cluster hold online peel prefetch ahead unroll")

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        if t.hold == "none":
            return NOT_HELD
        return "at least two blocks must share a row" if t.cluster == 1 else None

    def rank(self, facts: StageFacts) -> int | None:
        ranks = {Regime.FEW_FOR_CLUSTERS: BEST, Regime.FITS_A_CLUSTER: BEST, Regime.FEW: RUNNER_UP}
        return ranks.get(regime(facts), WORTH_A_TRY + 3 if not facts.across and facts.cols >= 2 * WARP else None)

    def start(self, facts: StageFacts) -> Knobs:
        """64 KiB a block, as fitted to the H200 trials, or down to 4 KiB if SMs would otherwise be idle."""
        row_bytes = facts.loaded_bytes(facts.cols)
        to_fill = min(facts.target.sm_count / max(facts.rows, 1), row_bytes / (4 * KIB))
        cluster = clamp(power_above(max(row_bytes / (64 * KIB), to_fill)), 2, facts.target.max_cluster)
        return {**held_start(facts, cluster), "cluster": cluster, "online": facts.online and to_fill > 1}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        all_lanes = [lanes for lanes in WHOLE_WARPS if lanes >= 128 or facts.bytes < 4 * MIB]
        for cluster in (2, 4, 8, 16):
            for vector, lanes, tiles in covering_shapes(facts, all_lanes, cluster):
                if 2 * facts.cols > cluster * lanes * vector:
                    others = combinations(peel=peel_choices(facts, vector), online=online_choices(facts))
                    for hold, more in itertools.product(hold_options(facts, vector, tiles, lanes), others):
                        yield {"cluster": cluster, "lanes": lanes, "tiles": tiles, "vector": vector, **hold, **more}


STRATEGY = ClusterRow()
