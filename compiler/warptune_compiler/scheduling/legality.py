"""From a kernel's schedule to its tiling, refusing whatever is not legal. Legality never depends on a tuned size."""

from __future__ import annotations

from dataclasses import replace

from ..core.errors import ScheduleError
from ..core.targets import Target
from ..knobs import MOST_THREADS
from ..loops.ir import WARP
from ..planning.stages import Stage
from ..tiling import Tiling
from . import column_tree
from .schedule import KernelSchedule, brief
from .strategies import STRATEGIES, strategies_for

MOST_ELEMENTS = 512  # of one operand in a thread's chunk


def resolve(stage: Stage, kernel: KernelSchedule, target: Target) -> Tiling:
    names = [strategy.name for strategy in strategies_for(stage)]
    if kernel.strategy not in names:
        raise ScheduleError(f"strategy {brief(kernel.strategy)} does not apply here; use {' or '.join(names)}")
    strategy, knobs = STRATEGIES[kernel.strategy], kernel.knobs
    if unknown := knobs.keys() - strategy.knobs.keys():
        raise ScheduleError(f"{strategy.name} has no knob {brief(min(unknown))}")
    if missing := [name for name, knob in strategy.knobs.items() if knob.required and name not in knobs]:
        raise ScheduleError(f"{strategy.name} needs the knob {brief(min(missing))}")
    for name, value in knobs.items():
        if not (knob := strategy.knobs[name]).allows(value):
            raise ScheduleError(f"{strategy.name}: {name} cannot be {brief(value)}; it takes {knob.listing}")
    tiling = strategy.tiling(stage, knobs)
    if reason := objection(stage, tiling, target):
        raise ScheduleError(f"{strategy.name}: {reason}")
    return tiling if target.prefetches else replace(tiling, ahead=0)


def objection(stage: Stage, t: Tiling, target: Target) -> str | None:
    """Why this tiling cannot run, if it cannot."""
    strategy, cols = STRATEGIES[t.strategy], stage.col.extent.value
    if t.threads % WARP or t.threads > MOST_THREADS:
        return f"a block of {t.lanes} x {t.down} threads is not a whole number of warps up to {MOST_THREADS} threads"
    if t.tiles * t.rows * t.vector > MOST_ELEMENTS:
        return f"a thread would hold {t.tiles * t.rows * t.vector} elements; the limit is {MOST_ELEMENTS}"
    if t.cluster > target.max_cluster:
        return f"{target.name} has no clusters of {t.cluster} blocks"
    if t.min_blocks * t.threads > target.threads_per_sm:
        return f"{t.min_blocks} blocks of {t.threads} threads do not fit on an SM of {target.name}"
    if t.cluster > 1 and (t.splits > 1 or t.bind != "all"):
        return 'a cluster needs splits=1 and bind="all"'
    if t.hold != "none" and (t.splits > 1 or (cols is not None and cols > t.chunk)):
        return f"a held row must fit one chunk, of {t.chunk} elements here, and cannot be split"
    if reason := strategy.objection(stage, t) or (column_tree.objection(t) if stage.follows_tree else None):
        return reason
    if (needed := strategy.shared_bytes(stage, t)) > target.shared_per_block:
        return f"it needs up to {needed} bytes of shared memory; {target.name} has {target.shared_per_block}"
    return None
