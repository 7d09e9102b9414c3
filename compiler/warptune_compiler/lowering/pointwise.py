"""Lowers a stage with no reduction."""

from __future__ import annotations

from ..core.index import ceil_div, const
from ..planning.stages import PointwiseStage
from ..planning.sweeps import Sweep
from ..tiling import Tiling
from .launch import LaunchBuilder
from .memory import Memory
from .opening import count_bands, open_launch, sweeping
from .sweeper import Share


def lower_pointwise(memory: Memory, stage: PointwiseStage, tiling: Tiling) -> LaunchBuilder:
    shares = ceil_div(memory.frame.sized(stage.col.extent), tiling.chunk * tiling.steps)
    geometry = open_launch(memory, stage, tiling, count_bands(memory, stage, tiling), shares)
    with sweeping(geometry) as sweeper:
        first = geometry.launch.place["share"] * tiling.steps
        sweeper.stream(Sweep(writes=stage.writes), Share(first, 1, const(tiling.steps)))
    return geometry.launch
