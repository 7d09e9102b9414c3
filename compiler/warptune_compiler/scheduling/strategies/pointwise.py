"""Elementwise work, with no reduction."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...knobs import Knobs, count_of, powers_of_two
from ...loops.ir import WARP
from ...lowering.launch import LaunchBuilder
from ...lowering.memory import Memory
from ...lowering.pointwise import lower_pointwise
from ...planning.stages import PointwiseStage, Stage
from ...tiling import Tiling
from ..facts import StageFacts
from ..outline import Outline, sweeping_outline
from ..shapes import (
    LONG_PROGRAM,
    MOST_IN_REGISTERS,
    ONE_CHUNK_BYTES,
    ceil_div,
    clamp,
    combinations,
    down_choices,
    evict_choices,
    peel_choices,
    power_below,
    vector_choices,
    vectors_a_thread,
)
from ..strategy import RUNNER_UP, Strategy, shared_knobs, vectors_in_words


class PointwiseStrategy(Strategy[PointwiseStage]):
    name = "pointwise"
    default_for = "elementwise ops"
    how = "vectors in flat order, or by rows where that keeps more accesses wide"
    own_knobs = shared_knobs("layout lanes down tiles rows steps peel unroll")

    def applies(self, stage: Stage) -> bool:
        return isinstance(stage, PointwiseStage)

    def objection(self, stage: PointwiseStage, t: Tiling) -> str | None:
        return "the result has no rows" if t.layout == "rows" and stage.by_rows is None else None

    def lower(self, memory: Memory, stage: PointwiseStage, t: Tiling) -> list[LaunchBuilder]:
        return [lower_pointwise(memory, stage.by_rows if t.layout == "rows" and stage.by_rows else stage, t)]

    def words(self, stage: PointwiseStage, t: Tiling) -> list[str]:
        tile = f"{t.band} x {t.chunk * t.steps:,}" if t.layout == "rows" else f"{t.chunk * t.steps:,} consecutive"
        return [f"Each block takes {tile} elements, in {count_of(t.steps, 'step')} of {vectors_in_words(t)} a thread."]

    def rank(self, facts: StageFacts) -> int:
        return RUNNER_UP  # it runs any such stage, so a specialist that applies comes first

    def start(self, facts: StageFacts) -> Knobs:
        """These numbers were not fitted to timings."""
        vector, view = facts.vector(), facts.by_rows if facts.values <= LONG_PROGRAM else None
        if view and view.cols >= 128 and view.access_bytes(view.vector()) > facts.access_bytes(vector) * 1.2:
            vector = view.vector()
            lanes = clamp(power_below(ceil_div(view.cols, vector)), WARP, 128)
            rows = vectors_a_thread(view, vector, ONE_CHUNK_BYTES)
            return {"layout": "rows", "lanes": lanes, "down": 256 // lanes, "rows": rows, "vector": vector}
        tiles = vectors_a_thread(facts, vector, ONE_CHUNK_BYTES)
        lanes = clamp(power_below(facts.cols / (vector * tiles * facts.target.sm_count)), 64, 256)
        return {"lanes": lanes, "tiles": tiles, "vector": vector}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        yield from _flat_options(facts)
        if facts.by_rows and facts.by_rows.cols >= 4:
            yield from _row_options(facts.by_rows)

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        view = facts.by_rows if t.layout == "rows" and facts.by_rows else facts
        blocks = ceil_div(view.rows, t.band) * ceil_div(view.cols, t.chunk * t.steps)
        return [sweeping_outline(view, t, view.work(), blocks, t.steps, 0)]


def _flat_options(facts: StageFacts) -> Iterator[Knobs]:
    for vector in vector_choices(facts):
        for lanes, tiles, steps in itertools.product((64, 128, 256, 512, 1024), (1, 2, 4, 8), (1, 2, 4)):
            span = lanes * vector * tiles * steps
            fits = facts.loaded_bytes(tiles * vector) <= MOST_IN_REGISTERS or tiles == 1
            if fits and (span < 2 * facts.cols or span <= 128 * vector):
                unrolls = [0, 128] if steps > 1 else [0]
                for more in combinations(unroll=unrolls, peel=peel_choices(facts, vector), evict=evict_choices(facts)):
                    yield {"lanes": lanes, "tiles": tiles, "steps": steps, "vector": vector, **more}


def _row_options(view: StageFacts) -> Iterator[Knobs]:
    for vector in vector_choices(view):
        vectors = ceil_div(view.cols, vector)
        for lanes, tiles, rows in itertools.product(powers_of_two(512, 4), (1, 2, 4), (1, 2, 4, 8)):
            used = vectors / (ceil_div(vectors, lanes * tiles) * lanes * tiles)
            fits = view.loaded_bytes(tiles * rows * vector) <= MOST_IN_REGISTERS // 2
            if used > 0.6 and fits and (lanes >= WARP or lanes >= vectors) and rows <= view.rows:
                downs = down_choices(view, lanes, rows, 256)[-2:]
                for more in combinations(down=downs, peel=peel_choices(view, vector), evict=evict_choices(view)):
                    yield {"layout": "rows", "lanes": lanes, "tiles": tiles, "rows": rows, "vector": vector, **more}


STRATEGY = PointwiseStrategy()
