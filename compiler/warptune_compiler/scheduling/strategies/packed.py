"""Elementwise work on short records or across a tiny axis: pixels, points, and permutations of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...knobs import Knob, Knobs, count_of
from ...lowering.launch import LaunchBuilder
from ...lowering.memory import Memory
from ...lowering.pointwise import lower_pointwise
from ...lowering.routes import most_shared
from ...planning.restage import result_axes, with_columns
from ...planning.stages import PointwiseStage, Stage
from ...tiling import Tiling
from ..facts import StageFacts
from ..outline import Outline, sweeping_outline
from ..relaying import (
    LONGEST_RECORD,
    MOST_VALUES,
    WASTEFUL,
    record_shape,
    record_shapes,
    steps_to_fill,
    updates_an_input,
)
from ..shapes import SMALL, ceil_div, combinations
from ..strategy import BEST, WORTH_A_TRY, Strategy, shared_knobs
from ..traffic import routes, traffic
from . import pointwise, transpose

MOST_AXES = 8
TINY_TILE = 64  # elements, up to which both sides of a permutation are one record; not measured


class Packed(Strategy[PointwiseStage]):
    name = "packed"
    default_for = "short records, and permutations with a tiny or odd axis"
    how = "a block moves each operand in memory's own order, and its threads pick their elements from shared memory"
    own_knobs = (
        *shared_knobs("lanes down tiles rows"),
        Knob("span", tuple(range(MOST_AXES + 1)), "axes of the result that are a packed tile's columns; 0 is flat"),
        Knob("inside", tuple(range(MOST_AXES)), "axes of the result that come after those"),
    )

    def applies(self, stage: Stage) -> bool:
        return type(stage) is PointwiseStage and not updates_an_input(stage)

    def tiling(self, stage: PointwiseStage, knobs: Mapping[str, Any]) -> Tiling:
        common = dict(knobs)
        columns = common.pop("span", 0), common.pop("inside", 0)
        return Tiling(self.name, relayed=True, columns=columns, peel=False, **common)

    def objection(self, stage: PointwiseStage, t: Tiling) -> str | None:
        span, inside = t.columns
        if span + inside > len(result_axes(stage)) or (inside and not span):
            return f"the result has no {span} axes with {inside} after them"
        return None

    def shared_bytes(self, stage: PointwiseStage, t: Tiling) -> int:
        return most_shared(stage, t)

    def lower(self, memory: Memory, stage: PointwiseStage, t: Tiling) -> list[LaunchBuilder]:
        return [lower_pointwise(memory, with_columns(stage, *t.columns), t)]

    def words(self, stage: PointwiseStage, t: Tiling) -> list[str]:
        tile = f"{t.band:,} x {t.chunk:,}" if t.columns[0] else f"{t.chunk:,} consecutive"
        each = count_of(t.tiles * t.rows * t.vector, "element")
        return [f"Each block passes {tile} elements through shared memory, and a thread computes {each}."]

    def rank(self, facts: StageFacts) -> int | None:
        """The default where the usual start wastes sectors, and this does not."""
        if not facts.rows * facts.cols or facts.values > MOST_VALUES or not _scrambled(facts):
            return None
        own = self.tiling(_stage(facts), self.start(facts))
        view = _view(facts, own)
        if not any(route.along_rows or route.longest > 1 for route in routes(view, own)):
            return None
        if facts.turned:
            usual = traffic(facts.turned, transpose.STRATEGY.first_tiling(facts), turning=True)
        else:
            tiling = pointwise.STRATEGY.first_tiling(facts)
            usual = traffic(facts.by_rows if tiling.layout == "rows" and facts.by_rows else facts, tiling)
        gains = usual.worst > WASTEFUL * traffic(view, own).worst
        return BEST - 1 if gains and facts.bytes >= SMALL else WORTH_A_TRY

    def start(self, facts: StageFacts) -> Knobs:
        """These numbers were not fitted to timings."""
        span, inside = _columns(facts)
        if not span:
            return {"lanes": 256, "tiles": steps_to_fill(facts, facts.cols // 256, 1), "vector": 1}
        view = facts.view(with_columns(_stage(facts), span, inside))
        whole = view.stage.col.extent.is_constant and view.cols <= LONGEST_RECORD // 4
        shape = record_shape(view, least_band=64) if whole else _square(view)
        return {**shape, "span": span, "inside": inside, "vector": 1}

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        start = self.start(facts)
        view = _view(facts, self.tiling(_stage(facts), start))
        shapes: Iterator[Knobs]
        if "span" not in start:
            shapes = combinations(lanes=(64, 128, 256, 512), tiles=(1, 2, 4, 8, 16))
        elif view.cols <= int(start["lanes"]) * int(start["tiles"]):
            shapes = record_shapes(view)
        else:
            shapes = combinations(lanes=(8, 16, 32), down=(8, 16, 32), tiles=(2, 4, 8), rows=(1, 2, 4))
        return (start | shape for shape in shapes)

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        view = _view(facts, t)
        blocks = ceil_div(view.rows, t.band) * ceil_div(view.cols, t.chunk)
        return [replace(sweeping_outline(view, t, view.work(), blocks, 1, 0), read_bytes=facts.read_bytes)]


def _stage(facts: StageFacts) -> PointwiseStage:
    assert isinstance(facts.stage, PointwiseStage)
    return facts.stage


def _view(facts: StageFacts, t: Tiling) -> StageFacts:
    return facts.view(with_columns(_stage(facts), *t.columns))


def _square(view: StageFacts) -> Knobs:
    """64 by 64. A misaligned side of narrow elements is twice that, as it shares a sector at each end."""
    tile = Tiling("", relayed=True, lanes=8, down=32, tiles=8, rows=2, vector=1)
    longer = {r.along_rows for r in routes(view, tile) if r.width * r.access.buffer.dtype.itemsize <= 2}
    tiles, rows = 16 if False in longer else 8, 4 if True in longer else 2
    down = 64 if len(longer) == 2 else 32
    return {"lanes": 8, "down": down, "tiles": tiles, "rows": rows * 32 // down}


def _scrambled(facts: StageFacts) -> bool:
    """Whether some stream does not simply run along the result, for a few sectors at least."""
    return any(walk.family > 1 or not walk.runs_along(False, least=4) for walk in facts.walks)


def _columns(facts: StageFacts) -> tuple[int, int]:
    """`span` and `inside`: the shorter of the axes along which a read runs, and of those after them."""
    axes = result_axes(_stage(facts))[-MOST_AXES:]
    shape = [facts.size(extent) for extent in axes]
    periods = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for access in facts.streams:
        steps = [facts.step(access, facts.stage.col, period) for period in periods]
        if 1 not in steps[:-1] or steps[-1] <= 1:
            continue
        first = last = steps.index(1)
        while first and steps[first - 1] == math.prod(shape[first : last + 1]):
            first -= 1
        run, width, after = math.prod(shape[first : last + 1]), periods[last], len(shape) - 1 - last
        fixed = [all(extent.is_constant for extent in part) for part in (axes[first : last + 1], axes[last + 1 :])]
        if all(fixed) and run * width <= TINY_TILE and first and steps[first - 1] == run * width:
            return len(shape) - first, 0
        if fixed[0] and run <= LONGEST_RECORD // 4 and (run < width or not fixed[1]):
            return last + 1 - first, after
        return after, 0
    return 0, 0


STRATEGY = Packed()
