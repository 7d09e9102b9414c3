"""A write, in the form that the planner places."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph.nodes import Node, Put, View


@dataclass(frozen=True, eq=False, repr=False)
class Patch(View):
    """The elements that `put` writes, as a view of its value. It is no part of the graph.

    It joins stages as any result of its shape does, and its value at a point is `Addressed`.
    """

    put: Put
    waits: tuple[Node, ...]  # stored nodes, after whose stages its own must come

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.put.value, *self.put.indices, *self.waits)
