"""Which stages are independent, and so may run side by side."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache

from ..graph.nodes import BaseNode, Put, home_of
from .cuts import nominal
from .put_order import recent_apart
from .stages import Stage, Write, with_finish
from .values import Addressed, Read, WrittenOutput, ordered

Place = BaseNode | int | tuple[int]  # a workspace, the position of an output, or in a tuple a `home_of`


@lru_cache(maxsize=64)
def levels(stages: tuple[Stage, ...]) -> tuple[tuple[int, ...], ...]:
    """Positions of stages, in groups that depend only on earlier groups. The largest stage of each comes first."""
    writers: dict[Place, list[tuple[int, Put | None]]] = defaultdict(list)  # with their levels
    readers: dict[Place, list[int]] = defaultdict(list)
    found: dict[int, list[int]] = defaultdict(list)
    for position, stage in enumerate(stages):
        parts = with_finish(stage)
        reads = {_place(value) for part in parts for value in ordered(part.roots) if isinstance(value, Read)}
        writes = [write for part in parts for write in part.all_writes]
        level = max((earlier + 1 for place in reads for earlier, _ in writers[place]), default=0)
        for write in (write for write in writes if not write.is_part):
            apart = recent_apart(put) if (put := _put(write)) else set()
            level = max([level, *(earlier + 1 for earlier, other in writers[_place(write)] if other not in apart)])
        level = max([level, *(earlier + 1 for write in writes for earlier in readers[_place(write)])])
        for place in reads:
            readers[place].append(level)
        for write in writes:
            writers[_place(write)].append((level, _put(write)))
        found[level].append(position)

    def points(position: int) -> int:
        return nominal(stages[position].row.extent * stages[position].col.extent)

    return tuple(tuple(sorted(found[level], key=points, reverse=True)) for level in sorted(found))


def _put(write: Write) -> Put | None:
    return write.value.put if isinstance(write.value, Addressed) else None


def _place(item: Read | Write) -> Place:
    if isinstance(item, Read):
        return item.source.output if isinstance(item.source, WrittenOutput) else _memory(item.source)
    if isinstance(item.value, Addressed):
        return _memory(item.value.put)
    return item.node if item.output is None else item.output


def _memory(node: BaseNode) -> Place:
    """The same for all versions of a tensor that is written."""
    home = home_of(node)
    return (home,) if home is not None else node.chain[0] if isinstance(node, Put) else node
