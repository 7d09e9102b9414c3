"""From a kernel's schedule to its tiling, refusing whatever is not legal. Legality never depends on a tuned size."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ..errors import ScheduleError
from ..ir import WARP
from ..lowering.transpose import padding, turned_values
from ..planning.stage import Stage
from ..planning.values import Read, ordered
from ..schedule import KernelSchedule, Schedule, brief
from ..scheduling.knobs import KNOBS, MOST_THREADS, Knob, Knobs, powers_of_two
from ..targets import Target
from ..tiling import Tiling

MOST_ELEMENTS = 512  # of one operand in a thread's chunk


ALL_KNOBS = KNOBS | {
    "threads": Knob("threads", powers_of_two(1024, 64), "threads in a transpose's block", required=True),
    "height": Knob("height", powers_of_two(256, 16), "rows in a transpose's tile", required=True),
    "width": Knob("width", powers_of_two(256, 16), "columns in a transpose's tile", required=True),
}
COMMON = ("vector", "evict", "min_blocks", "overlap", "release", "reverse")


@dataclass(frozen=True)
class Strategy:
    name: str
    knobs: str
    fixed: Knobs = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.knobs.split(), *COMMON]


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("pointwise", "layout lanes down tiles rows steps peel unroll"),
        Strategy("short_rows", "lanes down tiles rows bind peel prefetch unroll", {"hold": "input"}),
        Strategy("held_row", "lanes down tiles rows hold online bind peel prefetch ahead unroll"),
        Strategy("cluster_row", "lanes tiles cluster hold online peel prefetch ahead unroll"),
        Strategy("streaming_row", "lanes down tiles cluster online bind peel unroll"),
        Strategy("split", "lanes tiles splits online peel unroll chain"),
        Strategy("column_tile", "lanes down tiles rows splits cluster hold online unroll chain", {"across": True}),
        Strategy("row_and_column", "lanes down tiles rows blocks hold online prefetch ahead chain"),
        Strategy("transpose", "threads height width"),
    )
}


def strategies_for(stage: Stage) -> list[str]:
    if stage.finish:
        return ["row_and_column"]
    if stage.reductions:
        return ["short_rows", "held_row", "cluster_row", "streaming_row", "split", "column_tile"]
    return ["pointwise", *["transpose"] * (stage.transposition is not None)]


def resolve(stage: Stage, kernel: KernelSchedule, target: Target) -> Tiling:
    names = strategies_for(stage)
    if kernel.strategy not in names:
        raise ScheduleError(f"strategy {brief(kernel.strategy)} does not apply here; use {' or '.join(names)}")
    strategy, knobs = STRATEGIES[kernel.strategy], kernel.knobs
    if odd := set(knobs) - set(strategy.names) or {n for n in strategy.names if ALL_KNOBS[n].required} - set(knobs):
        problem = "has no knob" if min(odd) in knobs else "needs the knob"
        raise ScheduleError(f"{strategy.name} {problem} {brief(min(odd))}")
    for name, value in knobs.items():
        if not ALL_KNOBS[name].allows(value):
            values = ALL_KNOBS[name].values
            allowed = f"{values[0]} to {values[-1]}" if isinstance(values, range) else ", ".join(map(str, values))
            raise ScheduleError(f"{strategy.name}: {name} cannot be {brief(value)}; it takes {allowed}")
    tiling = tiling_of(stage, strategy, knobs)
    if reason := objection(stage, tiling, target):
        raise ScheduleError(f"{strategy.name}: {reason}")
    return tiling if target.prefetches else replace(tiling, ahead=0)


def stated(kernel: KernelSchedule) -> Knobs:
    """The value of every knob of its strategy, whether it was left out or not."""
    return {name: ALL_KNOBS[name].neutral for name in STRATEGIES[kernel.strategy].names} | kernel.knobs


def measured_only(kernel: KernelSchedule) -> Knobs:
    """Its settings that only a measurement can justify."""
    return {name: value for name, value in stated(kernel).items() if value in ALL_KNOBS[name].measured_only}


def needs_measuring(schedule: Schedule) -> bool:
    """Whether a legal schedule is one that only a measuring job may choose."""
    return any(map(measured_only, schedule.kernels))


def tiling_of(stage: Stage, strategy: Strategy, knobs: dict[str, Any]) -> Tiling:
    if strategy.name == "transpose":
        threads, height, width = (knobs[name] for name in ("threads", "height", "width"))
        lanes = max(width // knobs["vector"], 1)
        down = max(threads // lanes, 1)
        common = {name: knobs[name] for name in COMMON if name in knobs}
        return Tiling(strategy.name, lanes=lanes, down=down, rows=height // down, **common)
    tiling = Tiling(strategy.name, **knobs, **strategy.fixed)  # type: ignore[arg-type]
    cols = stage.col.extent.value
    if cols is not None and tiling.hold != "none":  # no empty tiles
        tiling = replace(tiling, tiles=min(tiling.tiles, -(-cols * tiling.tiles // tiling.chunk) or 1))
    return tiling


def objection(stage: Stage, t: Tiling, target: Target) -> str | None:
    """Why this tiling cannot run, if it cannot."""
    name, cols, held = t.strategy, stage.col.extent.value, t.hold != "none"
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
    if held and (t.splits > 1 or (cols is not None and cols > t.chunk)):
        return f"a held row must fit one chunk, of {t.chunk} elements here, and cannot be split"
    if name in ("held_row", "cluster_row", "row_and_column") and not held:
        return "the row must be held"
    if name == "short_rows" and t.lanes > WARP:
        return f"at most {WARP} lanes share a short row"
    if name in ("cluster_row", "split") and max(t.cluster, t.splits) == 1:
        return "at least two blocks must share a row"
    if t.across and (t.lanes & (t.lanes - 1) or t.hold in ("computed", "shared")):
        return 'lanes must be a power of two, and hold "none" or "input"'
    if name == "pointwise" and t.layout == "rows" and stage.by_rows is None:
        return "the result has no rows"
    if name == "transpose":
        lanes = t.band // t.vector
        if not t.rows or not lanes or t.threads % lanes or t.chunk % (t.threads // lanes) or t.rows > 50:
            return "the threads do not divide the tile evenly both ways"
        if t.chunk // (t.threads // lanes) > 50:
            return "a thread would take more than 50 vectors"
    if (needed := shared_bytes(stage, t)) > target.shared_per_block:
        return f"it needs up to {needed} bytes of shared memory; {target.name} has {target.shared_per_block}"
    return None


@lru_cache(maxsize=256)
def point_bytes(stage: Stage) -> tuple[int, int]:
    """Bytes of the large reads at one point, and of the reducers' states for one row."""
    elements = [value for reduction in stage.reductions + stage.columns for value in reduction.element]
    values = ordered(elements + [write.value for write in stage.writes])
    large = sum(value.dtype.itemsize for value in values if isinstance(value, Read) and stage.is_large(value))
    return large, sum(dtype.itemsize for reduction in stage.reductions for dtype in reduction.reducer.dtypes)


def shared_bytes(stage: Stage, t: Tiling) -> int:
    """An upper bound on a block's shared memory."""
    if stage.transposition and t.strategy == "transpose":
        values = turned_values(stage.transposition)
        return sum(
            (t.band * t.chunk + padding(value, t.vector) * t.lanes) * value.dtype.itemsize + 16 for value in values
        )
    large, states = point_bytes(stage)
    parts = t.cluster * (-(-t.down * min(t.lanes, WARP) // WARP) if t.across else -(-t.lanes // WARP))
    cells = 1 << (parts - 1).bit_length()
    partials = (states * (3 if t.online else 1) * cells * t.band + 48 * len(stage.reductions)) * (parts > 1)
    held = large * t.threads * t.tiles * t.rows * t.vector if t.hold == "shared" else 0
    return partials + held
