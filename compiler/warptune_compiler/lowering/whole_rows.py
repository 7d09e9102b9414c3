"""Lowers a reducing stage to one launch."""

from __future__ import annotations

from ..core.index import ZERO, ceil_div, const, minimum
from ..planning.stages import ReduceStage
from ..planning.sweeps import arrange
from ..tiling import Tiling
from .geometry import Chunk
from .launch import LaunchBuilder
from .memory import Memory
from .opening import count_bands, every_chunk, open_launch, sweeping


def lower_whole_rows(memory: Memory, stage: ReduceStage, tiling: Tiling) -> LaunchBuilder:
    """One block or cluster takes each row from start to end.

    All kept axes are fused and spread over the grid, however many there are (after AKG). Binding fewer leaves a loop.
    """
    frame, sweeps = memory.frame, arrange(stage, tiling.online)
    rows = frame.sized(stage.row.extent)
    span = {"all": const(tiling.band), "outer": frame.sized(stage.inner_rows), "none": rows}[tiling.bind]
    blocks = {"all": count_bands(memory, stage, tiling), "outer": rows // span, "none": minimum(rows, 1)}[tiling.bind]
    geometry = open_launch(memory, stage, tiling, blocks)
    launch = geometry.launch
    with sweeping(geometry) as sweeper, launch.loop("turn", ceil_div(span, tiling.band)) as turn:
        geometry.first = launch.place["band"] * span + turn * tiling.band
        geometry.end = None if tiling.bind == "all" else (launch.place["band"] + 1) * span
        if tiling.hold != "none":
            sweeper.held(sweeps, Chunk(ZERO))
        else:
            for sweep in sweeps:
                states = sweeper.stream(sweep, every_chunk(geometry))
                sweeper.conclude(sweep.folds, states, everyone=sweep is not sweeps[-1])
        sweeper.write_rows(stage.row_writes)
    return launch
