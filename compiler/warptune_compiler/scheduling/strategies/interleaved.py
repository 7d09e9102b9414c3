"""Reductions whose rows interleave in short runs, as the groups of a channels-last norm do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from types import MappingProxyType

from ...knobs import Knobs
from ...loops.ir import WARP
from ...lowering.interleaved import LONGEST_RUN, lower_interleaved
from ...lowering.launch import LaunchBuilder
from ...lowering.memory import Memory
from ...planning.restage import inner_run, with_runs_as_rows
from ...planning.stages import ReduceStage, Stage
from ...planning.sweeps import arrange
from ...tiling import Tiling
from ..facts import StageFacts
from ..outline import Outline, combining_outline, sweeping_outline
from ..reducing import ReducingStrategy, split_choices
from ..relaying import WASTEFUL, updates_an_input
from ..shapes import SMALL, STREAMING_BYTES, ceil_div, clamp, combinations, evict_choices, power_above, power_below
from ..strategy import BEST, WORTH_A_TRY, shared_knobs, vectors_in_words

PARTIALS_SHARE = 1 / 24  # of the bytes that it reads, that its partials may take; not measured


def interleaving(facts: StageFacts) -> tuple[int, float]:
    """The run after which the next row's follows, and the sectors that a row touches over those that it fills."""
    assert isinstance(facts.stage, ReduceStage)
    for walk in facts.walks:
        run, size = walk.cols[0].extent, walk.cols[0].extent * walk.itemsize
        if walk.runs_along(False) and walk.rows[0].stride == size and 1 < run <= min(LONGEST_RUN, facts.cols // 8):
            return (run, walk.block(1, facts.cols).excess) if run == facts.size(inner_run(facts.stage)) else (1, 1.0)
    return 1, 1.0


def better_read_twice(facts: StageFacts) -> bool:
    """Whether sweeping each row whole wastes more than a second reading, by a pointwise kernel, would cost."""
    if not facts.stage.writes or facts.bytes < SMALL or not STRATEGY.applies(facts.stage) or facts.stage.follows_tree:
        return False
    run, excess = interleaving(facts)
    return excess * facts.bytes > facts.bytes + facts.read_bytes and _most_splits(facts, run) >= 0.5


class Interleaved(ReducingStrategy):
    name = "interleaved"
    default_for = "one sweep over rows that interleave in short runs, as in a channels-last group norm"
    how = "each place in a run is reduced as a row of its own, with lanes along memory; a second launch joins them"
    own_knobs = shared_knobs("lanes down tiles splits online chain")
    fixed = MappingProxyType({"across": True})

    def applies(self, stage: Stage) -> bool:
        return super().applies(stage) and not updates_an_input(stage)

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        if t.lanes != power_above(t.lanes):
            return "lanes must be a power of two"
        return None if len(arrange(stage, t.online)) == 1 else "it makes only one sweep"

    def lower(self, memory: Memory, stage: ReduceStage, t: Tiling) -> list[LaunchBuilder]:
        return lower_interleaved(memory, stage, t)

    def words(self, stage: ReduceStage, t: Tiling) -> list[str]:
        return [
            f"Each place along the innermost reduced axis is reduced alone, {t.band:,} at a time.",
            f"A thread loads {vectors_in_words(t)} at once, and a last launch joins the places.",
        ]

    def rank(self, facts: StageFacts) -> int | None:
        run, excess = interleaving(facts)
        if run == 1 or len(facts.work(facts.online)) > 1:
            return None
        few_partials = _most_splits(facts, run) >= 0.5
        return BEST - 2 if excess > WASTEFUL and few_partials and facts.bytes >= SMALL else WORTH_A_TRY + 6

    def start(self, facts: StageFacts) -> Knobs:
        """The shape of `column_tile`'s start. These numbers were not fitted to timings of their own."""
        run = interleaving(facts)[0]
        view = _view(facts)
        vector = view.vector(across=True)
        lanes = min(power_above(view.rows / vector), WARP if vector <= 2 else 16)
        tiles = clamp(power_below(STREAMING_BYTES / view.loaded_bytes(vector)), 1, 8)
        down = clamp(power_below(view.cols / tiles), WARP // lanes, 256 // lanes)
        bands, chunks = ceil_div(view.rows, lanes * vector), ceil_div(view.cols, down * tiles)
        wanted = clamp(min(4 * facts.target.sm_count // bands, int(_most_splits(facts, run))), 1, chunks)
        shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector}
        return {**shape, "splits": ceil_div(chunks, ceil_div(chunks, wanted)), "online": facts.online}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        start = self.start(facts)
        view, vector = _view(facts), int(start["vector"])
        for shape in combinations(lanes=(8, 16, 32, 64), down=(4, 8, 16, 32), tiles=(1, 2, 4, 8)):
            lanes, down, tiles = map(int, shape.values())
            if 64 <= lanes * down <= 512 and view.loaded_bytes(tiles * vector) <= 2 * STREAMING_BYTES:
                splits = split_choices(view, ceil_div(view.rows, lanes * vector), ceil_div(view.cols, down * tiles))
                yield from (start | shape | k for k in combinations(splits=[1, *splits], evict=evict_choices(facts)))

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        assert isinstance(facts.stage, ReduceStage)
        view, work = _view(facts), facts.work(t.online)
        blocks, chunks = ceil_div(view.rows, t.band) * t.splits, ceil_div(ceil_div(view.cols, t.chunk), t.splits)
        main = sweeping_outline(view, t, work, blocks, chunks, self.shared_bytes(facts.stage, t))
        partials = 4 * view.rows * work[0].states * (t.splits == 1)  # with more, they are already counted
        last = combining_outline(
            t, facts.rows, t.splits * facts.size(inner_run(facts.stage)), work[0].states, across=False
        )
        return [replace(main, written_bytes=main.written_bytes + partials), last]


def _view(facts: StageFacts) -> StageFacts:
    assert isinstance(facts.stage, ReduceStage)
    return facts.view(with_runs_as_rows(facts.stage)[0])


def _most_splits(facts: StageFacts, run: int) -> float:
    return PARTIALS_SHARE * facts.loaded_bytes(facts.cols // run) / (4 * facts.work(facts.online)[0].states)


STRATEGY = Interleaved()
