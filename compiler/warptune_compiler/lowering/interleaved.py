"""Lowers a reduction whose rows interleave in short runs, as the groups of a channels-last norm do."""

from __future__ import annotations

from dataclasses import replace

from ..core.index import Index, ceil_div, const
from ..loops import ir
from ..planning.restage import inner_run, with_runs_as_rows
from ..planning.stages import ReduceStage
from ..planning.sweeps import Sweep, arrange
from ..tiling import Tiling
from .launch import LaunchBuilder
from .memory import Memory
from .opening import count_bands, open_launch, sweeping
from .partials import PartialStates, combine_partials, finishing
from .sweeper import Share

LONGEST_RUN = 256  # that it is meant for; it is right for any


class _WholeRows(PartialStates):
    """The partials of the `run` rows that one row became, as that one row's."""

    def __init__(self, stored: PartialStates, sweep: Sweep, run: Index) -> None:
        self.folds, self.nodes, self.parts, self.run = sweep.folds, stored.nodes, stored.parts * run, run

    def _coords(self, row: Index, part: Index) -> ir.Indices:
        return (part // self.run, row * self.run + part % self.run)


def lower_interleaved(memory: Memory, stage: ReduceStage, tiling: Tiling) -> list[LaunchBuilder]:
    """Each place in a run is reduced as a row of its own, so that lanes follow memory. A second launch joins them."""
    (sweep,), run = arrange(stage, tiling.online), memory.frame.sized(inner_run(stage))
    view, copies = with_runs_as_rows(stage)
    folds = [replace(fold, element=tuple(copies[value] for value in fold.element)) for fold in sweep.folds]
    geometry = open_launch(memory, view, tiling, count_bands(memory, view, tiling), const(tiling.splits))
    share, chunks = geometry.launch.place["share"], ceil_div(geometry.cols, tiling.chunk)
    partials = PartialStates(folds, geometry.rows, const(tiling.splits), across=True)
    with sweeping(geometry) as sweeper:
        own = Share(share, tiling.splits, ceil_div(chunks - share, tiling.splits))
        states = sweeper.stream(Sweep(folds, view.writes), own)
        sweeper.all_reduce(folds, states, everyone=False)
        sweeper.write_rows(partials.writes(sweeper, states, view.row, share))
    last = finishing(tiling, tiling.splits * min(run.hi, LONGEST_RUN), across=False)
    closing = open_launch(memory, stage, last, count_bands(memory, stage, last))
    with sweeping(closing) as sweeper:
        combine_partials(sweeper, [_WholeRows(partials, sweep, run)], everyone=False)
        sweeper.write_rows(stage.row_writes)
    return [geometry.launch, closing.launch]
