"""Walks a graph with no recursion, since a program may be deeper than Python's stack."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def post_order(roots: Iterable[Item], children: Callable[[Item], Sequence[Item]]) -> list[Item]:
    """Each item that the roots reach, once and after its children. Roots and children are taken in their order."""
    order: list[Item] = []
    seen: set[Item] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            order.append(item)
        elif item not in seen:
            seen.add(item)
            stack.append((item, True))
            stack += [(child, False) for child in reversed(children(item))]
    return order
