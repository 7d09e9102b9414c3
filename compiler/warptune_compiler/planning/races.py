"""Finds the reads that a plan's writes would spoil.

A read of an old version is safe if it is in an earlier stage than every later write, or apart from that write, or
made by the very thread that then writes that element.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..core.index import Var
from ..graph.nodes import BaseNode, Put, home_of
from .put_order import are_apart
from .stages import PointwiseStage, ReduceStage, Stage, Write, with_finish
from .values import Addressed, Read, Value, ordered

MOST_COMPARISONS = 2000  # of a read with a write, in one plan. Past that they count as racing


def racing_homes(stages: Sequence[Stage]) -> set[int]:
    """The tensors whose writes need more caution. In the others, it ties each thread's own reads to that thread."""
    parts = [part for stage in stages for part in with_finish(stage)]
    done: dict[int | None, dict[Put, int]] = defaultdict(dict)  # so far: each write's version, from 1
    racing: set[int] = set()
    comparisons = iter(range(MOST_COMPARISONS))
    for part in parts:
        own = {value.put for value in _addressed(part.all_writes)}
        for put in own:
            done[put.home][put] = _version(put)
        for view, roots in _views(part) if done else ():
            values = ordered(roots)
            for read in [value for value in values if isinstance(value, Read)]:
                if (home := home_of(read.source)) is None or home in racing or home not in done:
                    continue
                version = _version(read.source)
                later = [put for put, number in done[home].items() if number > version]
                if later and (axis := _private_along(view, read)):
                    _pin(values, read, axis)
                    later = [put for put in later if put not in own]  # a stage's writes are apart from each other
                    turn = part.transposition
                    if turn and (read in turn.turned or turn.turned_writes or turn.reduced):
                        part.transposition = None  # there one thread may read an element and another write it
                if not all(next(comparisons, None) is not None and are_apart(read.coords, p.coords) for p in later):
                    racing.add(home)
    return racing


def _addressed(writes: Sequence[Write]) -> Iterator[Addressed]:
    return (write.value for write in writes if isinstance(write.value, Addressed))


def _version(node: BaseNode) -> int:
    return len(node.chain) if isinstance(node, Put) else 0


def _views(stage: Stage) -> list[tuple[Stage, list[Value]]]:
    """Each with its roots. A schedule may choose any of them."""
    views = [stage, stage.by_rows] if isinstance(stage, PointwiseStage) and stage.by_rows else [stage]
    turned = [(turn.stage, turn.roots)] if (turn := stage.transposition) else []
    return [*((view, view.roots) for view in views), *turned]


def _private_along(stage: Stage, read: Read) -> Var | None:
    """If only the thread that overwrites an element needs this read of it: the axis that has one thread for each."""

    def overwritten(writes: Sequence[Write]) -> bool:
        return any((each.put.home, each.coords) == (home_of(read.source), read.coords) for each in _addressed(writes))

    if type(stage) not in (PointwiseStage, ReduceStage):  # the threads of other kinds pass elements between them
        return None
    row_writes = stage.row_writes if isinstance(stage, ReduceStage) else []
    if overwritten(stage.writes) and read not in ordered(write.value for write in row_writes):
        return stage.col
    if overwritten(row_writes) and read not in ordered(stage.point_roots):
        return stage.row
    return None


def _pin(values: Sequence[Value], read: Read, axis: Var) -> None:
    """On an axis of length 1 the read seems the same for all threads, and each would make it. Say that it varies."""
    if axis not in read.axes:
        moving: set[Value] = {read}
        for value in values:
            if value is read or not moving.isdisjoint(value.args):
                value.axes |= {axis}
                moving.add(value)
