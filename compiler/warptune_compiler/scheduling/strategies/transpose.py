"""Elementwise work whose operands disagree on the fast axis."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...knobs import Knob, Knobs, powers_of_two
from ...loops.ir import WARP
from ...lowering.launch import LaunchBuilder
from ...lowering.memory import Memory
from ...lowering.transpose import lower_transpose, padding, turned_values
from ...planning.stages import ReduceStage, Stage
from ...tiling import Tiling
from ..facts import StageFacts
from ..outline import Outline, combining_outline, sweeping_outline
from ..shapes import MOST_IN_REGISTERS, SMALL, ceil_div, clamp, combinations, evict_choices, power_above, vector_choices
from ..strategy import BEST, Strategy, vectors_in_words
from ..traffic import traffic

MOST_VECTORS = 50  # that a thread reads, or writes


class Transpose(Strategy[Stage]):
    name = "transpose"
    default_for = "operands that disagree on the fast axis"
    how = "tiles turned in padded shared memory"
    own_knobs = (
        Knob("threads", powers_of_two(1024, 64), "threads in a transpose's block", required=True),
        Knob("height", powers_of_two(256, 16), "rows in a transpose's tile", required=True),
        Knob("width", powers_of_two(256, 16), "columns in a transpose's tile", required=True),
    )

    def applies(self, stage: Stage) -> bool:
        return stage.transposition is not None

    def tiling(self, stage: Stage, knobs: Mapping[str, Any]) -> Tiling:
        """That of the half that writes."""
        common = dict(knobs)
        threads, height, width = common.pop("threads"), common.pop("height"), common.pop("width")
        lanes = max(width // knobs["vector"], 1)
        down = max(threads // lanes, 1)
        return Tiling(self.name, lanes=lanes, down=down, rows=height // down, **common)

    def objection(self, stage: Stage, t: Tiling) -> str | None:
        lanes = t.band // t.vector  # of the half that reads
        if not t.rows or not lanes or t.threads % lanes or t.chunk % (t.threads // lanes) or t.rows > MOST_VECTORS:
            return "the threads do not divide the tile evenly both ways"
        if t.chunk // (t.threads // lanes) > MOST_VECTORS:
            return f"a thread would take more than {MOST_VECTORS} vectors"
        return None

    def shared_bytes(self, stage: Stage, t: Tiling) -> int:
        assert stage.transposition
        values = turned_values(stage.transposition)
        tiles = sum((t.band * t.chunk + padding(v, t.vector) * t.lanes) * v.dtype.itemsize + 16 for v in values)
        return tiles + sum(v.dtype.itemsize * t.threads // WARP + 16 for v in stage.transposition.reduced)

    def lower(self, memory: Memory, stage: Stage, t: Tiling) -> list[LaunchBuilder]:
        return lower_transpose(memory, stage, t)

    def words(self, stage: Stage, t: Tiling) -> list[str]:
        tile = f"{t.band} x {t.chunk}"
        return [f"Each block turns a tile of {tile} in padded shared memory; a thread moves {vectors_in_words(t)}."]

    def rank(self, facts: StageFacts) -> int:
        return BEST - isinstance(facts.stage, ReduceStage)  # the reducing strategies would read across memory

    def start(self, facts: StageFacts) -> Knobs:
        """Two vectors a thread. These numbers were not fitted to timings."""
        assert facts.turned and facts.transposition
        vector = min(facts.turned.natural_vector(False), 8)
        extents = facts.size(facts.transposition.run), facts.turned.cols
        height, width = (clamp(power_above(extent), 16, 64 if vector > 2 else 32) for extent in extents)
        threads = clamp(height * width // (vector * 2), 64, 256)
        return {"threads": threads, "height": height, "width": width, "vector": vector}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        assert facts.turned
        sides = (16, 32, 64, 128) if facts.bytes < SMALL else (32, 64, 128, 256)
        for threads, height, width in itertools.product((64, 128, 256, 512), sides, sides):
            if facts.loaded_bytes(height * width // threads) <= MOST_IN_REGISTERS:
                for more in combinations(vector=vector_choices(facts.turned), evict=evict_choices(facts)):
                    yield {"threads": threads, "height": height, "width": width, **more}

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        view = facts.turned
        assert view and facts.transposition
        run = facts.size(facts.transposition.run)
        blocks = view.rows // max(run, 1) * ceil_div(run, t.band) * ceil_div(view.cols, t.chunk)
        reduced = len(facts.transposition.reduced)
        both_ways = reduced or facts.transposition.turned_writes
        launch = sweeping_outline(
            view, t, (view if both_ways else facts).work(), blocks, 1, self.shared_bytes(facts.stage, t)
        )
        # Both halves run along memory, with one barrier between them.
        moves = traffic(view, t, turning=True)
        launch = replace(launch, access_bytes=round(moves.access_bytes), excess=moves.excess, exchanged_bytes=0)
        launch = replace(launch, barriers=1 + bool(reduced), shared_accesses=t.rows * t.vector)
        return [launch, combining_outline(t, 1, blocks, reduced, across=False)] if reduced else [launch]


STRATEGY = Transpose()
