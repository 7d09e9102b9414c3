"""The first steps of most lowerings: a grid, its threads' places, and a sweeper to drive them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..core.index import ONE, ZERO, Index, ceil_div, const
from ..loops import ir
from ..planning.stages import Stage
from ..planning.stages.segmented import SegmentedStage
from ..tiling import Tiling
from .geometry import Geometry
from .launch import LaunchBuilder
from .memory import Memory, choose_anchor
from .segment_sweeper import SegmentSweeper
from .sweeper import Share, Sweeper
from .tree_sweeper import TreeSweeper


def open_launch(memory: Memory, stage: Stage, tiling: Tiling, bands: Index, shares: Index = ONE) -> Geometry:
    """Open a launch of `bands` x `shares` blocks or clusters. Neighbouring blocks take neighbouring memory."""
    frame = memory.frame
    limits = [
        frame.limit and -(-frame.limit // size) for size in (tiling.band if tiling.bind == "all" else 1, tiling.chunk)
    ]
    grid = [("band", bands, limits[0]), ("share", shares, None if shares.is_constant else limits[1])]
    launch = LaunchBuilder(
        memory, stage, tiling, [*(grid[::-1] if tiling.across else grid), ("rank", const(tiling.cluster), None)]
    )
    geometry = Geometry(launch, tiling, frame.sized(stage.row.extent), frame.sized(stage.col.extent))
    geometry.first = launch.place["band"] * tiling.band
    if tiling.peel and tiling.vector > 1 and not tiling.across and stage.may_peel:
        geometry.anchor = choose_anchor(stage, memory.large_accesses(stage), tiling.vector)
    launch.keep_uniform(stage.roots)
    return geometry


def count_bands(memory: Memory, stage: Stage, tiling: Tiling) -> Index:
    return ceil_div(memory.frame.sized(stage.row.extent), tiling.band)


@contextmanager
def sweeping(geometry: Geometry) -> Iterator[Sweeper]:
    """What is emitted inside falls under the tiling's budget for unrolling."""
    with geometry.launch.nest(lambda body: ir.Block(body, geometry.tiling.unroll)):
        stage = geometry.launch.stage
        kind = TreeSweeper if stage.follows_tree else SegmentSweeper if isinstance(stage, SegmentedStage) else Sweeper
        yield kind(geometry, geometry.launch.kept)


def every_chunk(geometry: Geometry) -> Share:
    return Share(ZERO, 1, ceil_div(geometry.cols, geometry.tiling.chunk))
