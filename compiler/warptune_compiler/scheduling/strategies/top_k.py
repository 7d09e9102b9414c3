"""Selects the k largest of each row."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from ...knobs import Knobs, powers_of_two
from ...loops.ir import WARP
from ...lowering.ordered_rows import MERGING_TILES
from ...lowering.scan import team_shape
from ...planning.stages.row_wise import RowWiseStage
from ...planning.sweeps import arrange
from ...tiling import Tiling
from ..facts import StageFacts
from ..outline import Outline
from ..row_wise import RowWiseStrategy, down_to_fill, even_splits, sharings
from ..shapes import ceil_div, clamp, combinations, peel_choices, power_above, vector_choices
from ..strategy import BEST, shared_knobs

MOST_HELD = 16  # elements of a thread, in a row that one warp holds
MOST_REGISTERS = 16  # of a thread, for the list
MOST_MERGED = 1024  # entries of all the lists of a team


def _k(stage: object) -> int:
    assert isinstance(stage, RowWiseStage) and stage.tail is not None
    return stage.tail.col.extent.constant


class TopK(RowWiseStrategy):
    name = "top_k"
    default_for = "`topk`"
    how = "each warp keeps the best so far in registers; blocks that share a row leave lists for the next launch"
    own_knobs = shared_knobs("lanes down tiles splits hold online peel chain")

    def takes(self, stage: RowWiseStage) -> bool:
        return stage.summary is not None and not stage.counts

    def objection(self, stage: RowWiseStage, t: Tiling) -> str | None:
        width, warps = team_shape(t)
        if _k(stage) > MOST_REGISTERS * width or _k(stage) * warps > MOST_MERGED:
            least, most = power_above(_k(stage) / MOST_REGISTERS), MOST_MERGED // _k(stage) * WARP
            return f"a k of {_k(stage)} needs from {least} to {most} lanes"
        return super().objection(stage, t)

    def shared_bytes(self, stage: RowWiseStage, t: Tiling) -> int:
        """A value and a position for each place of each list. A launch may merge twice, and indices overhang."""
        warps = team_shape(t)[1]
        places = (_k(stage) + WARP) * (1 + (2 * warps if warps > 1 else 0))
        return super().shared_bytes(stage, t) + 16 * places * t.down + 96

    def rank(self, facts: StageFacts) -> int:
        return BEST

    def start(self, facts: StageFacts) -> Knobs:
        """Each further warp on a row must fill a list of its own, so there are only enough to occupy the GPU."""
        vector, k, sms = facts.vector(), _k(facts.stage), facts.target.sm_count
        vectors, least = max(ceil_div(facts.cols, vector), 1), power_above(k / MOST_REGISTERS)
        if facts.across and facts.rows >= WARP and least == 1:  # a thread for each row keeps the loads coalesced
            return {"lanes": 1, "down": down_to_fill(facts, 1), "tiles": clamp(facts.cols, 1, 8), "vector": 1}
        if vectors * vector <= MOST_HELD * WARP:
            # Every lane takes part in each round, so with rows to spare, fewer lanes do less in all.
            to_fill = min(power_above(512 * sms / max(facts.rows, 1)), power_above(vectors), WARP)
            lanes = max(to_fill, least, power_above(vectors * vector / MOST_HELD))
            shape: Knobs = {"lanes": lanes, "down": down_to_fill(facts, lanes), "vector": vector}
            return shape | {"tiles": ceil_div(vectors, lanes), "hold": "input"}
        lanes, tiles = WARP if facts.rows >= 16 * sms else 128, max(8 // vector, 1)
        chunks = ceil_div(vectors, lanes * tiles)
        wanted = min(ceil_div(4 * sms, max(facts.rows, 1)), 2 * sms) if chunks > 8 else 1
        shape = {"lanes": lanes, "down": down_to_fill(facts, lanes), "tiles": tiles, "vector": vector}
        return shape | {"online": facts.online, "splits": even_splits(chunks, wanted)}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        """Where the start gives every SM a block, so does each option."""
        start, sms = self.start(facts), facts.target.sm_count
        least_blocks = sms if int(start.get("splits", 1)) > 1 and facts.rows * int(start["splits"]) >= sms else 0
        for vector, lanes, tiles in itertools.product(vector_choices(facts), powers_of_two(512), (1, 2, 3, 4, 8)):
            chunk, chunks = lanes * vector * tiles, ceil_div(facts.cols, lanes * vector * tiles)
            narrow = lanes < WARP and chunks > 1 and not (facts.across and lanes == 1)
            if (chunk >= 2 * facts.cols and lanes * tiles > 1) or narrow or tiles * vector > 32:
                continue
            down = down_to_fill(facts, lanes)
            shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector}
            others = combinations(online=sorted({False, facts.online}), peel=peel_choices(facts, vector))
            bands = ceil_div(facts.rows, down)
            ways = [way for way in sharings(facts, bands, chunks) if bands * int(way.get("splits", 1)) >= least_blocks]
            for sharing, more in itertools.product(ways, others):
                yield shape | sharing | more

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        stage, launches = facts.stage, super().outline(facts, t)
        assert isinstance(stage, RowWiseStage) and stage.summary is not None
        k, chunks = _k(stage), ceil_div(ceil_div(facts.cols, t.chunk), t.splits)
        sweeps = arrange(stage.with_carries, t.online) if t.splits > 1 else ()
        selects = [any(fold.reducer is stage.summary.reducer for fold in sweep.folds) for sweep in sweeps]
        number = selects.index(True) if selects else 0
        launches[number] = _with_selection(launches[number], t, k, t.tiles * t.vector, chunks)
        if t.splits > 1:
            tiles = min(ceil_div(t.splits * k, t.lanes), MERGING_TILES)
            trips = ceil_div(t.splits * k, tiles * t.lanes)
            launches[-1] = _with_selection(replace(launches[-1], trips=launches[-1].trips + trips), t, k, tiles, trips)
        return launches


def _with_selection(outline: Outline, t: Tiling, k: int, points: int, chunks: int) -> Outline:
    """Counted from the source, for a row in random order: chunk `c` then has about k / c of the best so far."""
    width, warps = team_shape(t)
    steps, registers = width.bit_length() - 1, ceil_div(k, width)
    rounds = round(k * (1 + math.log(max(chunks, 1))))
    a_round = 8 * points + 5 * steps + (14 if chunks > 1 else 3) * registers
    merging = k * (8 * ceil_div(warps * k, width) + 5 * steps) if warps > 1 else 0
    return replace(
        outline,
        registers=min(outline.registers + 2 * (points + registers), 255),
        barriers=outline.barriers + 1 + (warps > 1),
        shuffles=outline.shuffles + steps * (rounds + chunks + (k if warps > 1 else 0)),
        instructions=outline.instructions + 8 * points * chunks + rounds * a_round + merging,
    )


STRATEGY = TopK()
