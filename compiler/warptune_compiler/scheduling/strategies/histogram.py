"""Counts ids with integer atomics."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ...knobs import Knobs, powers_of_two
from ...loops.ir import WARP
from ...lowering.histogram import CLEARING_THREADS, has_more_than_counts, lower_histogram
from ...lowering.launch import LaunchBuilder
from ...lowering.memory import Memory
from ...lowering.selection import position_type
from ...planning.stages.row_wise import RowWiseStage
from ...tiling import Tiling
from ..facts import StageFacts
from ..outline import Outline, combining_outline, sweeping_outline
from ..row_wise import RowWiseStrategy, down_to_fill, even_splits, sharings
from ..shapes import ceil_div, clamp, combinations, peel_choices, power_above, power_below, vector_choices
from ..strategy import BEST, shared_knobs

ONE_BLOCK_IDS = 16384  # up to which a row is not worth two more launches
BLOCK_BINS = 4096  # for all the rows of a block
# What an atomic addition is taken to cost, in instructions, with some contention.
SHARED_ATOMIC, GLOBAL_ATOMIC = 16, 64


def _histogram(facts: StageFacts) -> tuple[RowWiseStage, int]:
    """The stage, and its bins."""
    stage = facts.stage
    assert isinstance(stage, RowWiseStage) and stage.tail is not None
    return stage, facts.size(stage.tail.col.extent)


class Histogram(RowWiseStrategy):
    name = "histogram"
    default_for = "`bincount`"
    how = "integer atomics in shared memory; blocks that share a row, or have over 4,096 bins, add to a workspace"
    own_knobs = shared_knobs("lanes down tiles splits peel chain")

    def takes(self, stage: RowWiseStage) -> bool:
        return stage.counts

    def shared_bytes(self, stage: RowWiseStage, t: Tiling) -> int:
        if stage.tail is None or not stage.runs_tail:
            return 0
        cells = t.down * (stage.tail.col.extent.constant + t.lanes)  # indices overhang
        return super().shared_bytes(stage, t) + cells * position_type(stage.col.extent).itemsize + 16

    def lower(self, memory: Memory, stage: RowWiseStage, t: Tiling) -> list[LaunchBuilder]:
        return lower_histogram(memory, stage, t)

    def rank(self, facts: StageFacts) -> int:
        return BEST

    def start(self, facts: StageFacts) -> Knobs:
        """A block with a histogram of its own gets at least twice as many ids as it has bins."""
        (stage, bins), vector = _histogram(facts), facts.vector()
        vectors, private = max(ceil_div(facts.cols, vector), 1), bins if stage.runs_tail else 0
        lanes = clamp(power_above(max(vectors, private)), WARP, 256)
        tiles = clamp(power_below(vectors / lanes), 1, max(8 // vector, 1))
        wanted = min(4 * facts.target.sm_count // max(facts.rows, 1), facts.cols // max(2 * private, 1))
        shares = facts.cols > ONE_BLOCK_IDS or not stage.runs_tail
        splits = even_splits(ceil_div(vectors, lanes * tiles), wanted if shares else 1)
        return {"lanes": lanes, "down": _down(facts, lanes), "tiles": tiles, "vector": vector, "splits": splits}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        stage, bins = _histogram(facts)
        for vector, lanes, tiles in itertools.product(vector_choices(facts), powers_of_two(1024, WARP), (1, 2, 4)):
            chunk, down = lanes * vector * tiles, _down(facts, lanes)
            if chunk < 2 * facts.cols or (tiles == 1 and lanes <= max(bins, WARP)):
                shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector}
                ways = sharings(facts, ceil_div(facts.rows, down), ceil_div(facts.cols, chunk), may_hold=False)
                ways = [
                    way for way in ways if not stage.runs_tail or (int(way.get("splits", 1)) - 1) * bins < facts.cols
                ]
                for sharing, more in itertools.product(ways or [{}], combinations(peel=peel_choices(facts, vector))):
                    yield shape | sharing | more

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        (stage, bins), bands = _histogram(facts), ceil_div(facts.rows, t.band)
        chunks, total = ceil_div(ceil_div(facts.cols, t.chunk), t.splits), 8 * facts.rows * bins
        main = sweeping_outline(facts, t, facts.work(), bands * t.splits, chunks, self.shared_bytes(stage, t))
        own_bins = ceil_div(bins, t.lanes) if stage.runs_tail else 0
        work = chunks * t.tiles * t.vector * (SHARED_ATOMIC if stage.runs_tail else GLOBAL_ATOMIC)
        work += own_bins * (GLOBAL_ATOMIC if t.splits > 1 else SHARED_ATOMIC)
        barriers = 2 * stage.runs_tail
        main = replace(main, instructions=main.instructions + work, written_bytes=total, barriers=barriers, shuffles=0)
        if stage.runs_tail and t.splits == 1:
            return [main]
        small = replace(combining_outline(t, facts.rows, 1, 1, False), written_bytes=total, shuffles=0, barriers=0)
        clearing = replace(small, blocks=ceil_div(total, 16 * CLEARING_THREADS), threads=CLEARING_THREADS, read_bytes=0)
        tail = replace(small, blocks=bands, threads=t.threads, read_bytes=total, instructions=40 * own_bins)
        return [clearing, main, tail] if stage.tail and has_more_than_counts(stage.tail) else [clearing, main]


def _down(facts: StageFacts, lanes: int) -> int:
    return min(down_to_fill(facts, lanes), power_below(BLOCK_BINS / max(_histogram(facts)[1], 1)))


STRATEGY = Histogram()
