"""Which stages are independent, and so may run side by side."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from ..graph.nodes import BaseNode
from .cuts import nominal
from .stages import ReduceStage, Stage, Write
from .values import Read, ordered

Place = BaseNode | int  # an input, a workspace, or the position of an output


@lru_cache(maxsize=64)
def levels(stages: tuple[Stage, ...]) -> tuple[tuple[int, ...], ...]:
    """Positions of stages, in groups that depend only on earlier groups. The largest stage of each comes first."""
    writers: dict[Place, list[int]] = defaultdict(list)
    found: dict[int, list[int]] = defaultdict(list)
    for position, stage in enumerate(stages):
        parts = _parts(stage)
        reads = {value.source for part in parts for value in ordered(part.roots) if isinstance(value, Read)}
        writes = [write for part in parts for write in part.all_writes]
        needs = [*reads, *map(_place, writes)]
        level = max((earlier + 1 for place in needs for earlier in writers[place]), default=0)
        for write in writes:
            writers[_place(write)].append(level)
        found[level].append(position)

    def points(position: int) -> int:
        return nominal(stages[position].row.extent * stages[position].col.extent)

    return tuple(tuple(sorted(found[level], key=points, reverse=True)) for level in sorted(found))


def _parts(stage: Stage) -> Sequence[Stage]:
    return (stage, stage.finish) if isinstance(stage, ReduceStage) and stage.finish else (stage,)


def _place(write: Write) -> Place:
    return write.node if write.output is None else write.output
