"""Independent kernels side by side in one launch.

The largest is the host. Its guests get blocks of the same size, and the first blocks of the grid.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..core.errors import ScheduleError
from ..core.index import ONE
from ..core.targets import KIB, Target
from ..knobs import Knobs
from ..planning.levels import levels
from ..planning.plan import Plan
from ..planning.stages import PointwiseStage, Stage
from ..tiling import Tiling
from .facts import point_bytes
from .legality import resolve
from .outline import Outline
from .schedule import KernelSchedule, Schedule
from .shapes import STREAMING_BYTES, ceil_div
from .strategies import STRATEGIES

# Every block of a launch gets the registers and shared memory of the neediest kernel. None of these was measured.
MOST_GUESTS = 7
LIGHT_HOLD = STREAMING_BYTES  # that a guest's thread may load at once, if its host's loads less
LIGHT_SHARED = 4 * KIB  # likewise, for a block's shared memory


@dataclass(frozen=True)
class Seating:
    tilings: tuple[Tiling, ...]  # of each stage, as it runs
    groups: tuple[tuple[int, ...], ...]  # positions of stages, in the order of their launches: a host, then its guests


def seat(plan: Plan, schedule: Schedule, target: Target) -> Seating:
    """Like legality, this never depends on a tuned size. A kernel that fits beside no other runs alone."""
    pairs = list(zip(plan.stages, schedule.kernels, strict=True))
    tilings = [resolve(stage, kernel, target) for stage, kernel in pairs]
    if not schedule.plan.share:
        return Seating(tuple(tilings), tuple((position,) for position in range(len(pairs))))
    groups: list[list[int]] = []
    for level in levels(plan.stages):
        open_groups: list[list[int]] = []
        for position in level:
            for group in open_groups:
                if tiling := _beside(plan.stages[group[0]], tilings[group[0]], *pairs[position], target):
                    tilings[position] = tiling
                    group.append(position)
                    break
            else:
                groups.append([position])
                open_groups.append(groups[-1])
            open_groups = [group for group in open_groups if len(group) <= MOST_GUESTS][-MOST_GUESTS:]
    return Seating(tuple(tilings), tuple(map(tuple, groups)))


def _beside(host: Stage, hosting: Tiling, stage: Stage, kernel: KernelSchedule, target: Target) -> Tiling | None:
    """The guest's tiling in the host's launch, if it has one."""
    own = resolve(stage, kernel, target)
    if hosting.cluster > 1 or own.cluster > 1:
        return None
    most_held, most_shared = max(_held(host, hosting), LIGHT_HOLD), max(_shared(host, hosting), LIGHT_SHARED)
    # A pointwise guest with many operands holds less of each in a narrower vector.
    narrower: list[Knobs] = [{"vector": own.vector // 2}] * (isinstance(stage, PointwiseStage) and own.vector > 1)
    for vector, shape in itertools.product([{}, *narrower], _resizings(stage, own, hosting.threads)):
        try:
            tiling = resolve(stage, KernelSchedule.of(kernel.strategy, kernel.knobs | shape | vector), target)
        except ScheduleError:
            continue
        if _held(stage, tiling) <= most_held and _shared(stage, tiling) <= most_shared:
            return tiling
    return None


def _held(stage: Stage, t: Tiling) -> int:
    return point_bytes(stage).reads * t.tiles * t.rows * t.vector


def _shared(stage: Stage, t: Tiling) -> int:
    return STRATEGIES[t.strategy].shared_bytes(stage, t)


def _resizings(stage: Stage, t: Tiling, threads: int) -> Iterator[Knobs]:
    """Changes of knobs that give a block that many threads, the least disruptive first."""
    if t.threads == threads:
        yield {}
        return
    knobs = STRATEGIES[t.strategy].knobs
    if "lanes" not in knobs:
        return
    downs = [down for down in knobs["down"].values if isinstance(down, int)] if "down" in knobs else [1]
    shapes = [replace(t, lanes=threads // down, down=down) for down in downs if threads % down == 0]
    # With one row, only threads along the columns have work. Otherwise the threads that share a row stay together.
    wanted = t.band if stage.row.extent == ONE else None
    for shape in sorted(shapes, key=lambda s: abs(math.log2(s.band / wanted if wanted else s.chunk / t.chunk))):
        changes: Knobs = {"lanes": shape.lanes, "down": shape.down} if "down" in knobs else {"lanes": shape.lanes}
        yield changes if t.hold == "none" else changes | {"tiles": ceil_div(t.chunk * t.tiles, shape.chunk)}


def joint_outline(parts: Sequence[Outline]) -> Outline:
    """Of launches that run as one. It has the shape of the one that moves the most."""
    if len(parts) == 1:
        return parts[0]
    main = max(parts, key=lambda part: part.read_bytes + part.written_bytes)
    return replace(
        main,
        shared_bytes=max(part.shared_bytes for part in parts),
        registers=max(part.registers for part in parts),
        read_bytes=sum(part.read_bytes for part in parts),
        reread_bytes=sum(part.reread_bytes for part in parts),
        written_bytes=sum(part.written_bytes for part in parts),
        trips=max(part.trips for part in parts),
        overlaps=parts[0].overlaps,
    )
