"""As `row_and_column`, with a cluster for each row. It is apart because released clients refuse a new knob."""

from __future__ import annotations

from collections.abc import Iterator

from ...knobs import Knobs
from ...planning.stages import ReduceStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..shapes import combinations, evict_choices
from ..strategy import BEST, WORTH_A_TRY, shared_knobs
from . import row_and_column as narrow

CLUSTERS = (2, 4, 8)  # larger ones leave too many SMs idle, for blocks that must all run at once; not measured
# Columns for each block, in an option and in a default that only saves partials. Neither was measured.
LEAST_COLUMNS, AMPLE_COLUMNS = 256, 2048


class WideRowAndColumn(narrow.RowAndColumn):
    name = "wide_row_and_column"
    default_for = "the same, where one SM's registers cannot hold a row and its column partials"
    how = "long-lived clusters, whose blocks each hold a part of the row"
    own_knobs = shared_knobs("lanes down tiles rows blocks cluster hold online prefetch ahead chain")

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        return "at least two blocks must share a row" if t.cluster == 1 else super().objection(stage, t)

    def rank(self, facts: StageFacts) -> int | None:
        if not any(_starts(facts)):
            return None
        alone, start = list(narrow.roomy_starts(facts, 1)), self.start(facts)
        saves = _saves_partials(facts, start) and not any(narrow.has_few_partials(facts, each) for each in alone)
        return BEST - 1 if saves or not alone else WORTH_A_TRY

    def start(self, facts: StageFacts) -> Knobs:
        starts = list(_starts(facts))
        return next((start for start in starts if _saves_partials(facts, start)), starts[0])

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        for start in _starts(facts):
            yield from (start | more for more in combinations(evict=evict_choices(facts), hold=["input", "shared"]))


def _starts(facts: StageFacts) -> Iterator[Knobs]:
    for cluster in CLUSTERS:
        if cluster <= min(facts.target.max_cluster, facts.cols // LEAST_COLUMNS):
            yield from (start | {"cluster": cluster} for start in narrow.roomy_starts(facts, cluster))


def _saves_partials(facts: StageFacts, start: Knobs) -> bool:
    return narrow.has_few_partials(facts, start) and facts.cols >= AMPLE_COLUMNS * int(start["cluster"])


STRATEGY = WideRowAndColumn()
