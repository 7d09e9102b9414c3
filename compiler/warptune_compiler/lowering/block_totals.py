"""Reductions over everything, in a launch that lays its points out for other work."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.index import ONE, ZERO
from ..loops import ir
from ..loops.builder import read
from ..planning.stages import ReduceStage
from ..planning.sweeps import Fold
from ..planning.values import Value
from .geometry import Geometry
from .launch import LaunchBuilder, Point, PointEmitter
from .opening import open_launch, sweeping
from .partials import PartialStates, combine_partials, finishing
from .sweeper import Sweeper


class BlockTotals:
    """Each block leaves one partial, and a last launch combines them in a fixed order."""

    def __init__(self, launch: LaunchBuilder, stage: ReduceStage, elements: Sequence[Value]) -> None:
        """`stage` has one row, and `elements` are its reductions' sources at a point of the launch."""
        self.launch, self.stage = launch, stage
        self.folds = [Fold(r.reducer, (each,), (r.total,)) for r, each in zip(stage.reductions, elements, strict=True)]
        self.states = [(launch.temporary("total_acc", fold.reducer.dtype, (ONE,)),) for fold in self.folds]
        for fold, state in zip(self.folds, self.states, strict=True):
            launch.assign(state, (ZERO,), [launch.literal(fold.reducer.identity[0], fold.reducer.dtype)])

    def absorb(self, scope: PointEmitter) -> None:
        for fold, state in zip(self.folds, self.states, strict=True):
            combined = fold.reducer.combine(self.launch, read(state, (ZERO,)), scope.values(fold.element))
            self.launch.assign(state, (ZERO,), combined)

    def finish(self, geometry: Geometry) -> LaunchBuilder:
        """Store the block's partials. Gives the last launch."""
        launch, stage, thread = self.launch, self.stage, self.launch.thread
        pairs = tuple((fold.reducer, state) for fold, state in zip(self.folds, self.states, strict=True))
        team = ir.Team(launch.tiling.threads, 1, thread.index, ZERO, 1)
        launch.add(ir.AllReduce(pairs, ZERO, (), team, ir.Scope.BLOCK, everyone=False))
        partials, sweeper = PartialStates(self.folds, ONE, launch.block.extent, across=False), Sweeper(geometry, {})
        writes = partials.writes(sweeper, list(self.states), stage.row, launch.block.index)
        with launch.when(-thread.index):
            PointEmitter(launch, Point(ZERO, ZERO, ZERO, ZERO), sweeper.kept).store(writes)
        closing = open_launch(launch.memory, stage, finishing(launch.tiling, partials.parts.hi, across=False), ONE)
        with sweeping(closing) as sweeper:
            combine_partials(sweeper, [partials], everyone=False)
            sweeper.write_rows(stage.row_writes)
        return closing.launch
