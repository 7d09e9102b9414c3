"""Walks a graph with no recursion, since a program may be deeper than Python's stack."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def post_order(roots: Iterable[Item], children: Callable[[Item], Sequence[Item]]) -> list[Item]:
    """Each item that the roots reach, once and after its children. Roots and children are taken in their order."""
    order: list[Item] = []
    seen: set[Item] = set()
    path: list[Item] = []
    pending = [iter(roots)]  # the rest of the roots, and of the children of each item on the path
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(children(item)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order
